"""Oracle DBMS_SCHEDULER's ``repeat_interval`` strings, read as a :class:`Rule`."""

import re
from datetime import date, datetime, time, timedelta, tzinfo

from airflow_lakeflow_triggers.calendars.days import MONTHS, WEEKDAYS
from airflow_lakeflow_triggers.calendars.recurrence import Frequency, Rule
from airflow_lakeflow_triggers.errors import DefinitionError

_FREQUENCIES: dict[str, Frequency] = {
    "YEARLY": "year", "MONTHLY": "month", "WEEKLY": "week", "DAILY": "day",
    "HOURLY": "hour", "MINUTELY": "minute", "SECONDLY": "second",
}  # fmt: skip
_RANGES = {
    "INTERVAL": (1, 9999), "BYMONTH": (1, 12), "BYWEEKNO": (1, 53), "BYYEARDAY": (-366, 366),
    "BYMONTHDAY": (-31, 31), "BYHOUR": (0, 23), "BYMINUTE": (0, 59), "BYSECOND": (0, 59),
    "BYSETPOS": (-9999, 9999),
}  # fmt: skip
_CLAUSES = ("FREQ", "BYDAY", "BYDATE", "BYTIME", *_RANGES)
_NAMED_SCHEDULES = ("INCLUDE", "EXCLUDE", "INTERSECT", "PERIODS", "BYPERIOD")
_ONLY_WITH = {"BYWEEKNO": ("YEARLY",), "BYSETPOS": ("MONTHLY", "YEARLY")}

_MONTH_NUMBERS = {name[:3].upper(): str(number) for number, name in enumerate(MONTHS, 1)}
_DAY_NAMES = [name[:3].upper() for name in WEEKDAYS]
_BYDAY = re.compile(rf"([+-]?[0-9]{{1,2}})?({'|'.join(_DAY_NAMES)})")
_BYTIME = re.compile(r"([01][0-9]|2[0-3])?([0-5][0-9])([0-5][0-9])")
_TIME_CLAUSES = ("BYHOUR", "BYMINUTE", "BYSECOND")
_BYDATE = re.compile(
    r"(?P<year>[0-9]{4})?(?P<month>[0-9]{2})(?P<day>[0-9]{2})"
    r"(?:(?P<sign>[-+^])(?:(?P<span>SPAN:)|OFFSET:)?(?P<count>[0-9]{1,3})(?P<unit>[DW]))?"
)


def parse_oracle(repeat_interval: str, start: datetime, zone: tzinfo, end: datetime | None = None) -> Rule:
    """Read a calendaring expression such as ``FREQ=WEEKLY; BYDAY=MON,FRI; BYHOUR=6``."""
    try:
        clauses = _clauses(repeat_interval)
        frequency = _FREQUENCIES[clauses["FREQ"][0]]
        clauses["BYMONTH"] = [_MONTH_NUMBERS.get(month, month) for month in clauses.get("BYMONTH", [])]
        times = _take_times(clauses, frequency)
        numbers = {name: [_number(name, value) for value in clauses.get(name, [])] for name in _RANGES}
        return Rule(
            frequency,
            start=start.replace(microsecond=0),
            zone=zone,
            end=end,
            interval=(numbers["INTERVAL"] or [1])[0],
            months=numbers["BYMONTH"],
            weeks=numbers["BYWEEKNO"],
            year_days=numbers["BYYEARDAY"],
            month_days=numbers["BYMONTHDAY"],
            weekdays=[_weekday(value, frequency) for value in clauses.get("BYDAY", [])],
            dates=frozenset(day for value in clauses.get("BYDATE", []) for day in _dates(value, start.year)),
            hours=numbers["BYHOUR"],
            minutes=numbers["BYMINUTE"],
            seconds=numbers["BYSECOND"],
            positions=numbers["BYSETPOS"],
            times=times,
        )
    except DefinitionError as error:
        raise DefinitionError(f'"{repeat_interval}": {error}') from None


