"""What each remote runner asks its service to do."""

from copy import deepcopy
from typing import Any, NamedTuple

from airflow_lakeflow_triggers.calendars.zones import plain
from airflow_lakeflow_triggers.errors import DefinitionError, LakeflowError
from airflow_lakeflow_triggers.jobs.adf.bindings import AdfFiring, bind
from airflow_lakeflow_triggers.jobs.model import Task
from airflow_lakeflow_triggers.jobs.references import find_references
from airflow_lakeflow_triggers.jobs.runners.call import TaskCall
from airflow_lakeflow_triggers.jobs.runners.timing import job_began
from airflow_lakeflow_triggers.jobs.settings import EACH_TASK
from airflow_lakeflow_triggers.jobs.task_types import ADF, DAG
from airflow_lakeflow_triggers.triggers.remote import address

_TAKES_JOB_PARAMETERS = {
    "notebook_task": "base_parameters",
    "sql_task": "parameters",
    "run_job_task": "job_parameters",
    "python_wheel_task": "named_parameters",
}


class Submission(NamedTuple):
    """A service's address, and what to send it."""

    where: str
    request: dict[str, Any]


def whole_job_parameters(call: TaskCall) -> dict[str, str]:
    """Return the parameters that Databricks cannot work out itself: those of the run, and of its trigger."""
    defaults = call.plan.job.defaults

    def known_there(name: str) -> bool:
        unchanged = name in defaults and call.templates.get(name) == defaults[name]
        references = find_references(defaults.get(name, ""))
        return unchanged and not any(
            each[0] == "backfill" or each[:2] == ("job", "trigger") for each in references
        )

    return {
        name: call.parameter(name, secrets=False) for name in call.parameter_names if not known_there(name)
    }


def _dag(call: TaskCall) -> Submission:
    nested = call.task.run_job_task
    conf = call.parameters(nested.job_parameters, secrets=False) if nested else _adf_parameters(call)
    return Submission(address("dag", dag_id=call.target), conf)


def _adf(call: TaskCall) -> Submission:
    settings = call.plan.settings
    where = address(
        "adf",
        conn_id=settings.connections.adf,
        resource_group=settings.factory.resource_group,
        factory=settings.factory.name,
    )
    return Submission(where, {"pipeline": call.target, "parameters": _adf_parameters(call)})


def _adf_parameters(call: TaskCall) -> dict[str, Any]:
    assert call.task.adf_pipeline_task is not None
    run: Any = call.context["dag_run"]
    cause, blob = call.cause, None
    if cause.trigger and cause.changes:
        name = cause.changes[0]["path"].removeprefix(getattr(cause.trigger.spec, "url", ""))
        blob = f"{cause.trigger.location}{name}".lstrip("/")
    scheduled = cause.window.end if cause.window else cause.logical_time
    # Each try sends the same parameters, as in ADF, and so can find the run that an earlier one started.
    now = plain(job_began(call.context))
    fired = AdfFiring(call.plan.key, now, plain(run.start_date), scheduled, cause.window, blob)
    given, bound = run.conf or {}, {}
    for name, value in call.task.adf_pipeline_task.parameters.items():
        try:
            bound[name] = given[name] if name in given else bind(value, fired)
        except DefinitionError as error:
            raise LakeflowError(
                f'The parameter "{name}": {error} In a manual run, pass it in the configuration.'
            ) from None
    return bound


def _databricks_task(call: TaskCall) -> Submission:
    task = call.task
    request = deepcopy(dict(call.request))
    field = _parameters_field(task)
    # The job's parameters are filled in once, by themselves, and replace the task's own.
    own = request["tasks"][0][task.type].pop(field, {})
    request = call.fill(request, secrets=False)
    body = request["tasks"][0][task.type]
    if field:
        body[field] = call.parameters(own, secrets=False)
    if task.run_job_task:
        body["job_id"] = int(body["job_id"])
    return Submission(address("databricks", conn_id=call.plan.databricks_conn_id), request)


def _parameters_field(task: Task) -> str | None:
    """Return the field through which a task is given the job's parameters, if it takes them."""
    if (task.python_wheel_task and task.python_wheel_task.parameters) or (
        task.sql_task and task.sql_task.extra("alert")
    ):
        return None
    return _TAKES_JOB_PARAMETERS.get(task.type)


SUBMISSIONS = {DAG: _dag, ADF: _adf, EACH_TASK: _databricks_task}
"""How each remote runner words its request."""
