"""How each type of task runs on the worker."""

import os
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.reading.settings import local_folder
from airflow_lakeflow_triggers.jobs.runners.call import TaskCall
from airflow_lakeflow_triggers.jobs.runners.local.notebooks import pip_lines, read_notebook
from airflow_lakeflow_triggers.jobs.runners.local.pipeline_task import run_pipeline_task
from airflow_lakeflow_triggers.jobs.runners.local.process import run_process
from airflow_lakeflow_triggers.jobs.runners.local.python import environment, interpreter, run_python
from airflow_lakeflow_triggers.jobs.runners.local.sql_task import run_sql


def _python_file(call: TaskCall) -> Any:
    assert call.task.spark_python_task is not None
    argv = [call.code, *call.fill(call.task.spark_python_task.parameters)]
    return run_python(
        call, "programs:run_file", os.path.dirname(call.code), argv=argv, widgets=call.job_parameters()
    )


def _wheel(call: TaskCall) -> Any:
    wheel = call.task.python_wheel_task
    assert wheel is not None
    named = {} if wheel.parameters else call.parameters(wheel.named_parameters)
    argv = [
        wheel.entry_point,
        *call.fill(wheel.parameters),
        *(f"--{key}={value}" for key, value in named.items()),
    ]
    return run_python(
        call,
        "programs:run_wheel",
        str(call.plan.root),
        argv=argv,
        package=wheel.package_name,
        widgets=call.job_parameters(),
    )


def _notebook(call: TaskCall) -> Any:
    assert call.task.notebook_task is not None
    plan = call.plan
    cells = list(
        read_notebook(Path(call.code), lambda path: local_folder(path, plan.settings, plan.root) or path)
    )
    for cell in cells:
        if cell["language"] == "fault":
            raise LakeflowError(f"{cell['file']}:{cell['line']}: {cell['source']}")
    widgets = call.parameters(call.task.notebook_task.base_parameters)
    return run_python(
        call,
        "cells:run_notebook",
        os.path.dirname(call.code),
        argv=[call.code],
        cells=cells,
        widgets=widgets,
        pip_lines=pip_lines(cells),
    )


def _dbt(call: TaskCall) -> None:
    dbt = call.task.dbt_task
    assert dbt is not None
    variables = environment(call)
    # The profiles are named from the root of the repository, if there is one, and else from the project.
    root = os.path.relpath(".", dbt.project_directory) if call.plan.job.takes_from_git(dbt.source) else "."
    profiles = os.path.normpath(os.path.join(call.code, root, dbt.profiles_directory or "."))
    if dbt.profiles_directory or os.path.isfile(os.path.join(profiles, "profiles.yml")):
        variables["DBT_PROFILES_DIR"] = profiles
    program = shutil.which(
        "dbt", path=f"{os.path.dirname(interpreter(call))}{os.pathsep}{os.environ.get('PATH', '')}"
    )
    for command in dbt.commands:
        # Split before it is filled in, so that a value stays one argument.
        first, *arguments = shlex.split(command.replace("{{ ", "{{").replace(" }}", "}}")) or [""]
        if first != "dbt":
            raise LakeflowError(f'"{command}" is not a dbt command. Begin it with "dbt".')
        run_process([program or "dbt", *call.fill(arguments)], call.code, variables, call.log)


LOCAL_RUNNERS: dict[str, Callable[[TaskCall], Any]] = {
    "spark_python_task": _python_file,
    "python_wheel_task": _wheel,
    "notebook_task": _notebook,
    "dbt_task": _dbt,
    "sql_task": run_sql,
    "pipeline_task": run_pipeline_task,
}
