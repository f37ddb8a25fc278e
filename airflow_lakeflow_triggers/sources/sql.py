"""A watermark column, or a query that returns one value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.base import BEGINNING, Change, Cursor, Poll, Position, Source
from airflow_lakeflow_triggers.sources.opening import Database, Opening
from airflow_lakeflow_triggers.sources.tally import Column, Tally, lowest_late
from airflow_lakeflow_triggers.sources.values import is_same, to_plain
from airflow_lakeflow_triggers.specs.sql import SqlChange

_KEY = "value"

Ask = Callable[[int], list[dict[str, Any]]]
"""Runs one query, and returns at most that many of its rows."""


def open_source(opening: Opening[SqlChange]) -> Source:
    """Open a database."""
    database = opening.connections.database(opening.spec.conn_id)
    if opening.spec.query:
        return ValueSource(partial(ask, database, [opening.spec.query]), database.pause)
    return WatermarkSource(database, opening)


def ask(database: Database, statements: Sequence[str], limit: int) -> list[dict[str, Any]]:
    """Run some statements in a new session, and return the rows of the last."""
    *preparations, query = statements
    with database.session() as rows:
        for statement in preparations:
            rows(statement, limit=0)
        # Some drivers refuse the semicolon that ends a file.
        return rows(query.strip().removesuffix(";"), limit=limit)


@dataclass(frozen=True, slots=True)
class ValueChange(Change):
    """A move from one value to another. Held ones join up, so that a run gets one move."""

    def absorb(self, later: Change) -> Change | None:
        if self.details is None or later.details is None:
            return Change.absorb(self, later)
        return replace(later, details={**later.details, "previous": self.details["previous"]})


class ValueSource:
    """
    Reports ``{previous, value}`` when a query's one value changes.

    :param is_strict: Whether, as in Lakeflow, there must be a row, and the first value is never a change.
    """

    def __init__(self, ask: Ask, pause: timedelta | None, *, is_strict: bool = False) -> None:
        self._ask = ask
        self._pause = pause
        self._is_strict = is_strict

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        found = self._ask(2)
        cells = [value for row in found for value in row.values()]
        if len(cells) > 1 or (self._is_strict and not cells):
            raise SourceError("the query must return one value. Aggregate it, as in SELECT COUNT(*).")
        value = cells[0] if cells else None
        last, pause = cursor.get(_KEY), self._pause
        if last and is_same(last["value"], value):
            return Poll(pause=pause)
        position = {"version": 2, "value": to_plain(value)}
        if last is None and (self._is_strict or value is None or since != BEGINNING):
            return Poll(passed={_KEY: position}, pause=pause)
        details = {"previous": last and last["value"], "value": position["value"]}
        return Poll([ValueChange(_KEY, position, details)], pause=pause)


@dataclass(frozen=True, slots=True)
class RangeChange(Change):
    """
    New rows in a range of watermarks. Held ones join up, so that a run gets one range that covers them all.

    :param above: A value below every new row, or ``None`` if they may be anywhere.
    """

    above: Any = None

    def absorb(self, later: Change) -> Change | None:
        if self.details is None or later.details is None or not isinstance(later, RangeChange):
            return Change.absorb(self, later)
        above = None if self.above is None or later.above is None else min(self.above, later.above)
        # The same range twice, as when two rows tie with the watermark one after the other.
        details = (
            later.details if later.details == self.details else {**later.details, "previous": to_plain(above)}
        )
        return replace(later, details=details, above=above)


class WatermarkSource:
    """Reports ``{table, column, previous, value}`` when a table gets rows above, at or just below its watermark."""

    def __init__(self, database: Database, opening: Opening[SqlChange]) -> None:
        self._database = database
        self._table, self._column = opening.spec.table or "", opening.spec.column or ""
        self._look_back = max(spec.look_back for spec in opening.specs)
        self._remembers = opening.purpose == "watcher" or not opening.spec.since
        self._clock = opening.clock

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        last, now = cursor.get(_KEY), self._clock()
        with self._database.session() as rows:
            column = Column(rows, self._database.dialect, self._table, self._column)
            newest = column.newest()
            before = _earlier_tally(last, newest)
            after, ties = column.tally(newest, before, now)
            position = after.thinned(now, self._look_back).to_position()
            if not newest:
                change = None
            elif last is None:
                change = self._first(position, after.watermark, since)
            elif before is None or (before.values and after.watermark < before.watermark):
                # The table may have been loaded afresh.
                change = self._change(position, last["value"] if before else None, above=None)
            elif (late := lowest_late(before, after, ties)) is not None:
                above = column.below(late)
                is_only_a_tie = late == after.watermark
                change = self._change(position, to_plain(late if is_only_a_tie else above), above)
            elif after.watermark != before.watermark:
                change = self._change(position, to_plain(before.watermark), before.watermark)
            else:
                change = None
        if change:
            return Poll([change], pause=self._database.pause)
        return Poll(passed={} if position == last else {_KEY: position}, pause=self._database.pause)

    def _first(self, position: Position, watermark: Any, since: datetime) -> Change | None:
        at = _moment(watermark)
        if not at and not self._remembers:
            raise SourceError("since needs a watermark that is a time. Remove since, or watch such a column.")
        is_news = at > since if at else since == BEGINNING
        return replace(self._change(position, None, above=None), at=at) if is_news else None

    def _change(self, position: Position, previous: Any, above: Any) -> Change:
        where = {"table": self._table, "column": self._column}
        return RangeChange(
            _KEY, position, {**where, "previous": previous, "value": position["value"]}, above=above
        )


def _earlier_tally(position: Position, newest: list[Any]) -> Tally | None:
    """Return the last look's tally, unless the column has since been emptied or given another type."""
    if len({isinstance(value, str) for value in newest}) > 1:
        raise SourceError(
            "the column holds both text and numbers, which have no order. Store one or the other."
        )
    if position is None or not newest:
        return None
    try:
        return Tally.from_position(position, like=newest[0])
    except ValueError:
        return None


def _moment(value: Any) -> datetime | None:
    """Return a watermark as a time, if it is one. SQLite gives times as text."""
    try:
        moment = datetime.fromisoformat(str(value)) if isinstance(value, date | str) else None
    except ValueError:
        return None
    return moment and moment.replace(tzinfo=moment.tzinfo or UTC)
