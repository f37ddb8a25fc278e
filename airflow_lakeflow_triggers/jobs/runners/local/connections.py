"""Airflow connections, in the form in which a task's process can use them."""

from pathlib import Path
from urllib.parse import quote

from airflow.sdk import Connection
from airflow.sdk.log import mask_secret

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.hooks.storage import delta_location
from airflow_lakeflow_triggers.jobs.reading.settings import absolute
from airflow_lakeflow_triggers.jobs.settings import Settings, longest_prefix


def sign_in(url: str, settings: Settings, root: Path) -> tuple[str, dict[str, str]]:
    """Return a URL and its storage options, by the connection of the location or table that holds it."""
    places = (*settings.locations.values(), *settings.tables.values())
    conn_ids = {absolute(each.url, root): each.conn_id for each in places if each.url and each.conn_id}
    holder = longest_prefix(url, conn_ids)
    url, options = delta_location(url, conn_ids[holder[0]] if holder else settings.connections.storage)
    mask_secret(options)
    return url, options


def spark_url(conn_id: str) -> str:
    """Return the URL of a Spark Connect server, from the fields that Airflow's ``spark_connect`` type has."""
    connection = Connection.get(conn_id)
    if not connection.host:
        raise LakeflowError(f'The connection "{conn_id}" has no host. Give it the Spark Connect server\'s.')
    host = connection.host.removeprefix("sc://").rstrip("/")
    port = f":{connection.port}" if connection.port else ""
    use_ssl = str(connection.extra_dejson.get("use_ssl", "")).lower()
    given = {"user_id": connection.login, "token": connection.password, "use_ssl": use_ssl}
    options = "".join(f";{name}={quote(value, safe='')}" for name, value in given.items() if value)
    return f"sc://{host}{port}/{options}"
