"""Airflow's connections, as the clients that sources ask for."""

from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import Connection

from airflow_lakeflow_triggers.hooks.clouds.amazon import iceberg_identity
from airflow_lakeflow_triggers.hooks.databricks import databricks_hook
from airflow_lakeflow_triggers.hooks.http import open_http
from airflow_lakeflow_triggers.hooks.sql import row_reader
from airflow_lakeflow_triggers.hooks.storage import open_queue, open_store
from airflow_lakeflow_triggers.sources.events import Queue
from airflow_lakeflow_triggers.sources.opening import Get, Rows
from airflow_lakeflow_triggers.sources.stores.base import Store

if TYPE_CHECKING:
    from requests import Session


class AirflowConnections:
    """The :class:`~airflow_lakeflow_triggers.sources.opening.Connections` of a running Airflow."""

    def get(self, conn_id: str) -> Connection:
        return Connection.get(conn_id)

    def store(self, url: str, conn_id: str | None) -> Store:
        return open_store(url, conn_id)

    def queue(self, folder_url: str, queue_url: str, conn_id: str | None) -> Queue:
        return open_queue(folder_url, queue_url, conn_id)

    def rows(self, conn_id: str) -> Rows:
        return row_reader(conn_id)

    def http(self, conn_id: str) -> tuple[str, "Session"]:
        return open_http(self.get(conn_id))

    def databricks(self, conn_id: str) -> Get:
        return partial(_databricks_get, databricks_hook(conn_id))

    def aws_identity(self, conn_id: str) -> dict[str, Any]:
        return iceberg_identity(conn_id)


def _databricks_get(hook: Any, path: str, query: dict[str, Any]) -> dict[str, Any] | None:
    try:
        # The hook has no public calls for Unity Catalog. This one brings its sign-in and its retries.
        return dict(hook._do_api_call(("GET", path), query))
    except Exception as error:
        if getattr(error, "http_status_code", None) == 404:
            return None
        raise
