"""Airflow connections, in the form in which a task's process can use them."""

from functools import cache
from pathlib import Path
from urllib.parse import quote

from airflow.sdk import Connection
from airflow.sdk.log import mask_secret

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.hooks.storage import delta_location
from airflow_lakeflow_triggers.jobs.reading.settings import absolute
from airflow_lakeflow_triggers.jobs.settings import Location, Settings, TableLocation, longest_prefix


class BucketAccess:
    """Signs in to buckets, each once for a task: a connection with a role gives new keys each time."""

    def __init__(self, settings: Settings, root: Path) -> None:
        places: list[Location | TableLocation] = [*settings.locations.values(), *settings.tables.values()]
        self._conn_ids = {
            absolute(each.url, root): each.conn_id for each in places if each.url and each.conn_id
        }
        self._default = settings.connections.storage
        self._open = cache(delta_location)

    def sign_in(self, url: str) -> tuple[str, dict[str, str]]:
        """Return a URL and its storage options, by the connection of the location or table that holds it."""
        holder = longest_prefix(url, self._conn_ids)
        scheme, _, rest = url.partition("://")
        host, _, path = rest.partition("/")
        bucket, options = self._open(
            f"{scheme}://{host}/", self._conn_ids[holder[0]] if holder else self._default
        )
        for name, value in options.items():
            if any(word in name for word in ("key", "token", "proxy")):
                mask_secret(value)
        return bucket + path, options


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
