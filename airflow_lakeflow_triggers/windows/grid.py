"""Window k of a grid is [start + k * size, start + (k + 1) * size), in UTC."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from airflow_lakeflow_triggers.calendars.spans import Span, Window, shift

_TICK = timedelta(microseconds=1)


@dataclass(frozen=True)
class Grid:
    """
    Windows that tile time.

    :param end: Only windows that end by this exist.
    :param done_until: Windows that end by this were run elsewhere, and do not exist here.
    """

    start: datetime
    size: Span
    end: datetime | None = None
    done_until: datetime | None = None

    def window(self, index: int) -> Window:
        """Return a window by its number. Each is counted from the start, so a short month shifts none."""
        return Window(shift(self.start, self.size, index), shift(self.start, self.size, index + 1))

    def index_at(self, moment: datetime) -> int:
        """Return the number of the window that holds a moment, whether or not that window exists."""
        if isinstance(self.size, timedelta):
            return (moment - self.start) // self.size
        index = ((moment.year - self.start.year) * 12 + moment.month - self.start.month) // self.size.count
        return index - (moment < shift(self.start, self.size, index))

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
