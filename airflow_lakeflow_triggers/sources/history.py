"""
Delta tables, through ``DESCRIBE HISTORY``, for where the log is out of reach or is not the authority.

History does not say whether a commit changed data. One fires unless its operation or its row counts show
that it did not.
"""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.base import Change, Cursor, Poll, Position
from airflow_lakeflow_triggers.sources.commits import LOG_CLEANED, RECREATED, commit_change
from airflow_lakeflow_triggers.sources.opening import Rows

# Each look keeps a warehouse awake, and so costs money.
_PAUSE = timedelta(minutes=1)
_NO_DATA = (
    "OPTIMIZE", "VACUUM", "SET TBLPROPERTIES", "UNSET TBLPROPERTIES", "ADD CO", "CHANGE COLUMN", "DROP CO",
    "RENAME COLUMN", "UPGRADE PROTOCOL", "DROP FEATURE", "CLUSTER BY", "REORG", "COMPUTE STATS", "DLT SETUP",
    "ROW TRACKING", "UPDATE COLUMN METADATA", "UPDATE SCHEMA",
)  # fmt: skip
_ROWS_CHANGED = {
    "UPDATE": ("numUpdatedRows",),
    "DELETE": ("numDeletedRows", "numRemovedFiles"),
    "MERGE": ("numTargetRowsInserted", "numTargetRowsUpdated", "numTargetRowsDeleted"),
    "STREAMING UPDATE": ("numOutputRows", "numRemovedFiles"),
}


class HistorySource:
    """
    Reports the commits in a table's history.

    :param identifier: The table's name in the database.
    """

    def __init__(self, table: str, identifier: str, rows: Rows) -> None:
        self._table = table
        self._rows = rows
        self._name = ".".join(f"`{part.replace('`', '``')}`" for part in identifier.split("."))

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        position = cursor.get(self._table)
        last = position.get("version", -1) if position else -1
        found = self._newest(1)
        # Widened until it reaches back to the cursor: commits may land between the queries.
        while (oldest := found[0]["version"]) > last and oldest > 0 and (position or _time(found[0]) > since):
            wider = self._newest(len(found) * 2 + (oldest - last if position else 20))
            if len(wider) == len(found):
                break
            found = wider
        newest, same = found[-1], next((row for row in found if row["version"] == last), None)

        is_known = same and position and position.get("at") in (None, _position(same)["at"])
        if last >= 0 and not is_known and found[0]["version"] != last + 1:
            reason = LOG_CLEANED if found[0]["version"] > last else RECREATED
            return Poll(
                [commit_change(self._table, _position(newest), newest["version"], reason, _time(newest))],
                pause=_PAUSE,
            )
        new = [row for row in found if row["version"] > last and (position or _time(row) > since)]
        passed = {self._table: _position(newest)} if newest["version"] > last else {}
        return Poll([self._change(row) for row in new if _changes_data(row)], passed, pause=_PAUSE)

    def _newest(self, count: int) -> list[dict[str, Any]]:
        rows = self._rows(f"DESCRIBE HISTORY {self._name} LIMIT {count}")
        if not rows:
            raise SourceError("it has no history. Check that it is a Delta table.")
        return sorted(rows, key=lambda row: row["version"])

    def _change(self, row: dict[str, Any]) -> Change:
        return commit_change(self._table, _position(row), row["version"], row["operation"], _time(row))


def _time(row: dict[str, Any]) -> datetime:
    moment: datetime = row["timestamp"]
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _position(row: dict[str, Any]) -> Position:
    return {"version": row["version"], "at": _time(row).isoformat()}


def _changes_data(row: dict[str, Any]) -> bool:
    operation, written = str(row["operation"]), row.get("operationmetrics") or {}
    # A map comes as a dict, a list of pairs or JSON, depending on the driver.
    metrics = dict(json.loads(written) if isinstance(written, str) else written)
    counts = [metrics[name] for name in _ROWS_CHANGED.get(operation, ()) if name in metrics]
    return not operation.startswith(_NO_DATA) and not (counts and all(int(each) == 0 for each in counts))
