"""
Blocking work, kept off the triggerer's event loop and out of its default pool, which every trigger shares.

No call ever waits for a thread: in a pool of any fixed size, enough calls that hang would stop all the rest.
"""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from airflow.sdk.configuration import conf

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.watching.stuck import StuckCalls, no_answer

_IDLE_SECONDS = 120

_Job = tuple[Future[Any], Callable[[], Any]]
_idle: list[SimpleQueue[_Job]] = []
_lock = threading.Lock()


def time_limit() -> timedelta:
    """Return after how long a call is given up."""
    return timedelta(seconds=conf.getfloat("lakeflow", "poll_timeout", fallback=900))


def launch[T](function: Callable[[], T]) -> Future[T]:
    """Start a call at once, on an idle thread or a new one."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    with _lock:
        inbox = _idle.pop() if _idle else None
    if inbox is None:
        inbox = SimpleQueue()
        # A daemon, or one that hangs would keep the triggerer from exiting.
        threading.Thread(target=_serve, args=(inbox,), name="lakeflow", daemon=True).start()
    # The context carries the task that a trigger's log lines and requests belong to.
    inbox.put((future, partial(contextvars.copy_context().run, function)))
    return future


def _serve(inbox: SimpleQueue[_Job]) -> None:
    while True:
        try:
            _run(*inbox.get(timeout=_IDLE_SECONDS))
        except Empty:
            with _lock:
                if inbox in _idle:
                    _idle.remove(inbox)
                    return
        else:
            with _lock:
                _idle.append(inbox)


def _run[T](future: Future[T], function: Callable[[], T]) -> None:
    try:
        future.set_result(function())
    except Exception as error:
        future.set_exception(error)
    except BaseException as error:  # As a user's function that exits, or a panic in a native library.
        future.set_exception(SourceError(f"{type(error).__name__}: {error}"))


class Worker:
    """Runs one trigger's blocking calls, each with a time-out."""

    def __init__(self) -> None:
        self._time_limit = time_limit()
        self._stuck = StuckCalls()

    async def call[T](self, function: Callable[[], T]) -> T:
        """Return the function's result. After a time-out the call may still be running."""
        if self._stuck.has_room():
            future, sleeper = launch(function), Sleeper()
            future.add_done_callback(sleeper.wake)
            await sleeper.sleep(self._time_limit.total_seconds())
            if future.done():
                return future.result()
            self._stuck.add(future)
        raise no_answer(self._time_limit)


class Sleeper:
    """Lets a trigger sleep until a time, unless any thread wakes it first."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()

    def wake(self, *_: object) -> None:
        """End the sleep that is going on, or else the next."""
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._woken.set)

    async def sleep(self, seconds: float) -> None:
        """Sleep."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._woken.wait()
        self._woken.clear()
