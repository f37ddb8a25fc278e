"""Window k of a grid is [start + k * size, start + (k + 1) * size), in elapsed time or on a zone's clock."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property

from airflow_lakeflow_triggers.calendars.spans import Months, Span, Window, shift
from airflow_lakeflow_triggers.calendars.zones import wall_clock

_TICK = timedelta(microseconds=1)
# As good as never, and still a window short of the end of the calendar.
_FAR_FUTURE = datetime(9800, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Grid:
    """
    Windows that tile time. Every moment given or returned is in UTC, except by the two ``clock`` methods.

    :param end: Only windows that end by this exist.
    :param done_until: Windows that end by this were run elsewhere, and do not exist here.
    :param zone: Whose clock windows of a day or more follow. Shorter ones keep elapsed time.
    """

    start: datetime
    size: Span
    end: datetime | None = None
    done_until: datetime | None = None
    zone: tzinfo = UTC

    @cached_property
    def follows_clock(self) -> bool:
        """Whether a window is longer or shorter when clocks change."""
        return self.zone is not UTC and (isinstance(self.size, Months) or self.size >= timedelta(days=1))

    def window(self, index: int) -> Window:
        """Return a window by its number. Each is counted from the start, so a short month shifts none."""
        return self.from_clock(self.on_clock(index))

    def on_clock(self, index: int) -> Window:
        """Return a window as the grid's clock reads it. To move such a reading by a day keeps its time of day."""
        start = self._reading(self.start)
        return Window(shift(start, self.size, index), shift(start, self.size, index + 1))

    def from_clock(self, readings: Window) -> Window:
        """Return the time between two readings. A skipped one is an hour late, and a repeated one the first."""
        return Window(self._moment(readings.start), self._moment(readings.end))

    def index_at(self, moment: datetime) -> int:
        """Return the number of the window that holds a moment, whether or not that window exists."""
        if not self.follows_clock:
            return _count_sizes(self.start, self.size, moment)
        moment = min(moment, _FAR_FUTURE)
        index = _count_sizes(self._reading(self.start), self.size, self._reading(moment))
        # Around a change of the clocks, the later of two moments can have the earlier reading.
        start, end = self.window(index)
        return index - 1 if moment < start else index + 1 if moment >= end else index

    def window_at(self, moment: datetime) -> Window:
        """Return the window that holds a moment, whether or not it exists."""
        return self.window(self.index_at(moment))

    def index_from(self, moment: datetime) -> int:
        """Return the number of the first window that starts at or after a moment."""
        return self.index_at(moment - _TICK) + 1

    @property
    def first(self) -> int:
        """The number of the first window that exists."""
        return max(0, self.index_at(self.done_until)) if self.done_until else 0

    def exists(self, index: int) -> bool:
        """Return whether a window is one of the grid's."""
        return bool(self._existing(index, index + 1))

    def overlapping(self, span: Window) -> range:
        """Return the numbers of the windows that share any time with ``span``."""
        return self._existing(self.index_at(span.start), self.index_from(span.end))

    def closed_by(self, moment: datetime) -> range:
        """Return the numbers of the windows that have ended by a moment."""
        return self._existing(0, self.index_at(moment))

    def _existing(self, first: int, stop: int) -> range:
        return range(max(first, self.first), min(stop, self.index_at(self.end)) if self.end else stop)

    def _reading(self, moment: datetime) -> datetime:
        return wall_clock(moment, self.zone) if self.follows_clock else moment

    def _moment(self, reading: datetime) -> datetime:
        if not self.follows_clock:
            return reading
        if reading == self._reading(self.start):
            return self.start  # It may be the second time that clocks show this.
        return reading.replace(tzinfo=self.zone).astimezone(UTC)


def _count_sizes(start: datetime, size: Span, moment: datetime) -> int:
    if isinstance(size, timedelta):
        return (moment - start) // size
    count = ((moment.year - start.year) * 12 + moment.month - start.month) // size.count
    return count - 1 if moment < shift(start, size, count) else count
