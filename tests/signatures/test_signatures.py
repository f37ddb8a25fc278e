"""What a type checker makes of a DAG's file."""

import subprocess
import sys
from inspect import Parameter, signature
from pathlib import Path

import pytest
from airflow.sdk import DAG, BaseOperator, BaseSensorOperator

from airflow_lakeflow_triggers import FileArrival, sensors
from airflow_lakeflow_triggers.dags.arguments import DagArguments
from airflow_lakeflow_triggers.sensors.arguments import SensorArguments, TaskArguments
from tests.support import ROOT, write


def arguments_of(kind):
    found = signature(kind.__init__).parameters.values()
    return {each.name for each in found if each.kind is Parameter.KEYWORD_ONLY}


def keys_of(arguments):
    return arguments.__required_keys__ | arguments.__optional_keys__


def test_arguments_that_are_passed_on_are_just_those_of_airflow():
    assert keys_of(DagArguments) == arguments_of(DAG)
    assert keys_of(TaskArguments) == arguments_of(BaseOperator)
    assert keys_of(SensorArguments) - keys_of(TaskArguments) == {
        "deferrable",
        *arguments_of(BaseSensorOperator),
    }


def test_help_shows_a_specs_options():
    assert str(signature(FileArrival)).startswith("(url, *, conn_id=None, quiet_period=")


@pytest.mark.servers
def test_mypy_takes_right_uses_and_every_option_of_a_sensor_and_refuses_wrong_uses(tmp_path):
    lines = ["from typing import Any", "from airflow_lakeflow_triggers import sensors", "value: Any"]
    for name in sensors.__all__:
        options = "".join(f", {each}=value" for each in sorted(arguments_of(getattr(sensors, name))))
        lines.append(f"sensors.{name}(task_id='a'{options})")
    files = [Path(__file__).with_name("uses.py"), write(tmp_path / "every_option.py", "\n".join(lines))]
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", *files]
    assert subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.startswith("Success")
