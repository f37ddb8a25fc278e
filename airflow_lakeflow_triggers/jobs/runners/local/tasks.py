"""How each type of task runs on the worker."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.reading.settings import absolute, local_folder
from airflow_lakeflow_triggers.jobs.runners.call import TaskCall
from airflow_lakeflow_triggers.jobs.runners.local.notebooks import read_notebook
from airflow_lakeflow_triggers.jobs.runners.local.process import run_process
from airflow_lakeflow_triggers.jobs.runners.local.sql import run_sql


def _python_file(call: TaskCall) -> Any:
    assert call.task.spark_python_task is not None
    argv = [call.code, *call.fill(call.task.spark_python_task.parameters)]
    return _run_python(call, os.path.dirname(call.code), argv=argv, widgets=call.job_parameters())


def _wheel(call: TaskCall) -> Any:
    wheel = call.task.python_wheel_task
    assert wheel is not None
    named = {} if wheel.parameters else call.parameters(wheel.named_parameters)
    argv = [
        wheel.entry_point,
        *call.fill(wheel.parameters),
        *(f"--{key}={value}" for key, value in named.items()),
    ]
    return _run_python(
        call, str(call.plan.root), argv=argv, package=wheel.package_name, widgets=call.job_parameters()
    )


def _notebook(call: TaskCall) -> Any:
    assert call.task.notebook_task is not None
    plan = call.plan
    cells = list(
        read_notebook(Path(call.code), lambda path: local_folder(path, plan.settings, plan.root) or path)
    )
    widgets = call.parameters(call.task.notebook_task.base_parameters)
    return _run_python(call, os.path.dirname(call.code), argv=[call.code], cells=cells, widgets=widgets)


def _run_python(call: TaskCall, folder: str, **work: Any) -> Any:
    outputs: list[str] = []
    requests: dict[str, Callable[..., Any]] = {
        "work": lambda: {**work, "path": [folder, str(call.plan.root)]},
        "output": outputs.append,
        "set_value": call.values.__setitem__,
        "task_value": call.task_value,
        "secret": call.secret,
    }

    def answer(request: list[Any]) -> tuple[str | None, Any]:
        try:
            return None, requests[request[0]](*request[1:])
        except LakeflowError as error:
            return str(error), None

    run_process(
        [_interpreter(call), str(Path(__file__).with_name("child.py"))],
        folder,
        _environment(call),
        call.log,
        answer,
    )
    return outputs[-1] if outputs else None


def _interpreter(call: TaskCall) -> str:
    chosen = call.plan.settings.python or sys.executable
    return absolute(chosen, call.plan.root) if "/" in chosen else chosen


def _environment(call: TaskCall) -> dict[str, str]:
    """Return the variables that the task's cluster, or its serverless environment, would have."""
    task, job = call.task, call.plan.job

    def named(section: str, key: str) -> dict[str, Any]:
        return next((each for each in job.extra(section) or () if each.get(key) == task.extra(key)), {})

    cluster = task.extra("new_cluster") or named("job_clusters", "job_cluster_key").get("new_cluster")
    serverless = named("environment_variables", "environment_variables_key").get("spec") or {}
    written = {
        **((cluster.get("spark_env_vars") or {}) if isinstance(cluster, dict) else {}),
        **serverless.get("variables", {}),
    }
    # That one names an interpreter on Databricks' machines.
    written.pop("PYSPARK_PYTHON", None)
    return {name: str(value) for name, value in call.fill(written).items()}


def _dbt(call: TaskCall) -> None:
    dbt = call.task.dbt_task
    assert dbt is not None
    environment = _environment(call)
    # The profiles are named from the root of the repository, if there is one, and else from the project.
    root = os.path.relpath(".", dbt.project_directory) if call.plan.job.takes_from_git(dbt.source) else "."
    profiles = os.path.normpath(os.path.join(call.code, root, dbt.profiles_directory or "."))
    if dbt.profiles_directory or os.path.isfile(os.path.join(profiles, "profiles.yml")):
        environment["DBT_PROFILES_DIR"] = profiles
    program = shutil.which(
        "dbt", path=f"{os.path.dirname(_interpreter(call))}{os.pathsep}{os.environ.get('PATH', '')}"
    )
    for command in dbt.commands:
        # Split before it is filled in, so that a value stays one argument.
        first, *arguments = shlex.split(command.replace("{{ ", "{{").replace(" }}", "}}")) or [""]
        if first != "dbt":
            raise LakeflowError(f'"{command}" is not a dbt command. Begin it with "dbt".')
        run_process([program or "dbt", *call.fill(arguments)], call.code, environment, call.log)


LOCAL_RUNNERS: dict[str, Callable[[TaskCall], Any]] = {
    "spark_python_task": _python_file,
    "python_wheel_task": _wheel,
    "notebook_task": _notebook,
    "dbt_task": _dbt,
    "sql_task": run_sql,
}
