"""Starts the process in which a task's Python runs, and answers its requests."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs import runtime
from airflow_lakeflow_triggers.jobs.reading.locations import location_urls
from airflow_lakeflow_triggers.jobs.reading.settings import absolute
from airflow_lakeflow_triggers.jobs.references import to_text
from airflow_lakeflow_triggers.jobs.runners.call import TaskCall
from airflow_lakeflow_triggers.jobs.runners.local.compute import spark_conf_of, variables_of
from airflow_lakeflow_triggers.jobs.runners.local.connections import BucketAccess, spark_url
from airflow_lakeflow_triggers.jobs.runners.local.environments import environment_with
from airflow_lakeflow_triggers.jobs.runners.local.libraries import interpreter_of, libraries_of, missing_from
from airflow_lakeflow_triggers.jobs.runners.local.process import ProcessError, run_process
from airflow_lakeflow_triggers.jobs.runtime.locations import Locations
from airflow_lakeflow_triggers.jobs.runtime.warehouse import INITIAL_CATALOG


def run_python(
    call: TaskCall,
    main: str,
    folder: str,
    *,
    argv: Sequence[str] = ("",),
    widgets: Mapping[str, str] | None = None,
    pip_lines: Sequence[str] = (),
    **work: Any,
) -> Any:
    """
    Run a function in a process of its own, and return the last output that it sent.

    :param main: The function, as ``module:function`` within ``jobs.runtime``. It is given a ``Runtime``.
    :param folder: Where it runs.
    :param pip_lines: What its notebooks install for themselves.
    :param work: What it finds in ``Runtime.work``.
    """
    settings, root = call.plan.settings, call.plan.root
    locations = Locations(location_urls(settings, root))
    work |= {
        "main": f"{runtime.__name__}.{main}",
        "path": [folder, str(root)],
        "argv": [argv[0], *map(locations.in_parameter, argv[1:])],
        "widgets": {name: locations.in_parameter(value) for name, value in (widgets or {}).items()},
        "locations": locations.targets,
        "spark": _spark(call),
    }
    outputs: list[Any] = []
    failures: list[str] = []
    requests: dict[str, Callable[..., Any]] = {
        "work": lambda: work,
        "output": outputs.append,
        "failure": failures.append,
        "set_value": call.values.__setitem__,
        "task_value": call.task_value,
        "secret": call.secret,
        "context": lambda: _context(call),
        "storage": BucketAccess(settings, root).sign_in,
    }

    def answer(request: list[Any]) -> tuple[str | None, Any]:
        try:
            return None, requests[request[0]](*request[1:])
        except LakeflowError as error:
            return str(error), None

    python = interpreter(call, pip_lines)
    command = [python, str(Path(runtime.__file__).with_name("child.py"))]
    # PySpark's workers and shell cells start "python3", which must be the task's own.
    path = os.pathsep.join(filter(None, [os.path.dirname(python), *os.get_exec_path()]))
    try:
        run_process(command, folder, {"PATH": path, **environment(call)}, call.log, answer)
    except ProcessError as error:
        if failures:
            raise ProcessError(error.status, failures[-1]) from None
        raise
    return outputs[-1] if outputs else None


def interpreter(call: TaskCall, pip_lines: Sequence[str] = ()) -> str:
    """Return a Python that has the task's libraries, or raise before any of its code has run."""
    plan, python = call.plan, interpreter_of(call.plan)
    step = call.step
    if not plan.settings.install_libraries:
        # What a notebook installs for itself is often for one branch only, so its imports decide.
        if missing := list(missing_from(python, libraries_of(plan, step))):
            raise LakeflowError(" ".join(missing))
        return python
    libraries, warehouse = libraries_of(plan, step, pip_lines), plan.settings.spark.warehouse
    if not libraries:
        return python
    return environment_with(python, libraries, warehouse and absolute(warehouse, plan.root), call.log)


def environment(call: TaskCall) -> dict[str, str]:
    """Return the variables that the task's cluster, or its serverless environment, would have."""
    return {name: str(value) for name, value in call.fill(variables_of(call.plan.job, call.task)).items()}


def _spark(call: TaskCall) -> dict[str, Any]:
    settings, root = call.plan.settings, call.plan.root
    spark = settings.spark
    conf = {INITIAL_CATALOG: spark.catalog} if spark.warehouse else {}
    conf |= call.fill(spark_conf_of(call.plan.job, call.task))
    return {
        "warehouse": spark.warehouse and absolute(spark.warehouse, root),
        "remote": spark.conn_id and spark_url(spark.conn_id),
        "conf": {name: to_text(value) for name, value in conf.items()},
        "tables": {
            name.replace("`", "").lower(): absolute(table.url, root)
            for name, table in settings.tables.items()
            if table.url and name.count(".") == 2
        },
    }


def _context(call: TaskCall) -> dict[str, str]:
    """Return what ``getContext()`` knows."""
    known = call.fill(
        {
            "jobId": "{{job.id}}",
            "jobName": "{{job.name}}",
            "jobRunId": "{{job.run_id}}",
            "multitaskParentRunId": "{{job.run_id}}",
            "runId": "{{task.run_id}}",
            "taskKey": "{{task.name}}",
        }
    )
    user = call.plan.settings.user
    return {**known, "notebookPath": call.target, **({"user": user, "userName": user} if user else {})}
