"""DB-API sessions with Databricks SQL and BigQuery, whose hooks' own would not do."""

from collections.abc import Callable
from copy import copy
from http.client import responses
from typing import Any
from urllib.request import getproxies

from airflow.sdk import Connection

from airflow_lakeflow_triggers.errors import SourceError, import_extra
from airflow_lakeflow_triggers.sources.failures import refusal

# The connector's own default would try a wrong host for 15 minutes.
_FEW_TRIES = {"_retry_stop_after_attempts_count": 2}
# It sleeps for the longest delay after each "busy". These tries last ten minutes.
_MANY_TRIES = {"_retry_stop_after_attempts_count": 60}


def databricks_sessions(connection: Connection, warehouse_id: str | None) -> Callable[[], Any]:
    """Return a function that opens a session with a SQL warehouse."""
    from urllib3.exceptions import MaxRetryError, ResponseError

    extra = connection.extra_dejson
    _check_databricks(connection)
    http_path = f"/sql/1.0/warehouses/{warehouse_id}" if warehouse_id else extra.get("http_path")
    if not http_path and not extra.get("sql_endpoint_name"):
        raise SourceError(
            f'the connection "{connection.conn_id}" names no SQL warehouse. '
            "Put its http_path or its sql_endpoint_name in the extra."
        )
    module = import_extra("airflow.providers.databricks.hooks.databricks_sql", "databricks")
    errors = import_extra("databricks.sql.exc", "databricks")
    unused = module.DatabricksSqlHook(connection.conn_id, http_path, extra.get("sql_endpoint_name"))
    defaults = {"enable_telemetry": False, "_port": connection.port or 443, "_retry_delay_max": 10}

    def connect_with(options: dict[str, Any]) -> Any:
        # A hook hands out its first session for ever, even once it is closed. A copy shares only the tokens.
        hook = copy(unused)
        hook.additional_params = {name: value for name, value in options.items() if name not in extra}
        try:
            return hook.get_conn()
        except errors.RequestError as error:
            if not (status := error.context.get("http-code")):
                raise
            # Its own text says only that a request failed.
            raise ConnectionError(f"{error.message} HTTP {status} {responses.get(status, '')}") from None

    def connect() -> Any:
        try:
            return connect_with(defaults | _FEW_TRIES)
        except MaxRetryError as error:
            if not isinstance(error.reason, ResponseError):
                raise
        # It answers, and asks for patience, as a warehouse does while it starts.
        return connect_with(defaults | _MANY_TRIES)

    return connect


def _check_databricks(connection: Connection) -> None:
    if connection.schema not in (None, "", "http", "https"):
        reason = 'which for Databricks is http or https. Put "catalog" and "schema" in its extra instead.'
        raise refusal(connection, "schema", reason)
    proxy = (connection.extra_dejson.get("proxies") or {}).get("https")
    if proxy and proxy != getproxies().get("https"):
        reason = "which the SQL connector would bypass. Set HTTPS_PROXY to the same proxy for Airflow."
        raise refusal(connection, "proxies", reason)


def bigquery_sessions(connection: Connection) -> Callable[[], Any]:
    """
    Return a function that opens a session with BigQuery, through Google's own DB-API.

    The hook's assumes legacy SQL, pastes parameters into the text, and gives times as numbers.
    """
    hooks = import_extra("airflow.providers.google.cloud.hooks.bigquery", "google")
    bigquery = import_extra("google.cloud.bigquery", "google")
    dbapi = import_extra("google.cloud.bigquery.dbapi", "google")
    is_legacy = str(connection.extra_dejson.get("use_legacy_sql")).lower() == "true"
    hook = hooks.BigQueryHook(gcp_conn_id=connection.conn_id, use_legacy_sql=is_legacy)

    def connect() -> Any:
        resource = {"query": {}, **hook.api_resource_configs}
        settings = bigquery.QueryJobConfig.from_api_repr(resource)
        settings.use_legacy_sql = is_legacy
        if hook.labels:
            settings.labels = hook.labels
        if hook.priority != "INTERACTIVE":
            settings.priority = hook.priority
        client = hook.get_client(project_id=hook.project_id, location=hook.location)
        client.default_query_job_config = settings
        return dbapi.connect(client, prefer_bqstorage_client=False)

    return connect
