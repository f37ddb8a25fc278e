""".NET date and time format strings, in en-US, which is ADF's default locale."""

import re
from datetime import datetime

from airflow_lakeflow_triggers.calendars.days import MONTHS, WEEKDAYS

_STANDARD = {
    **dict.fromkeys("oO", "yyyy-MM-ddTHH:mm:ss.fffffffK"),
    **dict.fromkeys("rR", "ddd, dd MMM yyyy HH:mm:ss 'GMT'"),
    **dict.fromkeys("FU", "dddd, MMMM d, yyyy h:mm:ss tt"),
    **dict.fromkeys("mM", "MMMM d"),
    **dict.fromkeys("yY", "MMMM yyyy"),
    "s": "yyyy-MM-ddTHH:mm:ss",
    "u": "yyyy-MM-dd HH:mm:ss'Z'",
    "d": "M/d/yyyy",
    "D": "dddd, MMMM d, yyyy",
    "f": "dddd, MMMM d, yyyy h:mm tt",
    "g": "M/d/yyyy h:mm tt",
    "G": "M/d/yyyy h:mm:ss tt",
    "t": "h:mm tt",
    "T": "h:mm:ss tt",
}
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|\\.|\.F+|([yMdHhmsfFtz])\1*|[K%]""")


def format_time(moment: datetime, pattern: str = "o") -> str:
    """Format a time. One letter is a standard format, and other text stays as it is."""
    if len(pattern) == 1 and pattern not in _STANDARD:
        raise ValueError(f'"{pattern}" alone is not a format. For that one field, write "%{pattern}".')
    return _TOKEN.sub(lambda match: _field(moment, match[0]), _STANDARD.get(pattern or "G", pattern))


def _field(moment: datetime, token: str) -> str:
    letter, width = token[0], len(token)
    numbers = {"M": moment.month, "d": moment.day, "H": moment.hour, "m": moment.minute, "s": moment.second}
    fraction = f"{moment.microsecond:06}0"
    match letter:
        case "'" | '"':
            return token[1:-1]
        case "\\" | "%":
            return token[1:]
        case "y":
            return f"{moment.year % 100 if width <= 2 else moment.year:0{width}}"
        case "M" | "d" if width > 2:
            name = MONTHS[moment.month - 1] if letter == "M" else WEEKDAYS[moment.weekday()]
            return name[:3] if width == 3 else name
        case "h":
            return f"{moment.hour % 12 or 12:0{min(width, 2)}}"
        case "f":
            return fraction[:width]
        case "F" | ".":
            digits = fraction[: token.count("F")].rstrip("0")
            return f".{digits}" if letter == "." and digits else digits
        case "t":
            return ("AM" if moment.hour < 12 else "PM")[:width]
        case "K":
            return "Z" if moment.tzinfo else ""
        case "z":
            return ("+0", "+00", "+00:00")[min(width, 3) - 1]
    return f"{numbers[letter]:0{min(width, 2)}}"
