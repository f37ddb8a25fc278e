"""Which window blocks another, worked out from run counts, which are all that a trigger can ask for."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import field_serializer

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.specs.windows import TumblingWindow
from airflow_lakeflow_triggers.stored import Stored

GRID_KEY = "grid"
PASSED_AT = "passed_at"
DATES_PER_REQUEST = 200

CountSucceeded = Callable[[Sequence[datetime]], int]
"""How many of these logical dates have a successful run."""


def passing_now() -> dict[str, Any]:
    """Return the XComs of a gate that passes."""
    return {PASSED_AT: datetime.now(UTC).isoformat()}


class Published(Stored):
    """A DAG's windows as the scheduler last saw them, or why it has none that can be waited for."""

    window: TumblingWindow | None = None
    problem: str | None = None

    @field_serializer("window")
    def _write(self, window: TumblingWindow | None) -> object:
        return window and window.to_json()


class Blocker(NamedTuple):
    """A window that has not succeeded, and is waited for."""

    dag_id: str
    window: Window

    def __str__(self) -> str:
        return f'window {self.window} of "{self.dag_id}"'


def first_unfinished(upstream: TumblingWindow, needed: Window, count: CountSucceeded) -> Window | None:
    """Return the oldest upstream window in a range that has not succeeded."""
    grid = upstream.grid
    indexes = grid.overlapping(needed)
    for offset in range(0, len(indexes), DATES_PER_REQUEST):
        windows = [grid.window(index) for index in indexes[offset : offset + DATES_PER_REQUEST]]
        missing = len(windows) - count([window.start for window in windows])
        while 0 < missing < len(windows):
            half = windows[: len(windows) // 2]
            missing_in_half = len(half) - count([window.start for window in half])
            windows, missing = (half, missing_in_half) if missing_in_half else (windows[len(half) :], missing)
        if missing:
            return windows[0]
    return None


def which_succeeded(dates: Sequence[datetime], count: CountSucceeded) -> list[datetime]:
    """Return those of the dates that have a successful run: one request when none has."""
    if len(dates) <= DATES_PER_REQUEST and (found := count(dates)) in (0, len(dates)):
        return list(dates) if found else []
    half = len(dates) // 2
    return which_succeeded(dates[:half], count) + which_succeeded(dates[half:], count)
