"""The few tasks that a job's DAG has beyond the job's own. Their ids hold a dot, which no task key can."""

import json
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.configuration import conf
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_lakeflow_triggers.internals.dag_runs import SKIPPED_KEY, START_TASK
from airflow_lakeflow_triggers.internals.supervisor import AssetStore, count_runs, task_states
from airflow_lakeflow_triggers.jobs.plan import Plan
from airflow_lakeflow_triggers.jobs.runners.call import TaskCall
from airflow_lakeflow_triggers.jobs.runners.notifications import notify
from airflow_lakeflow_triggers.jobs.tasks.task import NO_INPUTS, job_began
from airflow_lakeflow_triggers.jobs.tasks.verdict import FAILED, require_turn
from airflow_lakeflow_triggers.triggers.durations import WHOLE_JOB, DurationTrigger


class _Helper(BaseOperator):
    ui_color = "#eeeeee"

    def __init__(self, *, plan: Plan, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan = plan


class RunIfOperator(_Helper):
    """Waits for all of a task's parents, and then passes, skips or fails in its place."""

    def execute(self, context: Context) -> Any:
        require_turn(self.plan, self.plan.job.by_key[self.task_id.partition(".")[0]], context, judged=True)


class InputsOperator(_Helper):
    """Decides whether a for-each runs, and returns its inputs, each as JSON."""

    def execute(self, context: Context) -> list[str]:
        step = self.plan.steps[self.task_id.partition(".")[0]]
        assert step.task.for_each_task is not None
        require_turn(self.plan, step.task, context, judged=bool(step.task.depends_on))
        text = TaskCall(self.plan, step, context).fill(step.task.for_each_task.inputs, secrets=False)
        try:
            inputs = json.loads(text)
        except ValueError:
            inputs = None
        if not isinstance(inputs, list):
            raise AirflowFailException(f"The inputs must be a JSON array, not {text!r:.200}.")
        if len(inputs) > (limit := conf.getint("core", "max_map_length", fallback=1024)):
            raise AirflowFailException(
                f"There are {len(inputs):,} inputs. Raise [core] max_map_length from {limit:,}."
            )
        return [json.dumps(each) for each in inputs] or [NO_INPUTS]


class StartOperator(_Helper):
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


class EndOperator(_Helper):
    """Sends the job's success or failure notification, as its last tasks decide."""

    def execute(self, context: Context) -> None:
        if task_states(self.dag_id, context["run_id"], [START_TASK]).get(START_TASK) == "skipped":
            return
        states = set(task_states(self.dag_id, context["run_id"], list(self.upstream_task_ids)).values())
        notify(self.plan, self.plan.job, "on_failure" if states & FAILED else "on_success", context)


class DurationOperator(_Helper):
    """Runs beside the job's tasks, without a worker, and sends their duration warnings and the job's."""

    def execute(self, context: Context) -> None:
        self._wait(context, duration_limits(self.plan), {WHOLE_JOB: job_began(context).isoformat()})

    def warn(self, context: Context, limits: dict[str, int], event: dict[str, Any]) -> None:
        """Report what is slow, and go on watching the rest."""
        job = self.plan.job
        for key in event["slow"]:
            self.log.warning(
                "%s has run for more than %d s.", f'"{key}"' if key else "The job", limits.pop(key)
            )
            notify(
                self.plan, job.by_key[key] if key else job, "on_duration_warning_threshold_exceeded", context
            )
        if limits:
            self._wait(context, limits, event["began"])

    def _wait(self, context: Context, limits: dict[str, int], began: dict[str, str]) -> None:
        trigger = DurationTrigger(
            self.dag_id, context["run_id"], self.task_id, json.dumps(limits), json.dumps(began)
        )
        self.defer(trigger=trigger, method_name="warn", kwargs={"limits": limits})


def duration_limits(plan: Plan) -> dict[str, int]:
    """Return the seconds after which the job, and each task that has a limit, is slow."""
    owners = {WHOLE_JOB: plan.job, **plan.job.by_key}
    return {
        key: limit
        for key, owner in owners.items()
        if owner.health and (limit := owner.warn_after) is not None
    }
