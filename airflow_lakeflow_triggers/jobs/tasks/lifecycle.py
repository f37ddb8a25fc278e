"""The tasks that attend a run as a whole: its start, its duration and its end."""

import json
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowSkipException

from airflow_lakeflow_triggers.internals.dag_runs import SKIPPED_KEY, START_TASK
from airflow_lakeflow_triggers.internals.supervisor import AssetStore, count_runs, task_states
from airflow_lakeflow_triggers.jobs.plan import Plan
from airflow_lakeflow_triggers.jobs.runners.notifications import notify
from airflow_lakeflow_triggers.jobs.runners.timing import job_began
from airflow_lakeflow_triggers.jobs.tasks.base import HelperOperator
from airflow_lakeflow_triggers.jobs.tasks.verdict import FAILED
from airflow_lakeflow_triggers.triggers.durations import JOB_KEY, DurationTrigger


class StartOperator(HelperOperator):
    """
    Sends the job's start notification and, for a job that does not queue, skips a run that has no room.

    :param admissions: The asset that lists the admitted runs. Only one instance may run at a time.
    """

    def __init__(self, *, admissions: str | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.admissions = admissions

    def execute(self, context: Context) -> None:
        job, ti = self.plan.job, context["ti"]
        if self.admissions and not self._admit(AssetStore(self.admissions), context["run_id"]):
            reason = f"Skipped: the job is at its max_concurrent_runs of {job.max_concurrent_runs}, and does not queue."
            ti.xcom_push(SKIPPED_KEY, True)
            ti.update_dagrun_note(reason)
            settings = (job.notification_settings, job.email_notifications)
            if self.plan.steps and not any(each and each.no_alert_for_skipped_runs for each in settings):
                notify(self.plan, job, "on_failure", context, "was skipped: too many runs were active")
            raise AirflowSkipException(reason)
        if self.plan.steps:
            notify(self.plan, job, "on_start", context)

    def _admit(self, store: AssetStore, run_id: str) -> bool:
        admitted = (store.get("admitted") or {}).get("runs", [])
        active = [
            each for each in admitted if each != run_id and count_runs(self.dag_id, ["running"], run_id=each)
        ]
        if len(active) >= self.plan.job.max_concurrent_runs:
            return False
        store.set("admitted", {"version": 1, "runs": [*active, run_id]})
        return True


class EndOperator(HelperOperator):
    """Sends the job's success or failure notification, as its last tasks decide."""

    def execute(self, context: Context) -> None:
        if task_states(self.dag_id, context["run_id"], [START_TASK]).get(START_TASK) == "skipped":
            return
        states = set(task_states(self.dag_id, context["run_id"], list(self.upstream_task_ids)).values())
        notify(self.plan, self.plan.job, "on_failure" if states & FAILED else "on_success", context)


class DurationOperator(HelperOperator):
    """Runs beside the job's tasks, without a worker, and sends their duration warnings and the job's."""

    def execute(self, context: Context) -> None:
        self._wait(context, duration_limits(self.plan), {JOB_KEY: job_began(context).isoformat()})

    def warn(self, context: Context, limits: dict[str, int], event: dict[str, Any]) -> None:
        """Report what is slow, and go on watching the rest."""
        job = self.plan.job
        for key in event["slow"]:
            owner = job if key == JOB_KEY else job.by_key[key]
            name = "The job" if key == JOB_KEY else f'"{key}"'
            self.log.warning("%s has run for more than %d s.", name, limits.pop(key))
            notify(self.plan, owner, "on_duration_warning_threshold_exceeded", context)
        if limits:
            self._wait(context, limits, event["began"])

    def _wait(self, context: Context, limits: dict[str, int], began: dict[str, str]) -> None:
        trigger = DurationTrigger(
            self.dag_id, context["run_id"], self.task_id, json.dumps(limits), json.dumps(began)
        )
        self.defer(trigger=trigger, method_name="warn", kwargs={"limits": limits})


def duration_limits(plan: Plan) -> dict[str, int]:
    """Return the seconds after which the job, and each task that has a limit, is slow."""
    owners = {JOB_KEY: plan.job, **plan.job.by_key}
    return {key: owner.warn_after for key, owner in owners.items() if owner.warn_after is not None}
