"""ADF's date, text and logic functions. Times travel as text: UTC with a ``Z``, or local without one."""

import json
import math
import operator
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from typing import Any

from dateutil.parser import isoparse, parse
from dateutil.relativedelta import relativedelta

from airflow_lakeflow_triggers.calendars.zones import find_zone, wall_clock
from airflow_lakeflow_triggers.jobs.adf.dotnet import format_time
from airflow_lakeflow_triggers.jobs.adf.expressions import Functions

_UNITS = ("second", "minute", "hour", "day", "week", "month", "year")
_LONGEST_TEXT = 1_000_000
_AMERICAN_DATE = re.compile(r"(?:0?[1-9]|1[0-2])/\d{1,2}/\d{4}(?: [\d:.]+(?: ?[AP]M|Z)?)?$")


def bounded(length: int) -> None:
    """Refuse to build a text that is longer than any parameter can be."""
    if length > _LONGEST_TEXT:
        raise ValueError(f"the result would be longer than {_LONGEST_TEXT:,} characters, the limit.")


def _time(text: str) -> datetime:
    """Read ISO 8601, or a date that begins with its month, as en-US writes one."""
    try:
        moment = parse(text, dayfirst=False) if _AMERICAN_DATE.match(text) else isoparse(text)
    except ValueError:
        raise ValueError('that is not a time like "2027-01-31T06:00:00Z" or "01/31/2027 06:00:00".') from None
    return moment.astimezone(UTC) if moment.tzinfo else moment


def _format_date_time(time: str, pattern: str = "o", locale: str = "en-US") -> str:
    if locale.lower() != "en-us":
        raise ValueError("only the locale en-US is supported.")
    return format_time(_time(time), pattern)


def _ticks(time: str) -> int:
    """Count the tenths of a microsecond since the year 1 began."""
    return (_time(time).replace(tzinfo=UTC) - datetime(1, 1, 1, tzinfo=UTC)) // timedelta.resolution * 10


def _add(time: str, interval: int, unit: str, pattern: str = "o") -> str:
    if unit.lower() not in _UNITS:
        raise ValueError(f"the unit must be one of {', '.join(_UNITS)}.")
    amount: dict[str, Any] = {f"{unit.lower()}s": interval}
    return format_time(_time(time) + relativedelta(**amount), pattern)


def _adder(unit: str) -> Callable[..., str]:
    return lambda time, interval, pattern="o": _add(time, interval, unit, pattern)


def _start_of(**fields: Any) -> Callable[..., str]:
    return lambda time, pattern="o": format_time(
        _time(time).replace(minute=0, second=0, microsecond=0, **fields), pattern
    )


def _convert(time: str, source: str, destination: str, pattern: str = "o") -> str:
    moment, zone = _time(time), find_zone(destination)
    moment = moment.replace(tzinfo=moment.tzinfo or find_zone(source))
    return format_time(moment.astimezone(UTC) if zone is UTC else wall_clock(moment, zone), pattern)


def _string(value: Any) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return "" if value is None else str(value)


def _substring(text: str, start: int, length: int | None = None) -> str:
    end = len(text) if length is None else start + length
    if not 0 <= start <= end <= len(text):
        raise ValueError("the start and length must lie within the text.")
    return text[start:end]


def _replace(text: str, old: str, new: str) -> str:
    if not old:
        raise ValueError("the old text is empty.")
    bounded(len(text) + text.count(old) * len(new))
    return text.replace(old, new)


def _join(items: Iterable[Any], delimiter: str) -> str:
    texts, length = [], 0
    for text in map(_string, items):
        length += len(text) + len(delimiter)
        bounded(length)
        texts.append(text)
    return delimiter.join(texts)


def _on_numbers(calculate: Callable[[Any, Any], float]) -> Callable[[Any, Any], float]:
    def checked(left: Any, right: Any) -> float:
        if not all(isinstance(each, int | float) and abs(each) < 2**63 for each in (left, right)):
            raise ValueError("it takes two numbers.")
        return calculate(left, right)

    return checked


