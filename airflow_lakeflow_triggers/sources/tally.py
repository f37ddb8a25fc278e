"""
How many rows a table has near its watermark, so that a row that commits late, below it, shows.

The newest rows are counted value by value. As they get older they are only counted by *span*, a range of
values, and a span is forgotten once the look-back has passed. So neither the queries' results nor what is
stored grows with the table's traffic.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from airflow_lakeflow_triggers.sources.base import Position
from airflow_lakeflow_triggers.sources.opening import BOUND, Rows
from airflow_lakeflow_triggers.sources.values import from_plain, to_plain

NEWEST_ROWS = 1000

_SPANS_PER_LOOK_BACK = 20
_WITHOUT_LIMIT = ("db2", "jdbc", "mssql", "odbc", "oracle", "teradata")


class Span(NamedTuple):
    """
    The rows from one value up to, but not including, where the next span or the newest values begin.

    :param since: When its last rows stopped being among the newest.
    """

    low: Any
    rows: int
    since: datetime


@dataclass(frozen=True)
class Tally:
    """
    One look's counts.

    :param values: The number of rows with each of the newest values.
    :param spans: What lies below those, lowest first.
    :param is_whole: Whether ``values`` are all that the table has.
    """

    values: Mapping[Any, int] = field(default_factory=dict)
    spans: Sequence[Span] = ()
    is_whole: bool = True

    @property
    def watermark(self) -> Any:
        """The highest value, or ``None`` for an empty table."""
        return max(self.values, default=None)

    def ranges(self) -> Iterator[tuple[Span, Any]]:
        """Yield each span, with the value that ends it."""
        ends = [*(span.low for span in self.spans), min(self.values, default=None)]
        return zip(self.spans, ends[1:], strict=True)

    def rows_between(self, low: Any, end: Any) -> int:
        """Count the rows from ``low`` up to ``end``. No span may straddle either."""
        in_spans = sum(span.rows for span in self.spans if low <= span.low < end)
        return in_spans + sum(rows for value, rows in self.values.items() if low <= value < end)

    def thinned(self, now: datetime, look_back: timedelta) -> Tally:
        """Return this without the spans that are too old, and with those of about one age joined."""
        width = (look_back / _SPANS_PER_LOOK_BACK).total_seconds()
        recent = [span for span in self.spans if now - span.since < look_back]
        spans = []
        for _, group in groupby(recent, lambda span: span.since.timestamp() // width):
            alike = list(group)
            spans.append(Span(alike[0].low, sum(span.rows for span in alike), alike[-1].since))
        return Tally(self.values, spans, self.is_whole)

    def to_position(self) -> Position:
        """Return this as a cursor holds it."""
        return {
            "version": 2,
            "value": to_plain(self.watermark),
            "values": [[to_plain(value), rows] for value, rows in sorted(self.values.items())],
            "spans": [[to_plain(span.low), span.rows, span.since.isoformat()] for span in self.spans],
            "is_whole": self.is_whole,
        }

    @classmethod
    def from_position(cls, position: Position, like: Any) -> Tally:
        """Read a cursor's entry, or raise ``ValueError`` if its values are not of the type of ``like``."""
        if position["value"] is None:
            return cls()
        if "version" not in position:
            return cls({from_plain(position["value"], like): position["ties"]}, is_whole=False)
        return cls(
            {from_plain(value, like): rows for value, rows in position["values"]},
            [
                Span(from_plain(low, like), rows, datetime.fromisoformat(since))
                for low, rows, since in position["spans"]
            ],
            position["is_whole"],
        )


