"""How triggers and sensors see a window DAG, and wait for news of it with one request however many wait."""

import asyncio
import contextvars
import logging
import time
from functools import partial
from typing import NamedTuple

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.supervisor import AssetStore, count_runs
from airflow_lakeflow_triggers.specs.windows import TumblingWindow
from airflow_lakeflow_triggers.stored import windows_asset
from airflow_lakeflow_triggers.triggers.threads import Worker
from airflow_lakeflow_triggers.windows.published import GRID_KEY, HALTS, Halt, Published
from airflow_lakeflow_triggers.windows.readiness import Progress
from airflow_lakeflow_triggers.windows.record import RECORD_KEY, WindowRecord

_FASTEST, _SLOWEST = 0.1, 5.0

log = logging.getLogger(__name__)


class Upstream(NamedTuple):
    """A window DAG as a trigger or a sensor sees it."""

    progress: Progress
    halt: Halt | None

    def explain(self, window: Window) -> str:
        """Say why a window has not succeeded, in words that follow "which"."""
        reason = self.progress.explain(window)
        return f"{reason}. That DAG {HALTS[self.halt]}" if self.halt else reason

    def news_of(self, window: Window) -> object:
        """Return a value that changes when the explanation may have, without a request."""
        return self.progress.spec, self.halt, self.progress.record.outcomes(window)


def read_upstream(dag_id: str, own: TumblingWindow | None = None) -> Upstream | None:
    """
    Return how a DAG's windows stand, or ``None`` if the scheduler has not described them yet.

    :param own: Its windows, if it is the DAG that asks.
    """
    store = AssetStore(windows_asset(dag_id))
    published = Published(window=own) if own else Published.model_validate(store.get(GRID_KEY) or {})
    if published.problem:
        raise DefinitionError(published.problem)
    if published.window is None:
        return None
    record = WindowRecord.read(store.get(RECORD_KEY))
    return Upstream(Progress(dag_id, published.window, record, partial(count_runs, dag_id)), published.halt)


class _Poller:
    def __init__(self, dag_id: str, own: TumblingWindow | None) -> None:
        self.waiters: dict[asyncio.Future[None], tuple[Window, object]] = {}
        self._read = partial(read_upstream, dag_id, own)
        self._dag_id = dag_id
        self._progress_at = time.monotonic()
        self._upstream: Upstream | None = None
        self._read_at = float("-inf")
        # In a context of its own: it outlives the task whose gate started it.
        self.task = asyncio.create_task(self._poll(), context=contextvars.Context())

    async def _poll(self) -> None:
        worker = Worker()
        while True:
            # Eager while a backlog is moving, and ever less so while one long or failed run holds it up.
            await asyncio.sleep(min(max((time.monotonic() - self._progress_at) / 20, _FASTEST), _SLOWEST))
            if not self.waiters:
                return
            try:
                woken = await worker.call(partial(self._look, dict(self.waiters)))
            except DefinitionError:
                woken = list(self.waiters)  # Each finds it for itself, and reports it.
            except Exception as error:
                log.warning('Cannot read the runs of "%s": %s', self._dag_id, error)
                continue
            for waiter in woken:
                if not waiter.done():
                    waiter.set_result(None)
                    self._progress_at = time.monotonic()

    def _look(self, waiters: dict[asyncio.Future[None], tuple[Window, object]]) -> list[asyncio.Future[None]]:
        is_fresh = time.monotonic() - self._read_at > _SLOWEST
        if is_fresh:
            self._upstream, self._read_at = self._read(), time.monotonic()
        upstream = self._upstream
        if upstream is None:
            return []
        succeeded = set(upstream.progress.succeeded(sorted({window for window, _ in waiters.values()})))
        return [
            waiter
            for waiter, (window, known) in waiters.items()
            if window in succeeded or (is_fresh and upstream.news_of(window) != known)
        ]


_pollers: dict[tuple[str, TumblingWindow | None], _Poller] = {}


async def wait_for_news(
    upstream: Upstream, own: TumblingWindow | None, window: Window, seconds: float
) -> None:
    """Return when a window has succeeded or something else has become of it, or after a time."""
    key = (upstream.progress.dag_id, own)
    if key not in _pollers or _pollers[key].task.done():
        _pollers[key] = _Poller(*key)
    waiters = _pollers[key].waiters
    waiter = asyncio.get_running_loop().create_future()
    waiters[waiter] = (window, upstream.news_of(window))
    try:
        await asyncio.wait([waiter], timeout=seconds)
    finally:
        del waiters[waiter]
