"""Time zones by the names that Java, Windows and the IANA database give them."""

import re
from bisect import bisect_left
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from tzlocal.windows_tz import win_tz

from airflow_lakeflow_triggers.errors import DefinitionError

FIRST_YEAR = 1701
"""No earlier time is accepted, which leaves room to count back from any that is."""

LAST_MOMENT = datetime.max.replace(microsecond=0, tzinfo=UTC)
"""The end of the calendar. West of Greenwich, its last local hours have no time in UTC."""

_OFFSET = re.compile(r"(?:GMT|UTC)?([+-])(1[0-8]|0?\d)(?::?([0-5]\d))?", re.IGNORECASE)

# The three-letter ids of java.time.ZoneId.SHORT_IDS that the IANA database lacks.
_JAVA = {
    "ACT": "Australia/Darwin", "AET": "Australia/Sydney", "AGT": "America/Argentina/Buenos_Aires",
    "ART": "Africa/Cairo", "AST": "America/Anchorage", "BET": "America/Sao_Paulo", "BST": "Asia/Dhaka",
    "CAT": "Africa/Harare", "CNT": "America/St_Johns", "CST": "America/Chicago", "CTT": "Asia/Shanghai",
    "EAT": "Africa/Addis_Ababa", "ECT": "Europe/Paris", "IET": "America/Indiana/Indianapolis",
    "IST": "Asia/Kolkata", "JST": "Asia/Tokyo", "MIT": "Pacific/Apia", "NET": "Asia/Yerevan",
    "NST": "Pacific/Auckland", "PLT": "Asia/Karachi", "PNT": "America/Phoenix", "PRT": "America/Puerto_Rico",
    "PST": "America/Los_Angeles", "SST": "Pacific/Guadalcanal", "VST": "Asia/Ho_Chi_Minh",
}  # fmt: skip


@cache
def find_zone(name: str) -> tzinfo:
    """Return the zone for an IANA, Windows or Java name in any letter case, or for an offset."""
    if name.upper() in ("UTC", "Z"):
        return UTC
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        known = {**{zone: zone for zone in available_timezones()}, **win_tz, **_JAVA}
    for alias, zone in known.items():
        if alias.lower() == name.strip().lower():
            return ZoneInfo(zone)
    close = get_close_matches(name, known, n=1)
    remedy = f'Did you mean "{close[0]}"?' if close else 'Name one like "America/New_York" or "UTC".'
    raise DefinitionError(f'"{name}" is not a time zone. {remedy}')


def exists(wall: datetime, zone: tzinfo) -> bool:
    """Return whether clocks in the zone ever show this time. They skip some when they go forward."""
    return wall_clock(wall.replace(tzinfo=zone).astimezone(UTC), zone) == wall


def last_skipped(wall: datetime, zone: tzinfo) -> datetime:
    """Given a time that clocks skip, return the last second that they skip with it."""
    jump = wall.replace(tzinfo=zone).astimezone(UTC) - wall.replace(tzinfo=zone, fold=1).astimezone(UTC)
    later = range(int(jump.total_seconds()) + 1)
    shown = bisect_left(later, True, key=lambda seconds: exists(wall + timedelta(seconds=seconds), zone))
    return wall + timedelta(seconds=shown - 1)


def before_repeat(moment: datetime, zone: tzinfo) -> datetime:
    """Return a moment or, if clocks will go back and show its time again, the last before those times."""
    while wall_clock(moment, zone).replace(tzinfo=zone, fold=1).astimezone(UTC) > moment:
        moment = plain(moment).replace(second=0, microsecond=0) - timedelta.resolution
    return moment


def wall_clock(moment: datetime, zone: tzinfo) -> datetime:
    """Return what clocks in the zone show at a moment, as a plain ``datetime`` without a zone."""
    return plain(moment).astimezone(zone).replace(tzinfo=None, fold=0)


def plain(moment: datetime) -> datetime:
    """Return a moment as a standard ``datetime`` in UTC: pendulum's has other arithmetic."""
    return datetime(*moment.utctimetuple()[:6], moment.microsecond, tzinfo=UTC)


def utc_now() -> datetime:
    """Return the time."""
    return datetime.now(UTC)
