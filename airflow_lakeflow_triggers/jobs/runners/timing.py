"""
A job's time-out, and its tasks' retries.

Each task keeps the job's time-out itself. Airflow's ``dagrun_timeout`` would count the wait at a gate, and would
skip the tasks that it stops, so that nobody is told.
"""

from datetime import datetime, timedelta
from typing import Any

from airflow.sdk import Context, RetryDecision, RetryPolicy
from airflow.sdk.exceptions import AirflowTaskTimeout

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.windows.slots import PASSED_AT


def job_began(context: Context) -> datetime:
    """Return when the job's own time began, which is after any wait at its gate."""
    run: Any = context["dag_run"]
    dag: Any = context["dag"]
    began: datetime = run.start_date
    if dag.window and dag.first_task_id:
        passed = context["ti"].xcom_pull(task_ids=dag.first_task_id, key=PASSED_AT)
        if passed:
            return max(began, datetime.fromisoformat(passed))
    return began


def time_left(job_timeout: int, context: Context) -> timedelta:
    """Return how long a job may still run, given its ``timeout_seconds``. Zero seconds means for ever."""
    if not job_timeout:
        return timedelta.max
    return job_began(context) + timedelta(seconds=job_timeout) - utc_now()


class LakeflowRetries(RetryPolicy):
    """Retries as Lakeflow does: the interval counts from the attempt's start, and time-outs only if asked."""

    def __init__(self, interval: timedelta, *, on_timeout: bool, job_timeout: int) -> None:
        self.interval = interval
        self.on_timeout = on_timeout
        self.job_timeout = job_timeout

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Context | None = None
    ) -> RetryDecision:
        if isinstance(exception, AirflowTaskTimeout) and not self.on_timeout:
            return RetryDecision.fail("Timed out, and retry_on_timeout is not set.")
        if context is None:
            return RetryDecision.retry(self.interval)
        spent = utc_now() - context["ti"].start_date
        delay = max(self.interval - spent, timedelta(0))
        if delay >= time_left(self.job_timeout, context):
            return RetryDecision.fail("The job's time-out comes before the next try.")
        return RetryDecision.retry(delay)
