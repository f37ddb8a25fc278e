"""Calls that were given up, and may still be running: a thread cannot be stopped."""

from concurrent.futures import Future
from datetime import timedelta
from typing import Any

from airflow_lakeflow_triggers.errors import SourceError

# One more try is allowed beside a call that hangs, and no more: a dead mount must not gather threads.
_MOST_STUCK = 2


class StuckCalls:
    """Those of one caller."""

    def __init__(self) -> None:
        self._calls: list[Future[Any]] = []

    def add(self, call: Future[Any]) -> None:
        """Give a call up."""
        self._calls.append(call)

    def has_room(self) -> bool:
        """Return whether another call may begin."""
        self._calls = [call for call in self._calls if not call.done()]
        return len(self._calls) < _MOST_STUCK


def no_answer(time_limit: timedelta) -> SourceError:
    """Return the error for a call that was given up."""
    return SourceError(
        f"no answer within {time_limit.total_seconds():g} s. Check the store, or raise [lakeflow] poll_timeout."
    )
