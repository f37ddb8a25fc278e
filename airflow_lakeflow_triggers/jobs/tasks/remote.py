"""An operator whose work happens elsewhere: submitted once, waited for without a worker, cancelled with its task."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, Literal, NoReturn
from uuid import uuid4

from airflow.sdk import BaseOperator, BaseOperatorLink, Context
from airflow.sdk.exceptions import AirflowTaskTimeout, TaskDeferralTimeout
from pydantic import BaseModel, Field

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.hooks.remote import BusyError, RefusedError, Remote, Status, patiently
from airflow_lakeflow_triggers.internals.dag_runs import xcom_for_link
from airflow_lakeflow_triggers.internals.supervisor import redact
from airflow_lakeflow_triggers.jobs.runners.submissions import Submission
from airflow_lakeflow_triggers.jobs.tasks.stopping import heed_caller
from airflow_lakeflow_triggers.triggers.remote import RemoteRunTrigger, connect

_STATE_KEY, _URL_KEY = "remote_run", "run_page_url"


class RunLink(BaseOperatorLink):
    """Leads to the run in its own service."""

    name = "See the run"

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        return xcom_for_link(ti_key, _URL_KEY) or ""


class _Attempt(BaseModel, defer_build=True):
    """
    One remote run, from before it is asked for. It is kept in the task's state, and so outlives a worker.

    :param max_tries: The task's when this began. Clearing a task raises it, and retrying does not.
    :param asked_at: When a request was sent that may have started the run.
    :param replaces: The address and id of an earlier run, which must end before this one starts.
    :param follows: The id of the task's previous run.
    """

    version: Literal[1] = 1
    where: str
    max_tries: int
    token: str = Field(default_factory=lambda: uuid4().hex)
    asked_at: datetime | None = None
    run_id: str | None = None
    replaces: tuple[str, str] | None = None
    follows: str | None = None

    @classmethod
    def load(cls, context: Context) -> _Attempt | None:
        stored = context["task_state_store"].get(_STATE_KEY)
        return cls.model_validate(stored) if stored else None

    def save(self, context: Context) -> None:
        context["task_state_store"].set(_STATE_KEY, self.model_dump(mode="json"))

    def successor(self, where: str, max_tries: int) -> _Attempt:
        replaces = (self.where, self.run_id) if self.run_id else self.replaces
        return _Attempt(
            where=where, max_tries=max_tries, replaces=replaces, follows=self.run_id or self.follows
        )


class RemoteOperator(BaseOperator):
    """
    Keeps the remote run in the task's state, so that a retry after a lost worker finds it and starts no other.

    A retry after the run has failed or timed out starts a new one, and so does clearing the task. An earlier
    run that is still going is first cancelled, and waited for.
    """

    _active: tuple[str, str] | None = None

    def submit(self, context: Context, submission: Submission, deadline: datetime | None = None) -> NoReturn:
        """Start the run, or find it again, and defer until it ends, the task times out or ``deadline`` comes."""
        called_run = heed_caller(context)
        attempt = self._attempt(context, submission.where)
        if attempt.run_id is None:
            if attempt.replaces and self._cancel_if_running(*attempt.replaces):
                self._wait(context, RemoteRunTrigger(*attempt.replaces), "replace", deadline)
            attempt.run_id = _ask(attempt.where, lambda remote: _start(remote, submission, attempt, context))
            attempt.save(context)
        self._active = (attempt.where, attempt.run_id)
        url = None
        # The trigger waits out an outage. Failing here would leave the run unattended.
        with suppress(Exception):
            url = connect(attempt.where).status(attempt.run_id).url
        if url:
            context["ti"].xcom_push(_URL_KEY, url)
        self.log.info("Waiting for run %s. %s", attempt.run_id, url or "")
        self._wait(context, RemoteRunTrigger(*self._active, called_run), "collect", deadline)

    def _attempt(self, context: Context, where: str) -> _Attempt:
        """Return the attempt that an earlier try left, if this try is to go on with it, and else a new one."""
        max_tries, attempt = context["ti"].max_tries, _Attempt.load(context)
        if attempt is None:
            attempt = _Attempt(where=where, max_tries=max_tries)
        elif attempt.where == where and attempt.asked_at and not attempt.run_id:
            attempt.max_tries = max_tries  # Even a cleared task must look for a run that nobody knows of.
        elif (attempt.where, attempt.max_tries) != (where, max_tries):
            attempt = attempt.successor(where, max_tries)
        attempt.save(context)
        return attempt

    def _cancel_if_running(self, where: str, run_id: str) -> bool:
        try:
            status = _ask(where, lambda remote: remote.status(run_id))
        except Exception as error:
            # Runs expire and connections are removed, and neither may keep the task from ever running again.
            self.log.warning("Cannot tell whether the earlier run %s has ended: %s", run_id, error)
            return False
        if status.succeeded is not None:
            return False
        self.log.info("Cancelling run %s, and waiting for it to end.", run_id)
        with suppress(RefusedError):  # It may have ended in the meantime.
            _ask(where, lambda remote: remote.cancel(run_id))
        return True

    def _wait(
        self, context: Context, trigger: RemoteRunTrigger, then: str, deadline: datetime | None
    ) -> NoReturn:
        if self.execution_timeout:
            own: datetime = context["ti"].start_date + self.execution_timeout
            deadline = min(own, deadline or own)
        left = max(deadline - utc_now(), timedelta(seconds=1)) if deadline else None
        self.defer(trigger=trigger, method_name=then, timeout=left)

    def replace(self, context: Context, event: dict[str, Any] | None = None) -> Any:
        """Start the run, now that the one that it replaces has ended."""
        return self.execute(context)

    def collect(self, context: Context, event: dict[str, Any] | None = None) -> str:
        """Succeed or fail as the run did, and return its id."""
        attempt = _Attempt.load(context)
        assert attempt is not None
        run_id = str(attempt.run_id)
        status = Status(**event) if event else _ask(attempt.where, lambda remote: remote.status(run_id))
        if status.succeeded is None:
            raise LakeflowError(
                f"Run {run_id} could not be read for a long time. Retry, or clear to replace it."
            )
        if not status.succeeded:
            attempt.successor(attempt.where, attempt.max_tries).save(context)
            heed_caller(context)
            raise LakeflowError(f"The run failed: {redact(status.message)}. {status.url or ''}")
        return run_id

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        try:
            return super().resume_execution(next_method, next_kwargs, context)
        except TaskDeferralTimeout:
            attempt = _Attempt.load(context)
        if attempt is None or attempt.run_id is None:
            raise AirflowTaskTimeout("Timed out while an earlier run was being cancelled.")
        run_id = attempt.run_id
        attempt.successor(attempt.where, attempt.max_tries).save(context)
        _ask(attempt.where, lambda remote: remote.cancel(run_id))
        raise AirflowTaskTimeout(f"Run {run_id} timed out, and was cancelled.")

    def on_kill(self) -> None:
        if self._active:
            where, run_id = self._active
            _ask(where, lambda remote: remote.cancel(run_id))


def _ask[T](where: str, question: Callable[[Remote], T]) -> T:
    """Put a question to a service, waiting for it if need be. An error holds none of the connection's secrets."""
    try:
        remote = connect(where)
        return patiently(lambda: question(remote))
    except LakeflowError as error:
        error.args = (redact(str(error)),)
        raise


def _start(remote: Remote, submission: Submission, attempt: _Attempt, context: Context) -> str:
    """Return the run that an unanswered request started, or else ask for one."""
    if attempt.asked_at:
        found = remote.find(
            submission.request, attempt.asked_at, [attempt.follows] if attempt.follows else []
        )
        if found:
            return found
    attempt.asked_at = utc_now()
    attempt.save(context)
    try:
        return remote.submit(submission.request, attempt.token)
    except BusyError, RefusedError:
        attempt.asked_at = None
        attempt.save(context)
        raise
