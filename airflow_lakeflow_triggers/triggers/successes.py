"""Waits for runs to succeed, with one request for each DAG however many windows wait on it."""

import asyncio
import contextvars
import logging
import time
from datetime import datetime
from functools import partial

from airflow_lakeflow_triggers.internals.supervisor import count_runs
from airflow_lakeflow_triggers.triggers.threads import Worker
from airflow_lakeflow_triggers.windows.dependencies import which_succeeded

_FASTEST, _SLOWEST = 0.1, 5.0

log = logging.getLogger(__name__)


class _Poller:
    def __init__(self, dag_id: str) -> None:
        self.waiters: dict[asyncio.Future[None], datetime] = {}
        self._dag_id = dag_id
        self._progress_at = time.monotonic()
        # In a context of its own: it outlives the task whose gate started it.
        self.task = asyncio.create_task(self._poll(), context=contextvars.Context())

    async def _poll(self) -> None:
        worker, count = Worker("state"), partial(count_runs, self._dag_id, ["success"])
        while True:
            # Eager while a backlog is moving, and ever less so while one long or failed run holds it up.
            await asyncio.sleep(min(max((time.monotonic() - self._progress_at) / 20, _FASTEST), _SLOWEST))
            if not self.waiters:
                return
            try:
                dates = sorted(set(self.waiters.values()))
                succeeded = set(await worker.call(partial(which_succeeded, dates, count)))
            except Exception as error:
                log.warning('Cannot read the runs of "%s": %s', self._dag_id, error)
                continue
            for waiter, date in self.waiters.items():
                if date in succeeded and not waiter.done():
                    waiter.set_result(None)
                    self._progress_at = time.monotonic()


_pollers: dict[str, _Poller] = {}


async def wait_for_success(dag_id: str, logical_date: datetime, seconds: float) -> None:
    """Return when the run has succeeded, or after a time."""
    if dag_id not in _pollers or _pollers[dag_id].task.done():
        _pollers[dag_id] = _Poller(dag_id)
    waiters = _pollers[dag_id].waiters
    waiter = asyncio.get_running_loop().create_future()
    waiters[waiter] = logical_date
    try:
        await asyncio.wait([waiter], timeout=seconds)
    finally:
        del waiters[waiter]
