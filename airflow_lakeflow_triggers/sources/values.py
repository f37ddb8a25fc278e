"""A database's values, as plain JSON and back."""

from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from airflow_lakeflow_triggers.errors import SourceError

_LONGEST_VALUE = 10_000


def to_plain(value: Any, longest: int | None = _LONGEST_VALUE) -> Any:
    """Return a value as runs and cursors hold it: a whole number, a truth value, ``None``, or else text."""
    if value is None or isinstance(value, bool | int):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        value = bytes(value).hex()
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    text = value.isoformat() if hasattr(value, "isoformat") else str(value)
    if longest and len(text) > longest:
        raise SourceError(f"a value is longer than {longest:,} characters, the limit. Select its hash.")
    return text.replace("\0", r"\x00")


def from_plain(plain: Any, like: Any) -> Any:
    """
    Return a stored value as one that can be compared with ``like``, and bound in its place.

    :raises ValueError: If it is of another type.
    """
    if isinstance(like, datetime):
        moment = _to_datetime(str(plain))
        if bool(moment.tzinfo) != bool(like.tzinfo):
            raise ValueError("only one of the two times has a zone")
        return moment
    if isinstance(like, date):
        return date.fromisoformat(str(plain))
    if isinstance(like, bytes | bytearray | memoryview):
        return bytes.fromhex(str(plain))
    if isinstance(like, int | float | Decimal):
        number = plain if isinstance(plain, int) else float(plain)
        return Decimal(plain) if isinstance(like, Decimal) else number
    if not isinstance(plain, str):
        raise ValueError("a number is not text")
    return plain


def is_same(plain: Any, value: Any) -> bool:
    """Return whether a stored value is this one, however a time in it was spelt."""
    if isinstance(value, datetime) and isinstance(plain, str):
        try:
            return bool(from_plain(plain, value) == from_plain(to_plain(value), value))
        except ValueError:
            return False
    return bool(plain == to_plain(value))


def _to_datetime(text: str) -> datetime:
    # Format 1 holds BigQuery's times as seconds.
    if text.replace(".", "", 1).isdigit() and "." in text:
        return datetime.fromtimestamp(float(text), UTC)
    return datetime.fromisoformat(text)
