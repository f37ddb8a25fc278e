"""Azure Data Factory's ``recurrence`` object, read as a :class:`Rule`."""

from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from typing import Any

from dateutil.parser import isoparse

from airflow_lakeflow_triggers.calendars.days import WEEKDAYS
from airflow_lakeflow_triggers.calendars.recurrence import Frequency, Rule
from airflow_lakeflow_triggers.calendars.zones import FIRST_YEAR, LAST_MOMENT, find_zone
from airflow_lakeflow_triggers.errors import DefinitionError, FieldError

_FREQUENCIES: tuple[Frequency, ...] = ("minute", "hour", "day", "week", "month", "year")


def parse_adf(recurrence: Mapping[str, Any]) -> Rule:
    """Read ``frequency``, ``interval``, ``startTime``, ``endTime``, ``timeZone`` and ``schedule``."""
    fields = _fields(recurrence, "frequency", "interval", "startTime", "endTime", "timeZone", "schedule")
    frequency = next((each for each in _FREQUENCIES if each == str(fields.get("frequency")).lower()), None)
    if frequency is None:
        raise FieldError(
            f'frequency is "{fields.get("frequency")}". Use Minute, Hour, Day, Week, Month or Year.',
            "frequency",
        )
    if "startTime" not in fields:
        raise DefinitionError('startTime is missing. Add one, like "2027-01-31T06:00:00Z".')
    try:
        zone = find_zone(str(fields.get("timeZone", "UTC")))
    except DefinitionError as error:
        raise FieldError(str(error), "timeZone") from None
    schedule = _fields(
        fields.get("schedule", {}), "hours", "minutes", "weekDays", "monthDays", "monthlyOccurrences"
    )
    for name, needs in (("weekDays", "week"), ("monthDays", "month"), ("monthlyOccurrences", "month")):
        if name in schedule and frequency != needs:
            raise FieldError(
                f"{name} needs the frequency {needs.title()}. Change it, or remove {name}.", "schedule", name
            )

    hours, minutes = _numbers(schedule, "hours", 0, 23), _numbers(schedule, "minutes", 0, 59)
    weekdays = [(_weekday(day), 0) for day in _listed(schedule.get("weekDays"))]
    for entry in _listed(schedule.get("monthlyOccurrences")):
        occurrence = _fields(entry, "day", "occurrence")
        weekdays += [
            (_weekday(occurrence.get("day")), n) for n in _numbers(occurrence, "occurrence", -5, 5) or [0]
        ]
    return Rule(
        frequency,
        start=parse_time(fields["startTime"], zone, "startTime"),
        zone=zone,
        interval=(_numbers(fields, "interval", 1, 1_000_000) or [1])[0],
        end=parse_time(fields["endTime"], zone, "endTime") if "endTime" in fields else None,
        month_days=_numbers(schedule, "monthDays", -31, 31),
        weekdays=weekdays,
        hours=hours or (range(24) if minutes and frequency not in ("minute", "hour") else ()),
        minutes=minutes,
        seconds=[0] if hours or minutes else (),
    )


def parse_time(value: object, zone: tzinfo, name: str) -> datetime:
    """Read an ISO 8601 time to the second. One without an offset is local to ``zone``."""
    try:
        if (moment := isoparse(str(value).strip())).year < FIRST_YEAR:
            raise ValueError
        return min(moment.replace(tzinfo=moment.tzinfo or zone, microsecond=0), LAST_MOMENT).astimezone(UTC)
    except ValueError, OverflowError:
        raise FieldError(
            f'{name} "{value}" is not a time. Write it like "2027-01-31T06:00:00Z".', name
        ) from None


def _fields(value: object, *names: str) -> dict[str, Any]:
    """Return the fields that are set, by their proper names: ADF does not mind letter case."""
    if not isinstance(value, Mapping):
        raise DefinitionError(f"expected an object with {', '.join(names)}, not {value!r}.")
    proper = {name.lower(): name for name in names}
    if unknown := [key for key in value if str(key).lower() not in proper]:
        raise FieldError(f'"{unknown[0]}" is not a field here. Use {", ".join(names)}.', unknown[0])
    return {proper[key.lower()]: each for key, each in value.items() if each not in (None, [], "")}


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _numbers(fields: Mapping[str, Any], name: str, low: int, high: int) -> list[int]:
    numbers = []
    for value in _listed(fields.get(name)):
        number = int(value) if str(value).removeprefix("-").isdecimal() else None
        if number is None or not low <= number <= high or (low < 0 and number == 0):
            but = ", but not 0" if low < 0 else ""
            keys = [name] if name == "interval" else ["schedule", name]
            raise FieldError(f"{name} holds {value!r}. Use whole numbers from {low} to {high:,}{but}.", *keys)
        numbers.append(number)
    return numbers


def _weekday(name: object) -> int:
    if str(name).title() not in WEEKDAYS:
        raise DefinitionError(f'"{name}" is not a day of the week. Write it in full, like "Monday".')
    return WEEKDAYS.index(str(name).title())
