"""A table's commits, from wherever its spec says that they can be read."""

from functools import partial

from airflow_lakeflow_triggers.sources.base import Source
from airflow_lakeflow_triggers.sources.delta import DeltaSource
from airflow_lakeflow_triggers.sources.describe_history import HistorySource
from airflow_lakeflow_triggers.sources.iceberg import IcebergSource, iceberg_loader
from airflow_lakeflow_triggers.sources.opening import Connections, Opening
from airflow_lakeflow_triggers.sources.unity import UnitySource, Workspace, unity_lookup
from airflow_lakeflow_triggers.specs.locations import normalise_url
from airflow_lakeflow_triggers.specs.tables import TableUpdate


def open_source(opening: Opening[TableUpdate]) -> Source:
    """Open one table."""
    spec, connections = opening.spec, opening.connections
    table = spec.tables[spec.places.index(opening.place)]
    conn_id, name = table.conn_id or spec.conn_id, table.identifier or table.label
    if table.url:
        return _by_log(connections, conn_id, table.label, table.url)
    if table.catalog:
        return IcebergSource(table.label, iceberg_loader(connections, table.catalog, name, conn_id))
    if table.sql_conn_id:
        return _by_history(connections, table.sql_conn_id, table.label, name)
    assert conn_id is not None
    storage = table.storage_conn_id or spec.storage_conn_id
    extra = connections.get(conn_id).extra_dejson
    has_warehouse = "http_path" in extra or "sql_endpoint_name" in extra
    workspace = Workspace(
        unity_lookup(connections.databricks(conn_id), "table"),
        partial(_by_log, connections, storage) if storage else None,
        partial(_by_history, connections, conn_id) if has_warehouse else None,
    )
    return UnitySource(table.label, name, workspace)


def _by_log(connections: Connections, conn_id: str | None, key: str, url: str) -> Source:
    return DeltaSource(key, connections.store(f"{normalise_url(url)}/_delta_log", conn_id))


def _by_history(connections: Connections, conn_id: str, key: str, name: str) -> Source:
    return HistorySource(key, name, connections.database(conn_id))
