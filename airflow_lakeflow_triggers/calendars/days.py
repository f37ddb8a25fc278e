"""Names, and times of day, shared by every kind of calendar."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import time
from typing import NamedTuple

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip


class TimesOfDay(NamedTuple):
    """Every combination of some hours, minutes and seconds, each sorted."""

    hours: Sequence[int]
    minutes: Sequence[int]
    seconds: Sequence[int]

    @property
    def total(self) -> int:
        """How many times there are."""
        return len(self.hours) * len(self.minutes) * len(self.seconds)

    def nth(self, index: int) -> time:
        """Return one of the times, counting from zero."""
        rest, second = divmod(index, len(self.seconds))
        hour, minute = divmod(rest, len(self.minutes))
        return time(self.hours[hour], self.minutes[minute], self.seconds[second])

    def starting(self, earliest: time) -> Iterator[time]:
        """Yield the times from ``earliest`` on."""
        return map(self.nth, range(bisect_left(range(self.total), earliest, key=self.nth), self.total))


class ListedTimes(NamedTuple):
    """Times of day that are named one by one, sorted. It answers as :class:`TimesOfDay` does."""

    times: Sequence[time]

    @property
    def total(self) -> int:
        return len(self.times)

    def nth(self, index: int) -> time:
        return self.times[index]

    def starting(self, earliest: time) -> Iterator[time]:
        return iter(self.times[bisect_left(self.times, earliest) :])
