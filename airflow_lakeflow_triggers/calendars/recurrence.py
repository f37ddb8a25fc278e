"""
One engine for ADF schedules and Oracle repeat intervals.

Time is cut into periods of the rule's frequency, and every ``interval``-th period from the start fires at
the times that pass its filters. The search jumps straight to the period that holds "now", so its cost
does not depend on how long ago the start was.

Days, weeks, months and years keep local clock time: a time that the clocks skip fires an hour late, and
one that they repeat fires the first time. Shorter frequencies keep elapsed time.
"""

from calendar import isleap, monthrange
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cached_property
from itertools import count
from typing import Literal

from airflow_lakeflow_triggers.calendars import words
from airflow_lakeflow_triggers.calendars.days import MONTHS, WEEKDAYS, ListedTimes, TimesOfDay
from airflow_lakeflow_triggers.calendars.zones import exists, wall_clock

Frequency = Literal["second", "minute", "hour", "day", "week", "month", "year"]

_DAY = timedelta(days=1)
_SECONDS = {"second": 1, "minute": 60, "hour": 3600}
_DAYS = {"day": 1, "week": 7}
_MONTHS = {"month": 1, "year": 12}

# A rule that has found nothing by then is taken never to fire. Weekdays and leap years repeat in 28 years.
_YEARS_SEARCHED = 40
_STEPS_SEARCHED = 100_000


