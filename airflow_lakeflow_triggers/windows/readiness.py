"""
The one definition of when a window has succeeded, and so of when those that wait for it are ready.

A window's run decides while it has one, and the record decides once that is deleted. Runs are only counted,
since a trigger can ask no more than that. Gates, sensors, the scheduler and the commands all ask here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.specs.windows import TumblingWindow
from airflow_lakeflow_triggers.windows.record import Outcome, WindowRecord

DATES_PER_REQUEST = 200

CountRuns = Callable[[list[str], Sequence[datetime]], int]
"""How many of a DAG's runs are in one of these states, and have one of these logical dates."""

_UNFINISHED = ["queued", "running"]


class Blocker(NamedTuple):
    """A window that has not succeeded, and is waited for."""

    dag_id: str
    window: Window

    def __str__(self) -> str:
        return f'window {self.window} of "{self.dag_id}"'


@dataclass(frozen=True)
class Progress:
    """How far the windows of one DAG have come. Read the record first: it may then be behind, but never ahead."""

    dag_id: str
    spec: TumblingWindow
    record: WindowRecord
    count_runs: CountRuns

    def blocker(self, needed: Window) -> Blocker | None:
        """Return the oldest window in a range that has not succeeded."""
        indexes = self.spec.grid.overlapping(needed)
        for offset in range(0, len(indexes), DATES_PER_REQUEST):
            windows = list(map(self.spec.grid.window, indexes[offset : offset + DATES_PER_REQUEST]))
            missing = self._count_missing(windows)
            while 0 < missing < len(windows):
                earlier, later = _halves(windows)
                if missing_earlier := self._count_missing(earlier):
                    windows, missing = earlier, missing_earlier
                else:
                    windows = later
            if missing:
                return Blocker(self.dag_id, windows[0])
        return None

    def succeeded(self, windows: Sequence[Window]) -> list[Window]:
        """Return those of the windows that have succeeded. It takes one request when none has."""
        if len(windows) <= DATES_PER_REQUEST:
            missing = self._count_missing(windows)
            if missing in (0, len(windows)):
                return [] if missing else list(windows)
        earlier, later = _halves(list(windows))
        return self.succeeded(earlier) + self.succeeded(later)

    def explain(self, window: Window) -> str:
        """Say why a window has not succeeded, in words that follow "which"."""
        if self.count_runs(_UNFINISHED, [window.start]):
            return "has not finished"
        if self.count_runs(["failed"], [window.start]) or Outcome.FAILED in self.record.outcomes(window):
            return "failed. Clear or rerun it"
        if self.record.is_partly_done(window):
            return "has run only in part. Rerun it"
        return "has no run"

    def _count_missing(self, windows: Sequence[Window]) -> int:
        missing = 0
        recorded, unrecorded = [], []
        for window in windows:
            if self.record.has_succeeded(window):
                recorded.append(window.start)
            elif self.record.is_partly_done(window):
                missing += 1  # The run at its start is that of a shorter window.
            else:
                unrecorded.append(window.start)
        if recorded:
            missing += self.count_runs([*_UNFINISHED, "failed"], recorded)
        if unrecorded:
            missing += len(unrecorded) - self.count_runs(["success"], unrecorded)
        return missing


def _halves(windows: list[Window]) -> tuple[list[Window], list[Window]]:
    return windows[: len(windows) // 2], windows[len(windows) // 2 :]
