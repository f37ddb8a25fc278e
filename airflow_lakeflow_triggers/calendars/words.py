"""Calendars in plain words."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby

from airflow_lakeflow_triggers.calendars.days import TimesOfDay

_UNITS = (("week", 604_800), ("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


def listing(items: Iterable[str]) -> str:
    """Join items as in "a, b and c"."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def shorten(text: str, most: int) -> str:
    """Cut the middle out of a long text. A path says most at its end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"


def spans(values: Iterable[int], name: Callable[[int], str] = str) -> str:
    """List numbers, with each run of three or more as "a to b"."""
    items = []
    for _, run in groupby(enumerate(sorted(values)), key=lambda pair: pair[1] - pair[0]):
        names = [name(value) for _, value in run]
        items += [f"{names[0]} to {names[-1]}"] if len(names) > 2 else names
    return listing(items)


def ordinal(number: int) -> str:
    """Write 2 as "2nd", -1 as "last" and -2 as "2nd last"."""
    if number < 0:
        return "last" if number == -1 else f"{ordinal(-number)} last"
    return f"{number}{'th' if number % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def counted(number: float, unit: str) -> str:
    """Write "1 day" or "2 days"."""
    return f"{number:,.10g} {unit}{'' if abs(number) == 1 else 's'}"


def duration(length: timedelta) -> str:
    """Write a length of time in the largest unit that divides it."""
    seconds = length.total_seconds()
    unit, size = next((each for each in _UNITS if seconds and seconds % each[1] == 0), _UNITS[-1])
    return counted(seconds / size, unit)


def ago(moment: str | None) -> str:
    """Write an ISO 8601 time as "3 minutes ago", and no time as "never"."""
    if moment is None:
        return "never"
    seconds = max(0, (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds())
    unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), _UNITS[-1])
    return f"{counted(seconds // size, unit)} ago"


def times_of_day(times: TimesOfDay) -> str:
    """Write "at 06:00 and 18:00", or "every 5 minutes, in hours 9 to 17"."""
    if times.total <= 4:
        precision = "minutes" if list(times.seconds) == [0] else "seconds"
        return "at " + listing(times.nth(index).isoformat(precision) for index in range(times.total))
    parts = [] if list(times.seconds) == [0] else [_field(times.seconds, "second", 60, "at")]
    for values, unit, size in ((times.minutes, "minute", 60), (times.hours, "hour", 24)):
        if len(values) < size or not (parts and parts[-1].startswith("every")):
            parts.append(_field(values, unit, size, "in" if parts else "at"))
    return ", ".join(parts)


def _field(values: Sequence[int], unit: str, size: int, preposition: str) -> str:
    step = size // len(values)
    if len(values) > 1 and list(values) == list(range(0, size, step)) and size % step == 0:
        return f"every {unit}" if step == 1 else f"every {step} {unit}s"
    return f"{preposition} {unit}{'s' if len(values) > 1 else ''} {spans(values)}"