def lowest_late(before: Tally, after: Tally, ties: int) -> Any:
    """
    Return the lowest value, up to the earlier watermark, that a new row may have, or ``None`` if none may.

    :param ties: How many rows now have the earlier watermark.
    """
    if not before.values:
        return None
    watermark, first_value = before.watermark, min(before.values)

    def was_counted_exactly(value: Any) -> bool:
        return bool(value < watermark and (before.is_whole or value >= first_value))

    late = [span.low for span, end in before.ranges() if after.rows_between(span.low, end) > span.rows]
    for span, end in after.ranges():
        if was_counted_exactly(span.low) and span.rows > before.rows_between(span.low, end):
            late.append(span.low)
    for value, rows in after.values.items():
        if was_counted_exactly(value) and rows > before.values.get(value, 0):
            late.append(value)
    if ties > before.values[watermark]:
        late.append(watermark)
    return min(late, default=None)


class Column:
    """A watermark column, within one session. The spec has checked both names."""

    def __init__(self, rows: Rows, dialect: str, table: str, name: str) -> None:
        self._rows = rows
        self._dialect = dialect
        self._table = table
        self._name = name

    def newest(self) -> list[Any]:
        """Return the values of the newest rows."""
        rest = f"FROM {self._table} WHERE {self._name} IS NOT NULL"
        order = f"ORDER BY {self._name} DESC"
        if self._dialect in _WITHOUT_LIMIT:
            numbered = f"SELECT {self._name} AS mark, ROW_NUMBER() OVER ({order}) AS place {rest}"
            return self._marks(f"SELECT mark FROM ({numbered}) numbered WHERE place <= {NEWEST_ROWS}")
        return self._marks(f"SELECT {self._name} AS mark {rest} {order} LIMIT {NEWEST_ROWS}")

    def below(self, value: Any) -> Any:
        """Return the highest value below this one, or ``None``."""
        query = f"SELECT MAX({self._name}) AS mark FROM {self._table} WHERE {self._name} < {BOUND}"
        return self._marks(query, value)[0]

    def tally(self, newest: Sequence[Any], before: Tally | None, now: datetime) -> tuple[Tally, int]:
        """Return a tally whose spans line up with the one before, and the rows that have that one's watermark."""
        values = Counter(newest)
        earlier_watermark = before.watermark if before else None
        if len(newest) < NEWEST_ROWS:
            return Tally(values), values[earlier_watermark]

        cut = min(values)
        since = {span.low: span.since for span in before.spans} if before else {}
        if before and before.values:
            since |= {min(before.values): now, earlier_watermark: now}
        if before and before.is_whole:
            since[self._marks(f"SELECT MIN({self._name}) AS mark FROM {self._table}")[0]] = now
        lows = sorted(low for low in since if low < cut)
        tied = cut if earlier_watermark is None else min(earlier_watermark, cut)
        at_cut, at_tied, *in_spans = self._count([cut, tied], [*lows, cut])
        # The newest rows may hold only some of those with their lowest value.
        values[cut] = max(values[cut], at_cut)
        spans = [Span(low, rows, since[low]) for low, rows in zip(lows, in_spans, strict=True)]
        return Tally(values, spans, is_whole=False), at_tied if tied < cut else values[earlier_watermark]

    def _count(self, points: Sequence[Any], bounds: Sequence[Any]) -> list[int]:
        """Count the rows at each point, and then those from each bound up to the next."""
        tests = [f"{self._name} = {BOUND}" for _ in points]
        values = list(points)
        for low, end in pairwise(bounds):
            tests.append(f"{self._name} >= {BOUND} AND {self._name} < {BOUND}")
            values += [low, end]
        counts = ", ".join(f"COUNT(CASE WHEN {test} THEN 1 END) AS n{at}" for at, test in enumerate(tests))
        query = f"SELECT {counts} FROM {self._table} WHERE {self._name} BETWEEN {BOUND} AND {BOUND}"
        [row] = self._rows(query, [*values, bounds[0], bounds[-1]])
        return [int(count) for count in row.values()]

    def _marks(self, query: str, *values: Any) -> list[Any]:
        # Through their stored form, so that a value is the same whether it was just read or was kept.
        found = [row["mark"] for row in self._rows(query, values)]
        return [None if each is None else from_plain(to_plain(each), each) for each in found]
