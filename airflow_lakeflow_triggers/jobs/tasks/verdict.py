"""Asks, on a worker, whether a job's task is to run."""

from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_lakeflow_triggers.internals.dag_runs import START_TASK
from airflow_lakeflow_triggers.internals.supervisor import task_states
from airflow_lakeflow_triggers.jobs.flow import JobGraph, Result, judge
from airflow_lakeflow_triggers.jobs.model import Task
from airflow_lakeflow_triggers.jobs.plan import Plan

FAILED = frozenset({"failed", "upstream_failed"})


def require_turn(plan: Plan, task: Task, context: Context, *, judged: bool) -> None:
    """Return if the task is to run. Otherwise skip, or fail."""
    disabled = JobGraph(plan.job).disabled
    if task.task_key in disabled:
        raise AirflowSkipException("Disabled." if task.disabled else "A task that it needs is disabled.")
    if not judged:
        return
    ti: Any = context["ti"]
    parents = [plan.job.by_key[edge.task_key] for edge in task.depends_on]
    ahead = [each for each in (getattr(context["dag"], "first_task_id", None), START_TASK) if each]
    states = task_states(
        ti.dag_id, ti.run_id, [*ahead, *(each.task_key for each in parents if not each.for_each_task)]
    )
    # Or a task that handles failures would turn a run that never got past its gate into a success.
    for name in ahead:
        if states.get(name, "success") != "success":
            stop = AirflowSkipException if states[name] == "skipped" else AirflowFailException
            raise stop(f'"{name}" did not pass.')

    def result(parent: Task) -> Result:
        key = parent.task_key
        seen = (
            set(task_states(ti.dag_id, ti.run_id, [key]).values())
            if parent.for_each_task
            else {states.get(key)}
        )
        if key in disabled:
            return "disabled"
        if seen & FAILED:
            return "failed"
        return "success" if "success" in seen else "excluded"

    results = {parent.task_key: result(parent) for parent in parents}
    outcomes = {
        edge.task_key: ti.xcom_pull(task_ids=edge.task_key) for edge in task.depends_on if edge.outcome
    }
    verdict = judge(task, results, outcomes)
    if verdict != "run":
        seen = ", ".join(f"{key}: {outcomes.get(key) or each}" for key, each in results.items())
        stop = AirflowSkipException if verdict == "excluded" else AirflowFailException
        raise stop(f"{task.run_if} is not met ({seen}).")
