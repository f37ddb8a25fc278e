"""The triggers that hold a window until the windows it depends on have succeeded."""

import asyncio
import json
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from airflow.triggers.base import BaseTrigger, TaskFailedEvent, TaskSuccessEvent, TriggerEvent

from airflow_lakeflow_triggers.calendars import words
from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.calendars.zones import plain, utc_now
from airflow_lakeflow_triggers.errors import DefinitionError, LakeflowError
from airflow_lakeflow_triggers.internals.supervisor import AssetStore, count_deferred, count_runs
from airflow_lakeflow_triggers.specs.windows import TumblingWindow
from airflow_lakeflow_triggers.stored import windows_asset
from airflow_lakeflow_triggers.triggers.base import Serialised
from airflow_lakeflow_triggers.triggers.threads import Worker
from airflow_lakeflow_triggers.triggers.upstreams import Upstream, read_upstream, wait_for_news
from airflow_lakeflow_triggers.windows.slots import Slots, passing_now

# DAG files are parsed in any order, so an upstream may be unknown for a moment after a deployment.
_UNKNOWN_GRACE = timedelta(seconds=45)
_RECHECK = timedelta(minutes=5)

_slot_queues: dict[str, set[tuple[datetime, str]]] = defaultdict(set)
_claiming: dict[str, threading.Lock] = defaultdict(threading.Lock)


class _WindowWait(Serialised, BaseTrigger):
    async def _ask[T](self, question: Callable[[], T]) -> T:
        """Ask until there is an answer: a wait of days must outlast a restart of the database."""
        while True:
            try:
                return await Worker().call(question)
            except DefinitionError:
                raise
            except Exception as error:
                self.log.warning("Cannot read the state of runs: %s", error)
                await asyncio.sleep(5)

    async def _upstream(self, dag_id: str, own: TumblingWindow | None) -> Upstream:
        give_up_at, reported = utc_now() + _UNKNOWN_GRACE, None
        while True:
            try:
                if upstream := await self._ask(partial(read_upstream, dag_id, own)):
                    return upstream
                problem = f'"{dag_id}" has not run yet.'
                if not await self._ask(partial(count_runs, dag_id, None)):
                    give_up_at = utc_now() + _UNKNOWN_GRACE * 4
                else:
                    problem = f'"{dag_id}" has runs but no windows. Is its trigger a TumblingWindow?'
            except DefinitionError as error:
                problem = str(error)
            if utc_now() > give_up_at:
                raise DefinitionError(problem)
            if problem != reported:
                self.log.warning("Cannot tell which windows to wait for: %s", problem)
                reported = problem
            await asyncio.sleep(3)

    async def _wait(
        self,
        dag_id: str,
        needed: Window,
        own: TumblingWindow | None,
        since: datetime,
        patience: timedelta | None,
    ) -> bool:
        """
        Wait for one range of windows, and return whether there was anything to wait for.

        :param own: The DAG's windows, if it is the DAG that waits.
        """
        reported = None
        while True:
            upstream = await self._upstream(dag_id, own)
            blocker = await self._ask(partial(upstream.progress.blocker, needed))
            if blocker is None:
                return reported is not None
            reason = f"{blocker}, which {await self._ask(partial(upstream.explain, blocker.window))}"
            if reason != reported:
                self.log.info("Waiting for %s.", reason)
                reported = reason
            spec, wait = upstream.progress.spec, _RECHECK
            if patience:
                # A window that is not due yet is not late.
                wait = min(wait, max(since, spec.due_at(blocker.window)) + patience - utc_now())
                if wait <= timedelta(0):
                    raise LakeflowError(f"Gave up after {words.duration(patience)} on {reason}.")
            await wait_for_news(upstream, own, blocker.window, wait.total_seconds())
            # With many windows still to come there is no hurry, and each search costs a dozen requests.
            still_to_come = spec.grid.overlapping(Window(blocker.window.end, needed.end))
            await asyncio.sleep(min(len(still_to_come) / 20, 15))


