"""Lengths of time, as people write them."""

import re
from datetime import timedelta
from typing import Annotated, Any

from dateutil.relativedelta import relativedelta
from pydantic import AfterValidator, BeforeValidator, PlainSerializer, PlainValidator, TypeAdapter

from airflow_lakeflow_triggers.calendars.spans import Months, Span

LONGEST = timedelta(days=36_600)

_NUMBER_AND_UNIT = re.compile(r"([+-]?\d{1,10}(?:\.\d+)?) ?([a-z]*)", re.ASCII)
_ISO_MONTHS = re.compile(r"(-?)P(?=\d)(?:(\d{1,3})Y)?(?:(\d{1,4})M)?", re.ASCII)
_DOTNET = re.compile(r"(-?)(?:(\d{1,5})\.)?(\d\d?):([0-5]\d):([0-5]\d)", re.ASCII)
_SECONDS = {
    **dict.fromkeys(("", "s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86_400),
    **dict.fromkeys(("w", "week"), 604_800),
}
_MONTHS = {"month": 1, "year": 12}
_TIMEDELTA = TypeAdapter(timedelta)


def parse_span(value: Any) -> Span:
    """Read seconds, a ``timedelta``, a ``relativedelta``, "15 minutes", "1 month", "1.06:00:00" or "PT1H"."""
    try:
        span = _parse(value)
    except ValueError, OverflowError:
        raise ValueError(
            f'{value!r} is not a length of time. Give seconds, or text like "15 minutes" or "1 month".'
        ) from None
    if abs(timedelta(days=30 * span.count) if isinstance(span, Months) else span) > LONGEST:
        raise ValueError(f"{value!r} is more than 100 years. A bare number is in seconds.")
    return span


def _parse(value: Any) -> Span:
    if isinstance(value, Months):
        return value
    if isinstance(value, relativedelta | timedelta):
        # A pendulum duration is a timedelta that may also hold months.
        months = 12 * getattr(value, "years", 0) + getattr(value, "months", 0)
        if isinstance(value, relativedelta):
            rest = timedelta(value.days, value.seconds, value.microseconds, 0, value.minutes, value.hours)
        else:
            rest = timedelta(seconds=value.total_seconds()) - timedelta(
                days=365 * getattr(value, "years", 0) + 30 * getattr(value, "months", 0)
            )
        if months and rest:
            raise ValueError
        return Months(months) if months else rest
    text = str(value).strip()
    if match := _NUMBER_AND_UNIT.fullmatch(text.lower()):
        unit = match[2].removesuffix("s") if len(match[2]) > 3 else match[2]
        if unit in _MONTHS:
            return Months(int(match[1]) * _MONTHS[unit])
        if unit in _SECONDS:
            return timedelta(seconds=float(match[1]) * _SECONDS[unit])
    if match := _ISO_MONTHS.fullmatch(text):
        return Months((-1 if match[1] else 1) * (12 * int(match[2] or 0) + int(match[3] or 0)))
    if match := _DOTNET.fullmatch(text):
        days, hours, minutes, seconds = map(int, match.groups("0")[1:])
        return (-1 if match[1] else 1) * timedelta(days, hours=hours, minutes=minutes, seconds=seconds)
    if not re.fullmatch(r"-?P[\d.WD]*(T.*)?", text):
        raise ValueError
    return _TIMEDELTA.validate_python(text)


def _write(span: Span) -> str | float:
    return f"{span.count} months" if isinstance(span, Months) else span.total_seconds()


def _fixed(value: Any) -> timedelta:
    span = parse_span(value)
    if isinstance(span, Months) or span < timedelta(0):
        raise ValueError(f'{value!r} is negative, or in months. Give seconds, or text like "15 minutes".')
    return span


def _positive(span: Span) -> Span:
    if (span.count if isinstance(span, Months) else span.total_seconds()) <= 0:
        raise ValueError("it must be more than zero.")
    return span


DurationLike = timedelta | float | str
"""What may be given as a fixed length of time."""

SpanLike = DurationLike | relativedelta | Months
"""What may be given as a length of time that can be in months."""

Offset = Annotated[Span, PlainValidator(parse_span), PlainSerializer(_write, when_used="json")]
"""A length of time of either sign, fixed or in months."""

Size = Annotated[Offset, AfterValidator(_positive)]
"""A length of time above zero, fixed or in months."""

Duration = Annotated[timedelta, BeforeValidator(_fixed), PlainSerializer(_write, when_used="json")]
"""A fixed length of time: seconds, a ``timedelta``, or text like "15 minutes"."""

Interval = Annotated[Duration, AfterValidator(_positive)]
"""A :data:`Duration` above zero."""
