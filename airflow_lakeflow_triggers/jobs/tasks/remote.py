"""An operator whose work happens elsewhere: submitted once, waited for without a worker, cancelled with its task."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from airflow.sdk import BaseOperator, BaseOperatorLink, Context
from airflow.sdk.exceptions import AirflowTaskTimeout, TaskDeferralTimeout

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.internals.dag_runs import xcom_for_link
from airflow_lakeflow_triggers.jobs.runners.submissions import Submission
from airflow_lakeflow_triggers.triggers.remote import RemoteRunTrigger, connect

_STATE_KEY, _URL_KEY = "remote_run", "run_page_url"


class RunLink(BaseOperatorLink):
    """Leads to the run in its own service."""

    name = "See the run"

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        return xcom_for_link(ti_key, _URL_KEY) or ""


class RemoteOperator(BaseOperator):
    """
    Keeps the remote run in the task's state, so that a retry after a lost worker finds it and starts no other.

    A retry after the run itself has failed starts a new one, and so does clearing the task, which cancels
    an earlier run that is still going.
    """

    _active: tuple[str, str] | None = None

    def submit(self, context: Context, submission: Submission, deadline: datetime | None = None) -> None:
        """Start the run, or find it again, and defer until it ends, the task times out or ``deadline`` comes."""
        store, ti = context["task_state_store"], context["ti"]
        state: Any = store.get(_STATE_KEY) or {}
        # Clearing a task raises max_tries, and retrying it does not.
        if state.get("max_tries") != ti.max_tries or state.get("where") != submission.where:
            replaced = [state["where"], state["run_id"]] if "run_id" in state else state.get("replaces")
            state = {
                "version": 1,
                "max_tries": ti.max_tries,
                "where": submission.where,
                "token": uuid4().hex,
                "replaces": replaced,
            }
            store.set(_STATE_KEY, state)
        remote = connect(submission.where)
        if "run_id" not in state:
            if state["replaces"]:
                self._stop(*state["replaces"])
            state["run_id"] = remote.submit(submission.request, state["token"])
            store.set(_STATE_KEY, state)
        self._active = (submission.where, state["run_id"])
        url = None
        # The trigger waits out an outage. Failing here would leave the run unattended.
        with suppress(Exception):
            url = remote.status(state["run_id"]).url
        if url:
            ti.xcom_push(_URL_KEY, url)
        self.log.info("Waiting for run %s. %s", state["run_id"], url or "")
        if self.execution_timeout:
            own: datetime = ti.start_date + self.execution_timeout
            deadline = min(own, deadline or own)
        left = max(deadline - utc_now(), timedelta(seconds=1)) if deadline else None
        self.defer(trigger=RemoteRunTrigger(*self._active), method_name="collect", timeout=left)

    def _stop(self, where: str, run_id: str) -> None:
        try:
            if (remote := connect(where)).status(run_id).succeeded is None:
                self.log.info("Cancelling run %s, which this one replaces.", run_id)
                remote.cancel(run_id)
        except Exception as error:
            self.log.warning("Cannot tell whether the earlier run %s has ended: %s", run_id, error)

    def collect(self, context: Context, event: None = None) -> str:
        """Succeed or fail as the run did, and return its id."""
        store = context["task_state_store"]
        state: Any = store.get(_STATE_KEY)
        status = connect(state["where"]).status(state["run_id"])
        if status.succeeded is None:
            raise LakeflowError(
                f"Run {state['run_id']} could not be read for a long time. Retry, or clear to replace it."
            )
        if not status.succeeded:
            store.delete(_STATE_KEY)
            raise LakeflowError(f"The run failed: {status.message}. {status.url or ''}")
        return str(state["run_id"])

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        try:
            return super().resume_execution(next_method, next_kwargs, context)
        except TaskDeferralTimeout:
            state: Any = context["task_state_store"].get(_STATE_KEY)
            connect(state["where"]).cancel(state["run_id"])
            context["task_state_store"].delete(_STATE_KEY)
            raise AirflowTaskTimeout(f"Run {state['run_id']} timed out, and was cancelled.") from None

    def on_kill(self) -> None:
        if self._active:
            connect(self._active[0]).cancel(self._active[1])
