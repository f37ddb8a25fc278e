"""One task of a job."""

import json
from collections.abc import Callable
from datetime import timedelta
from pkgutil import resolve_name
from typing import Any, NamedTuple

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.internals.supervisor import withhold_secrets
from airflow_lakeflow_triggers.jobs.flow import compare
from airflow_lakeflow_triggers.jobs.plan import Plan
from airflow_lakeflow_triggers.jobs.references import to_text
from airflow_lakeflow_triggers.jobs.runners.call import TRIES_KEY, VALUES_KEY, WITHHELD, TaskCall, as_json
from airflow_lakeflow_triggers.jobs.runners.notifications import notify
from airflow_lakeflow_triggers.jobs.runners.submissions import SUBMISSIONS
from airflow_lakeflow_triggers.jobs.runners.timing import time_left
from airflow_lakeflow_triggers.jobs.settings import LOCAL
from airflow_lakeflow_triggers.jobs.tasks.remote import RemoteOperator
from airflow_lakeflow_triggers.jobs.tasks.stopping import heed_caller, stopped_with_caller
from airflow_lakeflow_triggers.jobs.tasks.verdict import require_turn

NO_INPUTS = "lakeflow: no inputs"
"""Stands in for an empty for-each, which Airflow would skip, along with everything after it."""

_REMOTE_RUNNERS = tuple(SUBMISSIONS)


class _Work(NamedTuple):
    plan: Plan
    task_key: str
    judged: bool
    item: str | None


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
        self._work = _Work(plan, task_key, judged, item)

    def pre_execute(self, context: Any) -> None:
        # Airflow calls this again when a remote task resumes, which must be free to collect or cancel its run.
        plan, task_key = self._work.plan, self._work.task_key
        if plan.job.timeout_seconds and plan.steps[task_key].runner not in _REMOTE_RUNNERS:
            left = max(time_left(plan.job.timeout_seconds, context), timedelta(seconds=1))
            self.execution_timeout = min(left, self.execution_timeout or left)

    def execute(self, context: Context) -> Any:
        plan, task_key, judged, item = self._work
        step, ti = plan.steps[task_key], context["ti"]
        require_turn(plan, step.task, context, judged=judged)
        left = time_left(plan.job.timeout_seconds, context)
        if left <= timedelta(0):
            raise AirflowFailException(f"The job has passed its time-out of {plan.job.timeout_seconds} s.")
        if step.problem:
            raise AirflowFailException(step.problem)
        if item == NO_INPUTS:
            self.log.info("There are no inputs.")
            return None
        if ti.try_number > 1:
            ti.xcom_push(TRIES_KEY, ti.try_number)
        else:
            notify(plan, step.task.work, "on_start", context)
            if ti.map_index == 0:  # The first input speaks for the for-each as a whole.
                notify(plan, step.task, "on_start", context)
        call = TaskCall(plan, step, context, item and json.loads(item))
        if step.runner in _REMOTE_RUNNERS:
            deadline = utc_now() + left if plan.job.timeout_seconds else None
            return self.submit(context, SUBMISSIONS[str(step.runner)](call), deadline)
        self._runs_here = True
        try:
            with stopped_with_caller(heed_caller(context)):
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
        return withhold_secrets(each, WITHHELD) if isinstance(each, str) else each

    return clean(as_json(value))
