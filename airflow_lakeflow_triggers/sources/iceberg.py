"""Iceberg tables, through a pyiceberg catalog. A change's version is its snapshot's id."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from airflow_lakeflow_triggers.errors import SourceError, import_extra
from airflow_lakeflow_triggers.sources.base import Change, Cursor, Poll, Position
from airflow_lakeflow_triggers.sources.commits import LOG_CLEANED, RECREATED, ROLLED_BACK, commit_change
from airflow_lakeflow_triggers.sources.failures import failing_to, refusal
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
    catalogs = import_extra("pyiceberg.catalog", "iceberg")
    errors = import_extra("pyiceberg.exceptions", "iceberg")
    connection = connections.get(conn_id) if conn_id else None

    def reading() -> AbstractContextManager[None]:
        return failing_to(f'read the catalog "{catalog}"', connection) if connection else nullcontext()

    with reading():
        properties = _properties(connections, connection) if connection else {}
        opened = catalogs.load_catalog(catalog, **properties)

    def load() -> Any:
        with reading():
            try:
                return opened.load_table(identifier).metadata
            except errors.NoSuchTableError, errors.NoSuchNamespaceError:
                raise SourceError(
                    f'the catalog "{catalog}" has no table {identifier}. Check its name, or create it.'
                ) from None

    return load


def _properties(connections: Connections, connection: Any) -> dict[str, Any]:
    extra = connection.extra_dejson
    uri = extra.get("uri") or _uri(connection)
    if connection.conn_type == "aws" or extra.get("type") in ("glue", "dynamodb"):
        own = {**_aws_properties(connection), **connections.aws_identity(connection.conn_id)}
        if not uri:
            own["type"] = "glue"
    else:
        is_rest = extra.get("type") == "rest" if "type" in extra else not uri or uri.startswith("http")
        own = _sign_in(connection, is_rest)
    given = {"uri": uri, **own, **extra}
    return {name: value for name, value in given.items() if value is not None}


def _uri(connection: Any) -> str | None:
    if not connection.host:
        return None
    host: str = connection.host
    if "://" not in host:
        scheme = "thrift" if connection.extra_dejson.get("type") == "hive" else "https"
        host = f"{connection.schema or scheme}://{host}"
    parts = urlsplit(host)
    if connection.port and not parts.port:
        return parts._replace(netloc=f"{parts.netloc}:{connection.port}").geturl()
    return host


def _sign_in(connection: Any, is_rest: bool) -> dict[str, Any]:
    if (connection.login or connection.password) and not is_rest:
        reason = "which only a REST catalog takes. Put them in the extra, as that type of catalog wants them."
        raise refusal(connection, "a login or a password", reason)
    if not connection.login:
        return {"token": connection.password or None}
    if not connection.password:
        raise refusal(connection, "a login", "but no password. Give the client's secret as the password.")
    return {"credential": f"{connection.login}:{connection.password}"}


def _aws_properties(connection: Any) -> dict[str, Any]:
    """Return where an AWS connection sends its requests, by pyiceberg's names."""
    extra = connection.extra_dejson
    if extra.get("verify", True) is not True:
        raise refusal(connection, "verify", "which pyiceberg does not take. Set AWS_CA_BUNDLE for Airflow.")
    if "proxies" in extra.get("config_kwargs", {}):
        raise refusal(connection, "proxies", "which pyiceberg would bypass. Set HTTPS_PROXY for Airflow.")
    if extra.get("config_kwargs", {}).get("use_fips_endpoint"):
        reason = "which pyiceberg does not take. Give glue.endpoint and s3.endpoint in its place."
        raise refusal(connection, "use_fips_endpoint", reason)
    services = extra.get("service_config", {})
    return {
        f"{name}.endpoint": services.get(name, {}).get("endpoint_url", extra.get("endpoint_url"))
        for name in ("glue", "s3")
    }
