"""One task of a job."""

import json
from collections.abc import Callable
from datetime import datetime, timedelta
from pkgutil import resolve_name
from typing import Any

from airflow.sdk import Context
from airflow.sdk.definitions.retry_policy import RetryDecision, RetryPolicy
from airflow.sdk.exceptions import AirflowFailException, AirflowTaskTimeout

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.internals.supervisor import redact
from airflow_lakeflow_triggers.jobs.flow import compare
from airflow_lakeflow_triggers.jobs.plan import Plan
from airflow_lakeflow_triggers.jobs.references import to_text
from airflow_lakeflow_triggers.jobs.runners.call import TRIES_KEY, VALUES_KEY, WITHHELD, TaskCall, as_json
from airflow_lakeflow_triggers.jobs.runners.notifications import notify
from airflow_lakeflow_triggers.jobs.runners.remote import SUBMISSIONS
from airflow_lakeflow_triggers.jobs.settings import LOCAL
from airflow_lakeflow_triggers.jobs.tasks.remote import RemoteOperator
from airflow_lakeflow_triggers.jobs.tasks.verdict import require_turn
from airflow_lakeflow_triggers.windows.dependencies import PASSED_AT

NO_INPUTS = "lakeflow: no inputs"
"""Stands in for an empty for-each, which Airflow would skip, along with everything after it."""


class LakeflowRetries(RetryPolicy):
    """Retries as Lakeflow does: the interval counts from the attempt's start, and time-outs only if asked."""

    def __init__(self, interval: timedelta, *, on_timeout: bool) -> None:
        self.interval = interval
        self.on_timeout = on_timeout

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Context | None = None
    ) -> RetryDecision:
        if isinstance(exception, AirflowTaskTimeout) and not self.on_timeout:
            return RetryDecision.fail("Timed out, and retry_on_timeout is not set.")
        spent = utc_now() - context["ti"].start_date if context else timedelta(0)
        return RetryDecision.retry(max(self.interval - spent, timedelta(0)))


def job_began(context: Context) -> datetime:
    """Return when the job's own time began, which is after any wait at its gate."""
    run: Any = context["dag_run"]
    dag: Any = context["dag"]
    passed = (
        dag.window
        and dag.first_task_id
        and context["ti"].xcom_pull(task_ids=dag.first_task_id, key=PASSED_AT)
    )
    began: datetime = run.start_date
    return max(began, datetime.fromisoformat(passed)) if passed else began


class LakeflowTaskOperator(RemoteOperator):
    """
    Runs one task of a loaded job, with its runner. It has no template fields: a job's text never meets Jinja.

    :param plan: The job's plan.
    :param task_key: The task.
    :param judged: Whether this must check the task's ``run_if`` itself.
    :param item: In a for-each, this instance's input, as JSON.
    """

    ui_color = "#ffe9d6"
    _runs_here = False

    def __init__(
        self, *, plan: Plan, task_key: str, judged: bool = False, item: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        # One attribute, as each that an operator sets is slow, and a bundle may have 10,000 tasks.
        self._work = (plan, task_key, judged, item)

    def pre_execute(self, context: Any) -> None:
        plan = self._work[0]
        if plan.job.timeout_seconds and not context["dag"].dagrun_timeout:
            left = job_began(context) + timedelta(seconds=plan.job.timeout_seconds) - utc_now()
            if left <= timedelta(0):
                raise AirflowFailException(
                    f"The job has passed its time-out of {plan.job.timeout_seconds} s."
                )
            self.execution_timeout = min(left, self.execution_timeout or left)

    def execute(self, context: Context) -> Any:
        plan, task_key, judged, item = self._work
        step, ti = plan.steps[task_key], context["ti"]
        require_turn(plan, step.task, context, judged=judged)
        if step.problem:
            raise AirflowFailException(step.problem)
        if item == NO_INPUTS:
            self.log.info("There are no inputs.")
            return None
        if ti.try_number > 1:
            ti.xcom_push(TRIES_KEY, ti.try_number)
        else:
            for owner in [step.task.work, *([step.task] if ti.map_index == 0 else [])]:
                notify(plan, owner, "on_start", context)
        call = TaskCall(plan, step, context, item and json.loads(item))
        if isinstance(step.runner, str) and step.runner in SUBMISSIONS:
            return self.submit(context, SUBMISSIONS[step.runner](call))
        self._runs_here = True
        try:
            return _without_secrets(self._runner(call, step.runner)(call))
        finally:
            self._runs_here = False
            if call.values:
                ti.xcom_push(VALUES_KEY, _without_secrets(call.values))

    def on_kill(self) -> None:
        if self._runs_here:
            # This is called from a signal handler, so it unwinds the runner, as a time-out does. Left
            # alone, the work would go on for some seconds, and then be killed with no chance to tidy up.
            raise SystemExit("The task was stopped.")
        super().on_kill()

    def _runner(self, call: TaskCall, runner: str | Callable[..., Any]) -> Callable[[TaskCall], Any]:
        if callable(runner):
            return runner
        if ":" in runner:
            return resolve_name(runner)  # type: ignore[no-any-return]
        if runner != LOCAL:
            return _condition
        from airflow_lakeflow_triggers.jobs.runners.local.tasks import LOCAL_RUNNERS

        return LOCAL_RUNNERS[call.task.type]


def _condition(call: TaskCall) -> str:
    condition = call.task.condition_task
    assert condition is not None
    left, right = call.fill([condition.left, condition.right])
    outcome = to_text(compare(left, condition.op, right))
    call.log.info("%r %s %r is %s.", left, condition.op, right, outcome)
    return outcome


def _without_secrets(value: Any) -> Any:
    def clean(each: Any) -> Any:
        if isinstance(each, dict):
            return {clean(key): clean(inner) for key, inner in each.items()}
        if isinstance(each, list):
            return list(map(clean, each))
        return redact(each, WITHHELD) if isinstance(each, str) else each

    return clean(as_json(value))
