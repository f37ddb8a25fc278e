"""Iceberg tables, through a pyiceberg catalog. A change's version is its snapshot's id."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from airflow_lakeflow_triggers.errors import SourceError, import_extra
from airflow_lakeflow_triggers.sources.base import Change, Cursor, Poll, Position
from airflow_lakeflow_triggers.sources.commits import LOG_CLEANED, RECREATED, ROLLED_BACK, commit_change
from airflow_lakeflow_triggers.sources.opening import Connections
from airflow_lakeflow_triggers.sources.stores.base import from_milliseconds

_COUNTS = ("added-data-files", "deleted-data-files", "added-delete-files", "removed-delete-files")


class IcebergSource:
    """
    Reports the snapshots of the main branch that change data.

    :param load: Returns the table's current metadata.
    """

    def __init__(self, table: str, load: Callable[[], Any]) -> None:
        self._table = table
        self._load = load

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        metadata, position = self._load(), cursor.get(self._table)
        now = _position(metadata, metadata.current_snapshot())
        if position == now:
            return Poll()
        snapshots = {each.snapshot_id: each for each in metadata.snapshots}
        last = position and position.get("snapshot")
        new, parent = [], metadata.current_snapshot_id
        while parent != last and parent in snapshots:
            new.append(snapshots[parent])
            parent = new[-1].parent_snapshot_id
        # Expiring a snapshot may erase its child's link to it. Their numbers still show that none lay between.
        is_expired = last and last not in snapshots and parent is None
        if is_expired and new and new[-1].sequence_number - 1 == (position or {}).get("sequence"):
            parent = last

        if position is None:
            new = [each for each in new if from_milliseconds(each.timestamp_ms) > since]
        elif position.get("uuid") != now["uuid"] or parent != last:
            break_in_history = ROLLED_BACK if last in snapshots else LOG_CLEANED
            reason = break_in_history if position.get("uuid") == now["uuid"] else RECREATED
            at = from_milliseconds(metadata.last_updated_ms)
            return Poll([commit_change(self._table, now, metadata.current_snapshot_id or 0, reason, at)])
        return Poll(
            [self._change(each, metadata) for each in reversed(new) if _changes_data(each)],
            {self._table: now},
        )

    def _change(self, snapshot: Any, metadata: Any) -> Change:
        operation = snapshot.summary.operation.value.upper() if snapshot.summary else None
        position = _position(metadata, snapshot)
        return commit_change(
            self._table, position, snapshot.snapshot_id, operation, from_milliseconds(snapshot.timestamp_ms)
        )


def _position(metadata: Any, snapshot: Any) -> Position:
    return {
        "uuid": str(metadata.table_uuid),
        "snapshot": snapshot and snapshot.snapshot_id,
        "sequence": (snapshot and snapshot.sequence_number) or 0,
    }


def _changes_data(snapshot: Any) -> bool:
    if snapshot.summary is None:
        return True
    # "replace" is what the specification calls compaction. Counts are optional, and a zero is left out.
    counts = snapshot.summary.additional_properties
    empty = "total-data-files" in counts and not any(int(counts.get(name, 0)) for name in _COUNTS)
    return snapshot.summary.operation.value != "replace" and not empty


def iceberg_loader(
    connections: Connections, catalog: str, identifier: str, conn_id: str | None
) -> Callable[[], Any]:
    """Return a function that loads a table's metadata. The connection gives the catalog's properties."""
    properties: dict[str, Any] = {}
    if conn_id:
        connection = connections.get(conn_id)
        if connection.conn_type == "aws" or connection.extra_dejson.get("type") in ("glue", "dynamodb"):
            secret = connections.aws_identity(conn_id)
        elif connection.login:
            secret = {"credential": f"{connection.login}:{connection.password}"}
        else:
            secret = {"token": connection.password}
        given = {"uri": connection.host, **secret, **connection.extra_dejson}
        properties = {name: value for name, value in given.items() if value is not None}
    opened = import_extra("pyiceberg.catalog", "iceberg").load_catalog(catalog, **properties)
    errors = import_extra("pyiceberg.exceptions", "iceberg")

    def load() -> Any:
        try:
            return opened.load_table(identifier).metadata
        except (errors.NoSuchTableError, errors.NoSuchNamespaceError):
            raise SourceError(
                f'the catalog "{catalog}" has no table {identifier}. Check its name, or create it.'
            ) from None

    return load