@dataclass(frozen=True)
class Rule:
    """
    When something recurs. An empty filter passes everything, or takes its value from ``start``.

    :param start: The first possible time, in UTC. Periods are counted from the one that holds it.
    :param end: Nothing fires at or after this.
    :param weekdays: Pairs of a weekday (Monday is 0) and which one of the month or year it must be; 0 for any.
    :param month_days: Negative ones count from the end, as do ``year_days`` and ``positions``.
    :param dates: Triples of year, month and day; year 0 for any.
    :param positions: Which of each period's times to keep, counting from 1.
    :param times: For a day or longer, the times of day, in place of hours, minutes and seconds.
    """

    frequency: Frequency
    start: datetime
    zone: tzinfo = UTC
    interval: int = 1
    end: datetime | None = None
    months: Sequence[int] = ()
    weeks: Sequence[int] = ()
    year_days: Sequence[int] = ()
    month_days: Sequence[int] = ()
    weekdays: Sequence[tuple[int, int]] = ()
    dates: frozenset[tuple[int, int, int]] = frozenset()
    hours: Sequence[int] = ()
    minutes: Sequence[int] = ()
    seconds: Sequence[int] = ()
    positions: Sequence[int] = ()
    times: Sequence[time] = ()

    def next_after(self, moment: datetime) -> datetime | None:
        """Return the first time later than ``moment``."""
        moment = max(moment, self.start - timedelta(microseconds=1))
        search = self._by_elapsed_time if self.frequency in _SECONDS else self._by_clock
        try:
            found = search(moment)
        except OverflowError, ValueError:  # Past the year 9999.
            return None
        return None if found and self.end and found >= self.end else found

    @cached_property
    def _origin(self) -> datetime:
        return wall_clock(self.start, self.zone)

    @cached_property
    def _last_day(self) -> date:
        """A day after which nothing fires, so that a rule that has expired is not searched for decades."""
        last = date.max
        if self.dates and all(year for year, _, _ in self.dates):
            last = date(*max(self.dates))
        if self.end and self.end.date() < last:
            last = self.end.date() + _DAY  # The local date may be ahead.
        return last

    @cached_property
    def _times(self) -> TimesOfDay:
        origin = self._origin
        return TimesOfDay(
            sorted(set(self.hours)) or [origin.hour],
            sorted(set(self.minutes)) or [origin.minute],
            sorted(set(self.seconds)) or [origin.second],
        )

    def _by_clock(self, moment: datetime) -> datetime | None:
        # Just after the clocks go forward, a skipped time that reads earlier than now may still be due.
        day_before = timedelta(days=1)
        floor = min(wall_clock(moment, self.zone), wall_clock(moment - day_before, self.zone) + day_before)
        best: datetime | None = None
        for wall in self._walls_from(floor):
            at = wall.replace(tzinfo=self.zone).astimezone(UTC)
            if at > moment:
                best = min(best or at, at)
                if exists(wall, self.zone):
                    break
        return best

    def _walls_from(self, floor: datetime) -> Iterator[datetime]:
        times = ListedTimes(sorted(set(self.times))) if self.times else self._times
        for period in self._periods(floor.date()):
            days = [day for day in period if self._passes(day)]
            if self.positions:
                total = len(days) * times.total
                for index in sorted(
                    {n - 1 if n > 0 else total + n for n in self.positions if abs(n) <= total}
                ):
                    yield datetime.combine(days[index // times.total], times.nth(index % times.total))
                continue
            for day in days:
                if day >= floor.date():
                    for at in times.starting(floor.time() if day == floor.date() else time.min):
                        yield datetime.combine(day, at)

    def _periods(self, today: date) -> Iterator[Iterator[date]]:
        """Yield the days of each period that fires, from the last one to begin by ``today``."""
        origin = self._origin.date()
        if self.frequency in _DAYS:
            size, zero, now = _DAYS[self.frequency], origin.toordinal() - 1, today.toordinal() - 1
        else:
            size, zero, now = _MONTHS[self.frequency], _month_number(origin), _month_number(today)
        zero -= zero % size  # The first ordinal is a Monday.
        step = size * self.interval
        for searched, number in enumerate(count(zero + max(0, (now - zero) // step) * step, step)):
            if self.frequency in _DAYS:
                first, beyond = number + 1, number + 1 + size
            else:
                first, beyond = _first_ordinal(number), _first_ordinal(number + size)
            if searched * (beyond - first) > _YEARS_SEARCHED * 366 or first > self._last_day.toordinal():
                return
            yield map(date.fromordinal, range(first, beyond))

    def _passes(self, day: date) -> bool:
        if self.months and day.month not in self.months:
            return False
        if self.dates and self.dates.isdisjoint((year, day.month, day.day) for year in (0, day.year)):
            return False
        month_length, year_length = monthrange(day.year, day.month)[1], 365 + isleap(day.year)
        year_day = day.toordinal() - date(day.year, 1, 1).toordinal() + 1
        in_year = self.frequency == "year" and not self.months
        place, length = (year_day, year_length) if in_year else (day.day, month_length)
        nths = (0, (place + 6) // 7, (place - length - 1) // 7)
        return (
            (not self.weeks or day.isocalendar().week in self.weeks)
            and (not self.year_days or _counted_in(self.year_days, year_day, year_length))
            and (not self.month_days or _counted_in(self.month_days, day.day, month_length))
            and (not self.weekdays or any((day.weekday(), nth) in self.weekdays for nth in nths))
            and self._matches_start(day)
        )

    def _matches_start(self, day: date) -> bool:
        """Where no filter picks a day of the period, the start does."""
        if self.year_days or self.month_days or self.weekdays or self.dates:
            return True
        origin = self._origin
        if self.frequency == "week" or self.weeks:
            return day.weekday() == origin.weekday()
        if self.frequency == "year" and not self.months and day.month != origin.month:
            return False
        return self.frequency not in _MONTHS or day.day == origin.day

    def _by_elapsed_time(self, moment: datetime) -> datetime | None:
        size = _SECONDS[self.frequency]
        step = timedelta(seconds=size * self.interval)
        zero = self.start - timedelta(seconds=(self._origin.minute * 60 + self._origin.second) % size)
        minutes = self._times.minutes if self.frequency == "hour" else [0]
        seconds = self._times.seconds if self.frequency != "second" else [0]
        offsets = [timedelta(minutes=minute, seconds=second) for minute in minutes for second in seconds]
        period = zero + (moment - zero) // step * step
        for _ in range(_STEPS_SEARCHED):
            wall = wall_clock(period, self.zone)
            if wall.date() > self._last_day:
                break
            wait = self._wait(wall)
            if not wait and period + offsets[-1] > moment:
                return next(period + each for each in offsets if period + each > moment)
            period += max(1, -(-wait // step)) * step
        return None

    def _wait(self, wall: datetime) -> timedelta:
        """Return zero if a period that begins at this time passes the filters, or else how long none can."""
        into_hour = timedelta(minutes=wall.minute, seconds=wall.second)
        if not self._passes(wall.date()):
            days = next((ahead for ahead in range(1, 366) if self._passes(wall.date() + ahead * _DAY)), 366)
            # Two hours short, in case the clocks go forward meanwhile.
            return timedelta(hours=max(24 * days - 2 - wall.hour, 1)) - into_hour
        if self.hours and wall.hour not in self.hours:
            return timedelta(hours=1) - into_hour
        if self.minutes and self.frequency != "hour" and wall.minute not in self.minutes:
            return timedelta(seconds=60 - wall.second)
        return timedelta(
            seconds=bool(self.seconds and self.frequency == "second" and wall.second not in self.seconds)
        )

    def describe(self) -> str:
        """Say when it fires, as in "Every 2 weeks, on Monday, at 06:00"."""
        parts = [
            f"Every {self.frequency if self.interval == 1 else words.counted(self.interval, self.frequency)}"
        ]
        if self.months:
            parts.append(f"in {words.spans(set(self.months), lambda month: MONTHS[month - 1])}")
        if self.weeks:
            parts.append(f"in week {words.spans(set(self.weeks))}")
        for days, period in ((self.year_days, "year"), (self.month_days, "month")):
            if days:
                parts.append(f"on the {words.listing(map(words.ordinal, days))} day of the {period}")
        if self.weekdays:
            named = (
                f"the {words.ordinal(n)} {WEEKDAYS[day]}" if n else WEEKDAYS[day] for day, n in self.weekdays
            )
            parts.append(f"on {words.listing(named)}")
        if self.dates:
            parts.append(f"on {words.counted(len(self.dates), 'listed date')}")
        if self.frequency in _SECONDS:
            fields = ((self.hours, "in hour"), (self.minutes, "at minute"), (self.seconds, "at second"))
            parts += [f"{name} {words.spans(set(values))}" for values, name in fields if values]
        elif self.times:
            parts.append(f"at {words.listing(map(str, sorted(set(self.times))))}")
        else:
            parts.append(words.times_of_day(self._times))
        if self.positions:
            parts.append(f"only the {words.listing(map(words.ordinal, self.positions))} of those")
        return f"{', '.join(parts)}, from {self._origin:%a %Y-%m-%d %H:%M}"


def _counted_in(wanted: Sequence[int], place: int, length: int) -> bool:
    return place in wanted or place - length - 1 in wanted


def _month_number(day: date) -> int:
    return day.year * 12 + day.month - 1


def _first_ordinal(month_number: int) -> int:
    return date(month_number // 12, month_number % 12 + 1, 1).toordinal()
