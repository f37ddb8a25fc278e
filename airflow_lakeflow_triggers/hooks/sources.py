"""Each kind of data trigger, and how to open its sources."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from airflow.sdk import Connection

from airflow_lakeflow_triggers.hooks import catalogs
from airflow_lakeflow_triggers.hooks.sql import row_reader
from airflow_lakeflow_triggers.hooks.storage import open_queue, open_store
from airflow_lakeflow_triggers.sources.base import Source
from airflow_lakeflow_triggers.sources.delta import DeltaSource
from airflow_lakeflow_triggers.sources.events import EventSource
from airflow_lakeflow_triggers.sources.files import FileSource
from airflow_lakeflow_triggers.sources.history import HistorySource
from airflow_lakeflow_triggers.sources.iceberg import IcebergSource
from airflow_lakeflow_triggers.sources.models import ModelSource
from airflow_lakeflow_triggers.sources.sql import SqlSource
from airflow_lakeflow_triggers.sources.stores.base import Listing
from airflow_lakeflow_triggers.sources.unity import UnitySource, Workspace
from airflow_lakeflow_triggers.specs.data import DataTrigger, normalise_url
from airflow_lakeflow_triggers.specs.files import FileArrival
from airflow_lakeflow_triggers.specs.models import ModelUpdate
from airflow_lakeflow_triggers.specs.sql import SqlChange
from airflow_lakeflow_triggers.specs.tables import Table, TableUpdate
from airflow_lakeflow_triggers.watching.tracker import Openers

Purpose = Literal["watcher", "sensor", "probe"]
Progress = Callable[[Listing], Listing]


def openers(spec: DataTrigger, purpose: Purpose, progress: Progress = iter) -> Openers:
    """Return how to open each of a trigger's sources. Nothing is contacted until one is opened."""
    match spec:
        case FileArrival():
            return {spec.url: partial(_files, spec, purpose, progress)}
        case TableUpdate():
            return {table.label: partial(_table, table, spec) for table in spec.tables}
        case SqlChange():
            source = partial(SqlSource, spec, remembers=purpose == "watcher" or not spec.since)
            return {spec.table or "the query": lambda: source(row_reader(spec.conn_id))}
        case ModelUpdate():
            return {spec.model or "the registry": lambda: ModelSource(spec, catalogs.registry(spec.conn_id))}
    raise TypeError(f"{type(spec).__name__} has no source")


def _files(spec: FileArrival, purpose: Purpose, progress: Progress) -> Source:
    url, conn_id = spec.url, spec.conn_id
    if spec.storage_conn_id and spec.conn_id:
        names = url.split("/")[2:]
        volume = catalogs.unity_lookup(spec.conn_id, "volume")(".".join(names[:3]))
        url, conn_id = "/".join([normalise_url(volume["storage_location"]), *names[3:]]), spec.storage_conn_id
    # A sensor's filters may be templated, so a file that they miss today must still be new tomorrow.
    files = FileSource(
        spec,
        open_store(url, conn_id),
        settle=purpose != "probe",
        pass_unmatched=purpose == "watcher",
        progress=progress,
    )
    if not spec.queue or purpose != "watcher":
        return files
    host, _, prefix = url.partition("://")[2].partition("/")
    location = f"{host.partition('@')[0]}/{prefix}"
    return EventSource(files, open_queue(url, spec.queue, conn_id), location, spec.reconcile_interval)


def _table(table: Table, spec: TableUpdate) -> Source:
    conn_id, name = table.conn_id or spec.conn_id, table.identifier or table.label
    if table.url:
        return _by_log(conn_id, table.label, table.url)
    if table.catalog:
        return IcebergSource(table.label, catalogs.iceberg_loader(table.catalog, name, conn_id))
    if table.sql_conn_id:
        return _by_history(table.sql_conn_id, table.label, name)
    assert conn_id is not None
    storage = table.storage_conn_id or spec.storage_conn_id
    has_warehouse = (
        not Connection.get(conn_id).extra_dejson.keys().isdisjoint(("http_path", "sql_endpoint_name"))
    )
    workspace = Workspace(
        catalogs.unity_lookup(conn_id, "table"),
        partial(_by_log, storage) if storage else None,
        partial(_by_history, conn_id) if has_warehouse else None,
    )
    return UnitySource(table.label, name, workspace)


def _by_log(conn_id: str | None, key: str, url: str) -> Source:
    return DeltaSource(key, open_store(f"{normalise_url(url)}/_delta_log", conn_id))


def _by_history(conn_id: str, key: str, name: str) -> Source:
    return HistorySource(key, name, row_reader(conn_id))
