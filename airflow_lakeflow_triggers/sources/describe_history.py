"""
Delta tables, through ``DESCRIBE HISTORY``, for where the log is out of reach or is not the authority.

History does not say whether a commit changed data. One fires unless its operation or its row counts show
that it did not. A materialized view has no history, so the time of its last refresh stands in.
"""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.base import Change, Cursor, Poll, Position
from airflow_lakeflow_triggers.sources.commits import LOG_CLEANED, RECREATED, commit_change
from airflow_lakeflow_triggers.sources.opening import Database, Rows

REFRESHED = "refreshed"
"""The field that a materialized view's position has, and a table's lacks."""

# Each look keeps a warehouse awake, and so costs money.
_PAUSE = timedelta(minutes=1)
# Delta adds 1 ms to each time that ties with the one before, but only among the rows that it returns.
_MOST_ADDED = timedelta(seconds=1)

_NO_DATA = (
    "OPTIMIZE", "VACUUM", "SET TBLPROPERTIES", "UNSET TBLPROPERTIES", "ADD CO", "CHANGE COLUMN", "DROP CO",
    "RENAME COLUMN", "REPLACE COLUMNS", "UPGRADE PROTOCOL", "DROP FEATURE", "CLUSTER BY", "REORG",
    "COMPUTE STATS", "DLT SETUP", "ROW TRACKING", "UPDATE COLUMN METADATA", "UPDATE SCHEMA",
)  # fmt: skip
_WRITTEN = ("numOutputRows", "numRemovedFiles")
_ROWS_CHANGED = {
    "UPDATE": ("numUpdatedRows",),
    "DELETE": ("numDeletedRows", "numRemovedFiles"),
    "MERGE": ("numTargetRowsInserted", "numTargetRowsUpdated", "numTargetRowsDeleted"),
    "TRUNCATE": ("numRemovedFiles",),
    "RESTORE": ("numRemovedFiles", "numRestoredFiles"),
    "WRITE": _WRITTEN,
    "COPY INTO": _WRITTEN,
    "STREAMING UPDATE": _WRITTEN,
    "CREATE TABLE AS SELECT": _WRITTEN,
    "CREATE OR REPLACE TABLE AS SELECT": _WRITTEN,
    "REPLACE TABLE AS SELECT": _WRITTEN,
}

Row = dict[str, Any]


class HistorySource:
    """
    Reports the commits in a table's history, or the refreshes of a materialized view.

    :param identifier: The table's name in the database.
    """

    def __init__(self, table: str, identifier: str, database: Database) -> None:
        self._table = table
        self._database = database
        parts = re.findall(r"`(?:[^`]|``)+`|[^.]+", identifier)
        self._name = ".".join(f"`{part.replace('`', '')}`" for part in parts)
        self._is_view = False

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        position = cursor.get(self._table)
        with self._database.session() as rows:
            if not self._is_view:
                try:
                    return self._commits(rows, position, since)
                except SourceError:
                    self._is_view = self._is_materialized_view(rows)
                    if not self._is_view:
                        raise
            return self._refreshes(rows, position, since)

    def _commits(self, rows: Rows, position: Position, since: datetime) -> Poll:
        last = position.get("version", -1) if position else -1
        found = self._newest(rows, 1)
        # Widened until it reaches back to the cursor: commits may land between the queries.
        while (oldest := found[0]["version"]) > last and oldest > 0 and (position or _time(found[0]) > since):
            wider = self._newest(rows, len(found) * 2 + (oldest - last if position else 20))
            if len(wider) == len(found):
                break
            found = wider
        newest = found[-1]

        if last >= 0 and not _continues(found, position):
            reason = LOG_CLEANED if found[0]["version"] > last else RECREATED
            change = commit_change(self._table, _position(newest), newest["version"], reason, _time(newest))
            return Poll([change], pause=_PAUSE)
        new = [row for row in found if row["version"] > last and (position or _time(row) > since)]
        passed = {self._table: _position(newest)} if newest["version"] > last else {}
        return Poll([self._change(row) for row in new if _changes_data(row)], passed, pause=_PAUSE)

    def _newest(self, rows: Rows, count: int) -> list[Row]:
        found = rows(f"DESCRIBE HISTORY {self._name} LIMIT {count}", limit=count)
        if not found:
            raise SourceError("it has no history. Check that it is a Delta table.")
        return sorted(found, key=lambda row: row["version"])

    def _change(self, row: Row) -> Change:
        return commit_change(self._table, _position(row), row["version"], row["operation"], _time(row))

    def _describe(self, rows: Rows) -> Row:
        [row] = rows(f"DESCRIBE TABLE EXTENDED {self._name} AS JSON")
        return dict(json.loads(next(iter(row.values()))))

    def _is_materialized_view(self, rows: Rows) -> bool:
        try:
            return self._describe(rows).get("type") == "MATERIALIZED_VIEW"
        except SourceError:
            return False

    def _refreshes(self, rows: Rows, position: Position, since: datetime) -> Poll:
        refresh = self._describe(rows).get("refresh_information") or {}
        if not (written := refresh.get("last_refreshed_at")):
            raise SourceError("the materialized view tells of no refresh. Refresh it, or watch its tables.")
        at = _in_utc(datetime.fromisoformat(written))
        refreshed = {REFRESHED: at.isoformat()}
        if position == refreshed:
            return Poll(pause=_PAUSE)
        if position is None and at <= since:
            return Poll(passed={self._table: refreshed}, pause=_PAUSE)
        # Even one that found nothing to do, as it may hide an earlier one that did.
        change = commit_change(self._table, refreshed, round(at.timestamp() * 1000), "REFRESH", at)
        return Poll([change], pause=_PAUSE)


def _continues(found: list[Row], position: Position) -> bool:
    """Return whether these commits carry on from a position, which the table's log may have given."""
    same = next((row for row in found if row["version"] == position["version"]), None)
    if same is None:
        return bool(found[0]["version"] == position["version"] + 1)
    if "at" not in position:
        return True
    at = datetime.fromisoformat(position["at"])
    # Nothing is ever added to the first row's time, so a table that was made anew shows there.
    return abs(_time(same) - at) <= _MOST_ADDED and _time(found[0]) <= at


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _time(row: Row) -> datetime:
    return _in_utc(row["timestamp"])


def _position(row: Row) -> Position:
    return {"version": row["version"], "at": _time(row).isoformat()}


def _map(row: Row, column: str) -> dict[str, str]:
    # A map comes as a dict, a list of pairs or JSON, depending on the driver.
    written = row.get(column) or {}
    return dict(json.loads(written) if isinstance(written, str) else written)


def _changes_data(row: Row) -> bool:
    operation, metrics = str(row["operation"]), _map(row, "operationmetrics")
    is_first = row["version"] == 0
    if operation.startswith(_NO_DATA) or operation == "CREATE TABLE":
        return False
    if operation == "CREATE OR REPLACE TABLE":
        return not is_first
    overwrites = "REPLACE" in operation or _map(row, "operationparameters").get("mode") == "Overwrite"
    if overwrites and not is_first and "numRemovedFiles" not in metrics:
        return True  # Even without new rows, it may have removed the old.
    counts = [int(metrics[name]) for name in _ROWS_CHANGED.get(operation, ()) if name in metrics]
    return not counts or any(counts)
