"""
What has become of a DAG's windows. It outlives their runs, which ``airflow db clean`` deletes.

It holds stretches of time, not numbers of windows, so it stays true when their size changes. Neighbours with
one outcome are joined, so years without a failure are one entry.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from datetime import datetime
from enum import StrEnum
from operator import attrgetter
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.stored import StateError
from airflow_lakeflow_triggers.windows.grid import Grid

RECORD_KEY = "record"

_START, _END = attrgetter("start"), attrgetter("end")


class Outcome(StrEnum):
    """How the latest run of a stretch of time stood when it was last seen."""

    SUCCESS = "success"
    FAILED = "failed"
    UNFINISHED = "unfinished"


class Stretch(NamedTuple):
    """One or more windows in a row, with one outcome."""

    start: datetime
    end: datetime
    outcome: Outcome


class WindowRecord(BaseModel):
    """
    The outcome of all the time that has had a run.

    :param stretches: In order, and apart.
    :param reached: The end of the latest window that the scheduler has created. A backfill does not move it.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    version: Literal[1] = 1
    stretches: tuple[Stretch, ...] = ()
    reached: datetime | None = None

    @classmethod
    def read(cls, stored: object) -> Self:
        """Open a stored record. Where there is none, it is empty."""
        try:
            return cls.model_validate(stored or {})
        except ValidationError:
            raise StateError(
                f'the state "{RECORD_KEY}" of its windows is damaged, or from a newer release. Upgrade, or delete '
                "that key to rebuild it from the runs that remain."
            ) from None

    def with_outcomes(self, news: Iterable[Stretch]) -> Self:
        """Return the record with these outcomes in place of what it held for their time."""
        stretches = list(self.stretches)
        for new in news:
            _overwrite(stretches, new)
        return self.model_copy(update={"stretches": tuple(stretches)})

    def outcomes(self, span: Window) -> set[Outcome | None]:
        """Return every outcome in a span, with ``None`` for time that has had no run."""
        found: set[Outcome | None] = set()
        known_until = span.start
        for stretch in self._touching(span):
            found.add(stretch.outcome)
            if stretch.start > known_until:
                found.add(None)
            known_until = stretch.end
        return found if known_until >= span.end else found | {None}

    def has_succeeded(self, window: Window) -> bool:
        """Return whether all of a window's time has succeeded."""
        return self.outcomes(window) == {Outcome.SUCCESS}

    def has_finished(self, window: Window) -> bool:
        """Return whether all of a window's time has succeeded or failed."""
        return self.outcomes(window) <= {Outcome.SUCCESS, Outcome.FAILED}

    def is_partly_done(self, window: Window) -> bool:
        """Return whether only part of a window has succeeded, as it ran when windows had another size."""
        outcomes = self.outcomes(window)
        return Outcome.SUCCESS in outcomes and len(outcomes) > 1

    def without_success(self, span: Window) -> Iterator[Window]:
        """Yield the parts of a span that have not succeeded."""
        start = span.start
        for stretch in self._touching(span):
            if stretch.outcome is Outcome.SUCCESS:
                if start < stretch.start:
                    yield Window(start, stretch.start)
                start = stretch.end
        if start < span.end:
            yield Window(start, span.end)

    def unfinished(self, grid: Grid) -> Iterator[Window]:
        """Yield the windows that the scheduler has passed, and whose runs were never seen to end."""
        for start, end, outcome in self.stretches:
            if outcome is Outcome.UNFINISHED and self.reached and start < self.reached:
                windows = map(grid.window, grid.overlapping(Window(start, min(end, self.reached))))
                yield from (window for window in windows if start <= window.start and window.end <= end)

    def ahead(self, grid: Grid, first: int) -> Iterator[Window]:
        """Yield the windows that the scheduler has not passed and that have not finished, from a number on."""
        index = max(first, grid.first, grid.index_at(self.reached) if self.reached else 0)
        while grid.exists(index):
            window = grid.window(index)
            if self.has_finished(window):
                index = max(index + 1, grid.index_at(self._touching(window)[-1].end))
            else:
                yield window
                index += 1

    def split_window(self, grid: Grid) -> Window | None:
        """Return the window in whose middle earlier runs ended: it can be neither run nor skipped unasked."""
        if self.reached is None or not grid.exists(index := grid.index_at(self.reached)):
            return None
        window = grid.window(index)
        has_begun = window.start < self.reached and self.outcomes(Window(window.start, self.reached)) != {
            None
        }
        return window if has_begun and None in self.outcomes(Window(self.reached, window.end)) else None

    def _touching(self, span: Window) -> tuple[Stretch, ...]:
        first = bisect_right(self.stretches, span.start, key=_END)
        return self.stretches[first : bisect_left(self.stretches, span.end, key=_START)]


def _overwrite(stretches: list[Stretch], new: Stretch) -> None:
    # These overlap the new stretch, or lie right beside it.
    first, stop = bisect_left(stretches, new.start, key=_END), bisect_right(stretches, new.end, key=_START)
    before, after = [], []
    if first < stop:
        left, right = stretches[first], stretches[stop - 1]
        if left.outcome is new.outcome:
            new = new._replace(start=min(left.start, new.start))
        elif left.start < new.start:
            before = [left._replace(end=new.start)]
        if right.outcome is new.outcome:
            new = new._replace(end=max(right.end, new.end))
        elif right.end > new.end:
            after = [right._replace(start=new.end)]
    stretches[first:stop] = [*before, new, *after]
