"""The trigger that waits for work in another service, or in another DAG."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_lakeflow_triggers.hooks.adf import PipelineRuns
from airflow_lakeflow_triggers.hooks.databricks import DatabricksRuns
from airflow_lakeflow_triggers.hooks.remote import BusyError, Remote, Status, patiently
from airflow_lakeflow_triggers.internals.dag_runs import DagRuns, stop_asked_at
from airflow_lakeflow_triggers.internals.supervisor import redact
from airflow_lakeflow_triggers.triggers.base import Serialised
from airflow_lakeflow_triggers.triggers.threads import Worker

_SERVICES: dict[str, Callable[..., Remote]] = {
    "databricks": DatabricksRuns,
    "adf": PipelineRuns,
    "dag": DagRuns,
}
_FASTEST, _SLOWEST = 1.0, 30.0
_GIVE_UP_SECONDS = 900


def address(service: str, **arguments: str | None) -> str:
    """Name a service and how to reach it, as text that can be stored."""
    return json.dumps([service, arguments])


def connect(where: str) -> Remote:
    """Return the service at an :func:`address`."""
    service, arguments = json.loads(where)
    return _SERVICES[service](**arguments)


class RemoteRunTrigger(Serialised, BaseTrigger):
    """
    Fires with a remote run's :class:`Status` when it has ended, or with nothing if it long cannot be read.

    Cancels the run if its task is killed.

    :param where: The service's :func:`address`.
    :param run_id: The run.
    :param called_run: The id of the task's own DAG run, if another job started that and may ask it to stop.
    """

    def __init__(self, where: str, run_id: str, called_run: str | None = None) -> None:
        super().__init__()
        self.where = where
        self.run_id = run_id
        self.called_run = called_run
        self._remote: Remote | None = None
        self._cancelled = False

    async def run(self) -> AsyncIterator[TriggerEvent]:
        worker, reported = Worker(), None
        began = answered = time.monotonic()
        while time.monotonic() - answered < _GIVE_UP_SECONDS:
            pause = min(max((time.monotonic() - began) / 20, _FASTEST), _SLOWEST)
            try:
                status = await worker.call(self._look)
            except BusyError as error:
                pause = max(pause, min(error.seconds, _GIVE_UP_SECONDS))
                self.log.info("%s Waiting %d s.", redact(str(error)), pause)
            except Exception as error:
                self.log.warning("Cannot read run %s: %s", self.run_id, redact(str(error)))
                self._remote = None  # The connection may have been mended by the next look.
            else:
                if status.succeeded is not None:
                    yield TriggerEvent(status._replace(message=redact(status.message))._asdict())
                    return
                if status != reported:
                    self.log.info("Run %s: %s", self.run_id, status.message)
                reported, answered = status, time.monotonic()
            await asyncio.sleep(pause)
        yield TriggerEvent(None)

    def _look(self) -> Status:
        remote = self._remote = self._remote or connect(self.where)
        status = remote.status(self.run_id)
        may_be_stopped = status.succeeded is None and not self._cancelled
        if may_be_stopped and self.called_run and stop_asked_at(self.called_run):
            remote.cancel(self.run_id)
            self._cancelled = True
        return status

    async def on_kill(self) -> None:
        await Worker().call(lambda: patiently(lambda: connect(self.where).cancel(self.run_id)))