def _clauses(text: str) -> dict[str, list[str]]:
    clauses: dict[str, list[str]] = {}
    for clause in filter(None, "".join(text.upper().split()).split(";")):
        name, equals, values = clause.partition("=")
        if not equals:
            raise DefinitionError(
                f'"{clause}" is a named schedule or a PL/SQL expression, which only the database can read. '
                'Write it like "FREQ=DAILY; BYHOUR=6".'
            )
        if name in _NAMED_SCHEDULES:
            raise DefinitionError(
                f"{name} refers to a named schedule, which only the database has. "
                "Use BY clauses, or give the DAG several triggers."
            )
        if name not in _CLAUSES or name in clauses:
            raise DefinitionError(
                f"{name} is unknown or repeated. Use each of {', '.join(_CLAUSES)} at most once."
            )
        if "," in values and name in ("FREQ", "INTERVAL"):
            raise DefinitionError(f"{name} takes one value, not {values}.")
        clauses[name] = values.split(",")
    frequency = clauses.get("FREQ", ["missing"])[0]
    if frequency not in _FREQUENCIES:
        raise DefinitionError(
            f"FREQ is {frequency}. Use one of {', '.join(_FREQUENCIES)}; not a named schedule."
        )
    for name, allowed in _ONLY_WITH.items():
        if name in clauses and frequency not in allowed:
            raise DefinitionError(f"{name} needs FREQ={' or '.join(allowed)}.")
    return clauses


def _take_times(clauses: dict[str, list[str]], frequency: Frequency) -> list[time]:
    """Return the times that ``BYTIME`` lists. One alone is short for the three clauses, and is turned into them."""
    found = []
    for text in clauses.pop("BYTIME", []):
        if not (match := _BYTIME.fullmatch(text)):
            raise DefinitionError(f'BYTIME holds "{text}". Write it as hhmmss, like 093000.')
        found.append({name: part for name, part in zip(_TIME_CLAUSES, match.groups(), strict=True) if part})
    if any(name in clauses for parts in found for name in parts):
        raise DefinitionError("BYTIME replaces BYHOUR, BYMINUTE and BYSECOND. Remove it, or those.")
    if len(found) == 1:
        clauses.update({name: [part] for name, part in found[0].items()})
        return []
    if found and (frequency in ("hour", "minute", "second") or not all("BYHOUR" in each for each in found)):
        raise DefinitionError("several times in BYTIME need FREQ=DAILY or longer, and each its hour.")
    return [time(int(each["BYHOUR"]), int(each["BYMINUTE"]), int(each["BYSECOND"])) for each in found]


def _number(name: str, text: str) -> int:
    low, high = _RANGES[name]
    if (
        not re.fullmatch(r"[+-]?[0-9]{1,4}", text)
        or not low <= int(text) <= high
        or (low < 0 and not int(text))
    ):
        raise DefinitionError(
            f'{name} holds "{text}". Use {low} to {high}{", but not 0" if low < 0 else ""}.'
        )
    return int(text)


def _weekday(text: str, frequency: Frequency) -> tuple[int, int]:
    if not (match := _BYDAY.fullmatch(text)):
        raise DefinitionError(f'BYDAY holds "{text}". Write it like MON, 2WED or -1FRI.')
    if match[1] and not 0 < abs(int(match[1])) <= {"month": 5, "year": 53}.get(frequency, 0):
        raise DefinitionError(
            f'BYDAY holds "{text}". Count up to 5 with FREQ=MONTHLY, or 53 with FREQ=YEARLY.'
        )
    return _DAY_NAMES.index(match[2]), int(match[1] or 0)


def _dates(text: str, first_year: int) -> list[tuple[int, int, int]]:
    """Expand ``[YYYY]MMDD`` with its offset (``+2D``, ``-OFFSET:1W``) or span (``+SPAN:5D``, ``^SPAN:3D``)."""
    wrong = DefinitionError(f'BYDATE holds "{text}". Write it like 0131, 20270131, 0131+2D or 0131+SPAN:5D.')
    if not (match := _BYDATE.fullmatch(text)) or (match["sign"] == "^" and not match["span"]):
        raise wrong
    year, month, day = int(match["year"] or 0), int(match["month"]), int(match["day"])
    try:
        date(year or 2000, month, day)
    except ValueError:
        raise wrong from None
    if not match["sign"]:
        return [(year, month, day)]
    days = int(match["count"]) * (7 if match["unit"] == "W" else 1)
    if match["span"]:
        first = {"+": 0, "-": 1 - days, "^": -(days // 2)}[match["sign"]]
        shifts = range(first, first + days)
    else:
        shifts = range(days, days + 1) if match["sign"] == "+" else range(-days, 1 - days)
    # A shift across February differs in leap years, so each year is worked out by itself.
    found = []
    for each in [year] if year else range(first_year - 1, max(first_year + 50, 2150)):
        try:
            found += [(date(each, month, day) + timedelta(days=shift)).timetuple()[:3] for shift in shifts]
        except ValueError, OverflowError:
            continue
    return found
