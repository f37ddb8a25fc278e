"""What each remote runner asks its service to do."""

from typing import Any, NamedTuple

from airflow_lakeflow_triggers.calendars.zones import plain
from airflow_lakeflow_triggers.errors import DefinitionError, LakeflowError
from airflow_lakeflow_triggers.jobs.adf.bindings import AdfFiring, bind
from airflow_lakeflow_triggers.jobs.model import Part
from airflow_lakeflow_triggers.jobs.references import find_references
from airflow_lakeflow_triggers.jobs.runners.call import TaskCall
from airflow_lakeflow_triggers.jobs.runners.timing import job_began
from airflow_lakeflow_triggers.jobs.settings import EACH_TASK
from airflow_lakeflow_triggers.jobs.task_types import ADF, CODE_FIELDS, DAG
from airflow_lakeflow_triggers.triggers.remote import address

# Airflow does these itself.
_NOT_SUBMITTED = {
    "depends_on", "run_if", "disabled", "max_retries", "min_retry_interval_millis", "retry_on_timeout", "health",
    "email_notifications", "webhook_notifications", "notification_settings", "description",
}  # fmt: skip
_FROM_THE_JOB = (
    "environments",
    "environment_variables",
    "git_source",
    "run_as",
    "performance_target",
    "budget_policy_id",
    "usage_policy_id",
)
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
    task, job = call.task, call.plan.job
    sent = {key: value for key, value in _known_fields(task).items() if key not in _NOT_SUBMITTED}
    if cluster_key := sent.pop("job_cluster_key", None):
        clusters = [
            each for each in job.extra("job_clusters") or () if each.get("job_cluster_key") == cluster_key
        ]
        if not clusters:
            raise LakeflowError(f'The job has no cluster "{cluster_key}". Add it under job_clusters.')
        sent["new_cluster"] = clusters[0].get("new_cluster")
    own = sent[task.type].pop(pushed := _TAKES_JOB_PARAMETERS.get(task.type, ""), {})
    request = {"run_name": f"{job.name or call.plan.key}: {task.task_key}", "tasks": [sent]}
    request = call.fill(
        {**request, **{name: job.extra(name) for name in _FROM_THE_JOB if job.extra(name)}}, secrets=False
    )

    body = request["tasks"][0][task.type]
    if pushed and not (task.python_wheel_task and task.python_wheel_task.parameters):
        body[pushed] = call.parameters(own, secrets=False)
    if call.target:
        *parents, field = CODE_FIELDS[task.type]
        (body[parents[0]] if parents else body)[field] = call.fill(call.target, secrets=False)
    if task.run_job_task:
        body["job_id"] = int(body["job_id"])
    return Submission(address("databricks", conn_id=call.plan.databricks_conn_id), request)


def _known_fields(part: Part) -> dict[str, Any]:
    """Return what was written, less the unknown fields, which the Databricks CLI drops too."""
    fields = part.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    for keys, _ in part.unknown_fields():
        holder: Any = fields
        for key in keys[:-1]:
            holder = holder[key]
        holder.pop(keys[-1], None)
    return fields


SUBMISSIONS = {DAG: _dag, ADF: _adf, EACH_TASK: _databricks_task}
"""How each remote runner words its request."""
