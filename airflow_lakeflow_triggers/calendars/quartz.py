"""
Quartz cron expressions.

The oracle is Quartz 2.3.2: any expression accepted here fires when it fires there. Where Quartz silently
ignores part of an expression (``JAN/3``, ``1,15W``, ``12x``), the expression is refused instead.
"""

import re
from calendar import monthrange
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

from airflow_lakeflow_triggers.calendars import words
from airflow_lakeflow_triggers.calendars.days import MONTHS, WEEKDAYS, TimesOfDay
from airflow_lakeflow_triggers.calendars.quartz_days import (
    DayRule,
    MonthDays,
    OneMonthDay,
    OneWeekday,
    Weekdays,
)
from airflow_lakeflow_triggers.calendars.zones import exists, last_skipped, wall_clock
from airflow_lakeflow_triggers.errors import DefinitionError


class _Field(NamedTuple):
    name: str
    low: int
    high: int
    names: tuple[str, ...] = ()


_SECOND, _MINUTE, _HOUR = _Field("second", 0, 59), _Field("minute", 0, 59), _Field("hour", 0, 23)
_DAY, _MONTH, _YEAR = (
    _Field("day of the month", 1, 31),
    _Field("month", 1, 12, MONTHS),
    _Field("year", 1970, 2199),
)
_WEEKDAY = _Field("day of the week", 1, 7, (WEEKDAYS[6], *WEEKDAYS[:6]))

_NUMBERS = re.compile(
    r"(?:(?P<first>[0-9]{1,4})(?:-(?P<last>[0-9]{1,4}))?|\*|(?=/))(?:/(?P<step>[0-9]{1,4}))?"
)
_NAMES = re.compile(r"([A-Z]+)(?:-([A-Z]{3}))?")
_ONE_MONTH_DAY = re.compile(r"L(?:-(?P<back>[0-9]{1,2}))?(?P<weekday>W)?|(?P<day>[0-9]{1,2})W")
_ONE_WEEKDAY = re.compile(r"(?P<day>[0-9]|[A-Z]{3})(?:L|#(?P<nth>[0-9]))")


@dataclass(frozen=True)
class Quartz:
    """A parsed expression."""

    times: TimesOfDay
    days: DayRule
    months: tuple[int, ...]
    years: tuple[int, ...]

    def next_after(self, moment: datetime, zone: tzinfo) -> datetime | None:
        """
        Return the first fire time later than ``moment``.

        As in Quartz, a time that the clocks skip does not fire, and one that they repeat fires the second time.
        """
        after = wall_clock(moment, zone)
        while wall := next(self._walls_after(after), None):
            if exists(wall, zone):
                return wall.replace(tzinfo=zone, fold=1).astimezone(UTC)
            after = last_skipped(wall, zone)
        return None

    def first_skipped(self, moment: datetime, zone: tzinfo) -> datetime | None:
        """Return the first local time, in the year after ``moment``, that is lost to a clock change."""
        today = wall_clock(moment, zone).replace(hour=0, minute=0, second=0, microsecond=0)
        for day in (today + timedelta(days=days) for days in range(367)):
            before, after = day - timedelta(seconds=1), day + timedelta(days=1)
            if zone.utcoffset(before) != zone.utcoffset(after):
                for wall in self._walls_after(before):
                    if wall >= after:
                        break
                    if not exists(wall, zone):
                        return wall
        return None

    def describe(self) -> str:
        """Say when it fires, as in "At 06:00, on Monday to Friday"."""
        parts = [words.times_of_day(self.times), self.days.describe()]
        if len(self.months) < len(MONTHS):
            parts.append(f"in {words.spans(self.months, lambda month: MONTHS[month - 1])}")
        if len(self.years) <= _YEAR.high - _YEAR.low:
            parts.append(f"in {words.spans(self.years)}")
        text = ", ".join(parts)
        return text[0].upper() + text[1:]

    def _walls_after(self, wall: datetime) -> Iterator[datetime]:
        start = wall.replace(microsecond=0) + timedelta(seconds=1)
        for year in self.years:
            for month in self.months if year >= start.year else ():
                if (year, month) < (start.year, start.month):
                    continue
                for day in self.days.days(*monthrange(year, month)):
                    if (today := date(year, month, day)) >= start.date():
                        for at in self.times.starting(start.time() if today == start.date() else time.min):
                            yield datetime.combine(today, at)