class TumblingWindowTrigger(_WindowWait):
    """
    Fires once every window of a DAG that overlaps a range has succeeded.

    Its event holds ``None``, or the reason why that cannot happen.

    :param dag_id: The window DAG.
    :param start: The start of the range, in ISO 8601.
    :param end: Its end.
    """

    def __init__(self, dag_id: str, start: str, end: str) -> None:
        super().__init__()
        self.dag_id = dag_id
        self.start = start
        self.end = end

    async def run(self) -> AsyncIterator[TriggerEvent]:
        needed = Window(datetime.fromisoformat(self.start), datetime.fromisoformat(self.end))
        try:
            await self._wait(self.dag_id, needed, None, utc_now(), None)
        except LakeflowError as error:
            yield TriggerEvent(str(error))
        else:
            yield TriggerEvent(None)


class WindowGateTrigger(_WindowWait):
    """
    Passes or fails a window's gate without a worker.

    :param spec: The DAG's ``TumblingWindow``, as JSON.
    :param run_info: The run, as :func:`describe_run` gives it. A gate that starts in the triggerer finds its own.
    """

    def __init__(self, spec: str, run_info: str | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.run_info = run_info

    def render_template_fields(self, context: Any, jinja_env: Any = None) -> None:
        self.run_info = describe_run(context)

    async def run(self) -> AsyncIterator[TriggerEvent]:
        spec, run = TumblingWindow.model_validate_json(self.spec), json.loads(self.run_info or "{}")
        logical_date, run_after, started = (each and datetime.fromisoformat(each) for each in run["times"])
        window = spec.window_of_run(logical_date, run_after)
        try:
            await self._wait_for_all(run["dag_id"], spec, window, started)
        except LakeflowError as error:
            self.log.error("Window %s cannot run: %s", window, error)
            yield TaskFailedEvent(xcoms={"reason": str(error)})
            return
        await self._take_slot(spec, window, run["dag_id"], run["task_id"], run["run_id"])
        yield TaskSuccessEvent(xcoms=passing_now())

    async def _wait_for_all(self, dag_id: str, spec: TumblingWindow, window: Window, since: datetime) -> None:
        # Until a whole pass waits for nothing: one range may be cleared while another is waited for.
        while True:
            waited = [
                await self._wait(
                    other or dag_id, needed, None if other else spec, since, spec.dependency_timeout
                )
                for other, needed in spec.needs(window)
            ]
            if not any(waited[1:]):
                return

    async def _take_slot(
        self, spec: TumblingWindow, window: Window, dag_id: str, task_id: str, run_id: str
    ) -> None:
        slots = Slots(
            spec.max_concurrency,
            AssetStore(windows_asset(dag_id)),
            partial(count_runs, dag_id, ["running"]),
            partial(count_deferred, dag_id, task_id),
        )
        lock = _claiming[dag_id]

        def claim() -> bool:
            with lock:  # One at a time, so that a stall cannot let two gates of this triggerer take one slot.
                return slots.try_claim(run_id)

        queue, place, since = _slot_queues[dag_id], (window.start, run_id), utc_now()
        queue.add(place)
        try:
            reported = False
            # Only this triggerer's oldest window asks, so the cost does not grow with the queue.
            while min(queue) != place or not await self._ask(claim):
                if not reported:
                    self.log.info("Waiting for one of %d slots (max_concurrency).", spec.max_concurrency)
                    reported = True
                waited = (utc_now() - since).total_seconds()
                await asyncio.sleep(min(max(waited / 20, 0.3), 3) if min(queue) == place else 0.2)
        finally:
            queue.discard(place)


def describe_run(context: Any) -> str:
    """Return what a gate needs to know of its run, as JSON."""
    run, task = context["dag_run"], context["ti"]
    times = (run.logical_date, run.run_after, run.start_date or utc_now())
    return json.dumps(
        {
            "dag_id": task.dag_id,
            "task_id": task.task_id,
            "run_id": task.run_id,
            "times": [each and plain(each).isoformat() for each in times],
        }
    )
