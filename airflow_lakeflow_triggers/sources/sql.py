"""A watermark column, or a query that returns one value."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import Any

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.base import BEGINNING, Change, Cursor, Poll
from airflow_lakeflow_triggers.sources.opening import Opening, Rows
from airflow_lakeflow_triggers.specs.sql import SqlChange

_KEY = "value"
_LONGEST_VALUE = 10_000


@dataclass(frozen=True, slots=True)
class ValueChange(Change):
    """A move from one value to another. Held ones join up, so that a run gets one range."""

    def absorb(self, later: Change) -> Change | None:
        if self.details is None or later.details is None:
            return Change.absorb(self, later)
        return replace(later, details={**later.details, "previous": self.details["previous"]})


class SqlSource:
    """
    Reports ``{table, column, previous, value}``, or ``{previous, value}`` for a query.

    :param remembers: Whether a baseline will be kept. If not, only a time can be compared with ``since``.
    """

    def __init__(self, spec: SqlChange, rows: Rows, *, remembers: bool = True) -> None:
        self._spec = spec
        self._rows = rows
        self._remembers = remembers

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        value, ties = self._read()
        position, last, at = {"value": _plain(value), "ties": ties}, cursor.get(_KEY), None
        if position == last:
            return Poll()
        if last is None:
            at = _moment(value) if ties else None
            if value is not None and not at and not self._remembers:
                raise SourceError(
                    "since needs a watermark that is a time. Remove since, or watch such a column."
                )
            is_news = value is not None and (at > since if at else since == BEGINNING)
        else:
            # Rows that are only deleted are no news. A lower watermark may be a reload, and is.
            is_news = not self._spec.table or ties > (
                last["ties"] if last["value"] == position["value"] else 0
            )
        if not is_news:
            return Poll(passed={_KEY: position})
        where = {"table": self._spec.table, "column": self._spec.column} if self._spec.table else {}
        details = {**where, "previous": last and last["value"], "value": position["value"]}
        return Poll([ValueChange(_KEY, position, details, at)])

    def _read(self) -> tuple[Any, int]:
        table, column = self._spec.table, self._spec.column
        if self._spec.query:
            rows = self._rows(self._spec.query)
            if len(rows) > 1 or (rows and len(rows[0]) != 1):
                raise SourceError("the query must return one value. Aggregate it, as in SELECT COUNT(*).")
            return (next(iter(rows[0].values())) if rows else None), 0
        # The count shows a row that arrives with the same watermark as the last. The spec has checked both names.
        newest = f"SELECT MAX({column}) FROM {table}"
        [row] = self._rows(
            f"SELECT MAX({column}) AS newest, COUNT(*) AS ties FROM {table} WHERE {column} = ({newest})"
        )
        return row["newest"], int(row["ties"])


def open_source(opening: Opening[SqlChange]) -> SqlSource:
    """Open a database."""
    spec = opening.spec
    remembers = opening.purpose == "watcher" or not spec.since
    return SqlSource(spec, opening.connections.rows(spec.conn_id), remembers=remembers)


def _moment(value: Any) -> datetime | None:
    """Return a watermark as a time, if it is one. SQLite gives times as text."""
    try:
        moment = datetime.fromisoformat(str(value)) if isinstance(value, date | str) else None
    except ValueError:
        return None
    return moment and moment.replace(tzinfo=moment.tzinfo or UTC)


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, bool | int):
        return value
    if isinstance(value, bytes | memoryview):
        value = bytes(value).hex()
    text = value.isoformat() if hasattr(value, "isoformat") else str(value)
    if len(text) > _LONGEST_VALUE:
        raise SourceError(
            f"the value is longer than {_LONGEST_VALUE:,} characters, the limit. Select its hash."
        )
    return text.replace("\0", r"\x00")