@lru_cache(maxsize=1024)
def parse_quartz(expression: str) -> Quartz:
    """Parse ``second minute hour day-of-month month day-of-week [year]``."""
    fields = expression.upper().split()
    if len(fields) not in (6, 7):
        raise DefinitionError(
            f'"{expression}" has {words.counted(len(fields), "field")}, but Quartz needs 6 or 7. {_hint(fields)}'
        )
    second, minute, hour, day, month, weekday, year = [*fields, "*"][:7]
    try:
        return Quartz(
            TimesOfDay(_values(hour, _HOUR), _values(minute, _MINUTE), _values(second, _SECOND)),
            _day_rule(day, weekday),
            _values(month, _MONTH),
            _values(year, _YEAR),
        )
    except DefinitionError as error:
        raise DefinitionError(f'"{expression}": {error}') from None


def _hint(fields: list[str]) -> str:
    """Offer the Quartz form of a Unix cron expression, whose Sunday is 0 or 7."""
    if len(fields) == 5 and "*" in (fields[2], fields[4]):
        minute, hour, day, month, weekday = fields
        weekday = re.sub(r"(?<![/#0-9])[0-7]\b", lambda n: _WEEKDAY.names[int(n[0]) % 7][:3].upper(), weekday)
        quartz = " ".join(
            ["0", minute, hour, *((day, month, "?") if weekday == "*" else ("?", month, weekday))]
        )
        try:
            return f'For "{parse_quartz(quartz).describe()}", write "{quartz}".'
        except DefinitionError:
            pass
    return 'For 06:00 daily, write "0 0 6 * * ?".'


def _day_rule(day: str, weekday: str) -> DayRule:
    if (day == "?") == (weekday == "?"):
        raise DefinitionError('exactly one of the two day fields must be "?", as in "0 0 6 * * ?".')
    if match := _ONE_MONTH_DAY.fullmatch(day):
        if match["day"]:
            return OneMonthDay(_number(match["day"], _DAY), nearest_weekday=True)
        back = _number(match["back"] or "0", _Field("number of days before the last", 0, 30))
        return OneMonthDay(-1 - back, nearest_weekday=bool(match["weekday"]))
    if weekday == "?":
        return MonthDays(_values(day, _DAY))
    if match := _ONE_WEEKDAY.fullmatch(weekday):
        nth = _number(match["nth"], _Field('number after "#"', 1, 5)) if match["nth"] else -1
        return OneWeekday((_values(match["day"], _WEEKDAY)[0] - 2) % 7, nth)
    return Weekdays(tuple((value - 2) % 7 for value in _values("7" if weekday == "L" else weekday, _WEEKDAY)))


def _values(text: str, field: _Field) -> tuple[int, ...]:
    return tuple(sorted({value for term in text.split(",") for value in _term(term, field)}))


def _term(term: str, field: _Field) -> Iterator[int]:
    step = 1
    if match := _NUMBERS.fullmatch(term):
        first = _number(match["first"], field) if match["first"] else field.low
        open_ended = match["step"] or not match["first"]
        last = _number(match["last"], field) if match["last"] else field.high if open_ended else first
        step = _number(match["step"] or "1", _Field(f"step for the {field.name}", 1, field.high))
    elif field.names and (match := _NAMES.fullmatch(term)) and (not match[2] or len(match[1]) == 3):
        first, last = _named(match[1], field), _named(match[2] or match[1], field)
    else:
        raise DefinitionError(
            f'"{term}" is not valid as the {field.name}. Use "*", a value, a range "a-b", a list "a,b" or, '
            'with numbers, a step "a/n". "?", "L", "W" and "#" stand alone in a day field.'
        )
    if last < first and field is _YEAR:
        raise DefinitionError(f'the years "{term}" run backwards. Put the earlier first.')
    size = field.high - field.low + 1
    return (
        (value - field.low) % size + field.low
        for value in range(first, last + 1 + size * (last < first), step)
    )


def _number(text: str, field: _Field) -> int:
    if not field.low <= int(text) <= field.high:
        note = " (1 is Sunday)" if field is _WEEKDAY else ""
        raise DefinitionError(f"the {field.name} must be from {field.low} to {field.high}{note}, not {text}.")
    return int(text)


def _named(text: str, field: _Field) -> int:
    for value, name in enumerate(field.names, 1):
        if len(text) >= 3 and name.upper().startswith(text):
            return value
    known = ", ".join(name[:3].upper() for name in field.names)
    raise DefinitionError(f'"{text}" is not a {field.name}. Use one of {known}.')
