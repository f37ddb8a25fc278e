"""Airflow's connections, as the clients that sources ask for."""

import importlib
import os
import sys
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from airflow.sdk import Connection
from airflow.sdk.configuration import conf

from airflow_lakeflow_triggers.hooks.clouds.amazon import iceberg_identity
from airflow_lakeflow_triggers.hooks.databricks import databricks_hook
from airflow_lakeflow_triggers.hooks.http import open_http
from airflow_lakeflow_triggers.hooks.sql import SqlDatabase
from airflow_lakeflow_triggers.hooks.storage import open_queue, open_store
from airflow_lakeflow_triggers.internals.databricks import api_get
from airflow_lakeflow_triggers.internals.supervisor import AssetStore, redact
from airflow_lakeflow_triggers.sources.events import Queue
from airflow_lakeflow_triggers.sources.failures import failing_to
from airflow_lakeflow_triggers.sources.opening import Database, Get
from airflow_lakeflow_triggers.sources.stores.base import Store
from airflow_lakeflow_triggers.stored import StateStore

if TYPE_CHECKING:
    from requests import Session


class AirflowConnections:
    """The :class:`~airflow_lakeflow_triggers.sources.opening.Connections` of a running Airflow."""

    def redact(self, message: str) -> str:
        return redact(message)

    def get(self, conn_id: str) -> Connection:
        connection: Connection = Connection.get(conn_id)
        return connection

    def store(self, url: str, conn_id: str | None) -> Store:
        return open_store(url, conn_id)

    def queue(self, folder_url: str, queue_url: str, conn_id: str | None) -> Queue:
        return open_queue(folder_url, queue_url, conn_id)

    def database(self, conn_id: str, warehouse_id: str | None = None) -> Database:
        return SqlDatabase(conn_id, warehouse_id)

    def http(self, conn_id: str) -> tuple[str, Session]:
        return open_http(self.get(conn_id))

    def databricks(self, conn_id: str) -> Get:
        return partial(_databricks_get, self.get(conn_id), databricks_hook(conn_id))

    def import_name(self, path: str) -> Any:
        # Unlike a worker, the triggerer does not search the DAGs folder. Last, it can hide no other module.
        dags_folder = os.path.expanduser(conf.get("core", "dags_folder"))
        if dags_folder not in sys.path:
            sys.path.append(dags_folder)
        importlib.invalidate_caches()  # The module, or even its folder, may be newer than this process.
        return resolve_name(path)

    def asset_state(self, asset: str) -> StateStore:
        return AssetStore(asset)

    def aws_identity(self, conn_id: str) -> dict[str, Any]:
        return iceberg_identity(conn_id)


def _databricks_get(
    connection: Connection, hook: Any, path: str, query: dict[str, Any]
) -> dict[str, Any] | None:
    with failing_to(f"read {path} from its workspace", connection):
        try:
            return api_get(hook, path, query)
        except Exception as error:
            if getattr(error, "http_status_code", None) == 404:
                return None
            raise
