"""A folder's files, by listing it or through its events."""

from airflow_lakeflow_triggers.sources.base import Source
from airflow_lakeflow_triggers.sources.events import EventSource
from airflow_lakeflow_triggers.sources.files import FileSource
from airflow_lakeflow_triggers.sources.notified import NotifiedSource
from airflow_lakeflow_triggers.sources.opening import Opening
from airflow_lakeflow_triggers.sources.stores.notified import NotifiedStore
from airflow_lakeflow_triggers.sources.unity import unity_lookup
from airflow_lakeflow_triggers.specs.files import FileArrival
from airflow_lakeflow_triggers.specs.locations import normalise_url


def open_source(opening: Opening[FileArrival]) -> Source:
    """Open a folder."""
    spec, connections = opening.spec, opening.connections
    url, conn_id = spec.url, spec.conn_id
    if spec.storage_conn_id and spec.conn_id:
        names = url.split("/")[2:]
        volume = unity_lookup(connections.databricks(spec.conn_id), "volume")(".".join(names[:3]))
        url, conn_id = "/".join([normalise_url(volume["storage_location"]), *names[3:]]), spec.storage_conn_id
    store = connections.store(url, conn_id)
    files = FileSource(opening, store)
    if isinstance(store, NotifiedStore):
        return NotifiedSource(
            files, store, min(filter(None, (each.poll_interval for each in opening.specs)), default=None)
        )
    queued = next((each for each in opening.specs if each.queue), None)
    if not (queued and queued.queue) or opening.purpose != "watcher":
        return files
    host, _, prefix = url.partition("://")[2].partition("/")
    location = f"{host.partition('@')[0]}/{prefix}"
    return EventSource(
        files, connections.queue(url, queued.queue, conn_id), location, queued.reconcile_interval
    )
