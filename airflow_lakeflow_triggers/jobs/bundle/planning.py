"""Checks a job, and decides everything that its DAG needs."""

from airflow_lakeflow_triggers.jobs.bundle.batch_sizes import fitted
from airflow_lakeflow_triggers.jobs.bundle.checks import check_graph, check_notifications, check_references
from airflow_lakeflow_triggers.jobs.bundle.draft import Draft
from airflow_lakeflow_triggers.jobs.bundle.job_conditions import is_settled_here
from airflow_lakeflow_triggers.jobs.bundle.steps import plan_steps
from airflow_lakeflow_triggers.jobs.bundle.triggers import read_triggers
from airflow_lakeflow_triggers.jobs.findings import FindingError
from airflow_lakeflow_triggers.jobs.model import Job
from airflow_lakeflow_triggers.jobs.plan import Plan
from airflow_lakeflow_triggers.jobs.reading.report import validate
from airflow_lakeflow_triggers.jobs.settings import WHOLE_JOB

_STARTS_RUNS = ("schedule", "trigger", "triggers", "continuous")
_ALWAYS_NEEDED = (
    "parameters",
    "max_concurrent_runs",
    "timeout_seconds",
    "queue",
    "health",
    "email_notifications",
)


def plan_job(draft: Draft) -> None:
    """Give the draft's entry its findings and, unless one of them stops it, its plan."""
    entry, node, report, settings = draft.entry, draft.node, draft.report, draft.settings
    if isinstance(node.get("tasks"), list):
        entry.tasks = [str(task.get("task_key")) for task in node["tasks"] if isinstance(task, dict)]
    manual, whole = settings.of_job(entry.key).manual, draft.runner == WHOLE_JOB
    deployed_id = settings.ids.get(f"jobs.{entry.key}", draft.deployed_id)

    needed = set(_ALWAYS_NEEDED)
    if not manual:
        needed.update(_STARTS_RUNS)
    if whole and not deployed_id:
        needed.add("name")
    blocking = [gap for gap in draft.gaps if gap.keys[0] in needed and not is_settled_here(gap)]
    for gap in blocking:
        report.add(gap.error.finding)
        report.blocked = True
    paused = False
    if not manual and not any(gap.keys[0] in _STARTS_RUNS for gap in blocking):
        with report.catching():
            entry.triggers, paused = read_triggers(draft)

    try:
        job = validate(Job, node, node)
    except FindingError as error:
        # A reference without a value is not a number or a list yet, and that is not the file's fault.
        for gap in draft.gaps:
            if gap.place == error.finding.place:
                raise gap.error from None
        raise
    for keys, known in job.unknown_fields():
        report.unknown(node.at(*keys), keys[-1], known)
    check_graph(job, node)
    references = check_references(job, draft)
    check_notifications(job, draft)
    entry.triggers = [fitted(each, job, draft) for each in entry.triggers]
    steps = {} if whole else plan_steps(job, draft, references)
    if not report.blocked:
        entry.plan = Plan(
            entry.key,
            entry.dag_id,
            job,
            settings,
            draft.config.root,
            tuple(entry.triggers),
            paused,
            steps,
            deployed_id,
        )