def _divide(left: float, right: float) -> float:
    """Divide as .NET does: whole numbers give a whole number, rounded towards zero."""
    if isinstance(left, int) and isinstance(right, int):
        return math.trunc(Fraction(left, right))
    return left / right


def _remainder(left: float, right: float) -> float:
    """Return the remainder as .NET does, with the sign of the dividend."""
    return left - right * math.trunc(_divide(left, right))


def _number(kind: Callable[[Any], float]) -> Callable[[Any], float]:
    def convert(value: Any) -> float:
        try:
            return kind(value)
        except ValueError:
            raise ValueError("that is not a number.") from None  # Python's message would quote it.

    return convert


def _bool(value: Any) -> bool:
    if not isinstance(value, str):
        return bool(value)
    if value.strip().lower() not in ("true", "false"):
        raise ValueError('that is neither "true" nor "false".')
    return value.strip().lower() == "true"


def _extreme(choose: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda first, *rest: choose([first, *rest] if rest else first)


FUNCTIONS: Functions = {
    "formatdatetime": _format_date_time,
    "ticks": _ticks,
    **{f"add{unit}s": _adder(unit) for unit in _UNITS[:4]},
    "addtotime": _add,
    "subtractfromtime": lambda time, interval, unit, pattern="o": _add(time, -interval, unit, pattern),
    "startofhour": _start_of(),
    "startofday": _start_of(hour=0),
    "startofmonth": _start_of(hour=0, day=1),
    "converttimezone": _convert,
    "convertfromutc": lambda time, zone, pattern="o": _convert(time, "UTC", zone, pattern),
    "converttoutc": lambda time, zone, pattern="o": _convert(time, zone, "UTC", pattern),
    "dayofmonth": lambda time: _time(time).day,
    "dayofweek": lambda time: _time(time).isoweekday() % 7,
    "dayofyear": lambda time: _time(time).timetuple().tm_yday,
    "concat": lambda first, *rest: _join((first, *rest), ""),
    "substring": _substring,
    "replace": _replace,
    "split": lambda text, delimiter: text.split(delimiter),
    "join": _join,
    "tolower": lambda text: text.lower(),
    "toupper": lambda text: text.upper(),
    "trim": lambda text: text.strip(),
    "startswith": lambda text, start: text.lower().startswith(start.lower()),
    "endswith": lambda text, end: text.lower().endswith(end.lower()),
    "indexof": lambda text, part: text.lower().find(part.lower()),
    "lastindexof": lambda text, part: text.lower().rfind(part.lower()),
    "contains": lambda collection, item: item in collection,
    "length": lambda collection: len(collection),
    "first": lambda collection: collection[0] if collection else None,
    "last": lambda collection: collection[-1] if collection else None,
    "empty": lambda collection: not collection,
    "string": _string,
    "int": _number(int),
    "float": _number(float),
    "bool": _bool,
    "json": lambda text: json.loads(text),
    "createarray": lambda *items: list(items),
    "take": lambda collection, count: collection[: max(count, 0)],
    "skip": lambda collection, count: collection[max(count, 0) :],
    "add": _on_numbers(operator.add),
    "sub": _on_numbers(operator.sub),
    "mul": _on_numbers(operator.mul),
    "div": _on_numbers(_divide),
    "mod": _on_numbers(_remainder),
    "min": _extreme(min),
    "max": _extreme(max),
    "greater": operator.gt,
    "greaterorequals": operator.ge,
    "less": operator.lt,
    "lessorequals": operator.le,
    "equals": lambda left, right: left == right,
    "not": lambda value: not value,
    "and": lambda left, right: bool(left and right),
    "or": lambda left, right: bool(left or right),
    "if": lambda condition, then, otherwise: then if condition else otherwise,
    "coalesce": lambda *values: next((each for each in values if each is not None), None),
}
