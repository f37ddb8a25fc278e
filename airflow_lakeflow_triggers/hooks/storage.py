"""A URL and an Airflow connection, turned into a folder that can be listed."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from airflow.sdk import Connection

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.hooks.clouds.amazon import S3Bucket, SqsQueue
from airflow_lakeflow_triggers.hooks.clouds.azure import AzureContainer, AzureQueue
from airflow_lakeflow_triggers.hooks.clouds.google import GcsBucket
from airflow_lakeflow_triggers.hooks.file_systems import open_file_system
from airflow_lakeflow_triggers.hooks.naming import blaming, check_type
from airflow_lakeflow_triggers.hooks.servers.schemes import SERVER_KINDS, open_server
from airflow_lakeflow_triggers.sources.events import Queue
from airflow_lakeflow_triggers.sources.stores.base import Store
from airflow_lakeflow_triggers.sources.stores.local import LocalStore

Cloud = S3Bucket | AzureContainer | GcsBucket

_CLOUDS: dict[str, type[Cloud]] = {
    **dict.fromkeys(("s3", "s3a", "s3n"), S3Bucket),
    **dict.fromkeys(("abfs", "abfss", "az", "wasb", "wasbs"), AzureContainer),
    **dict.fromkeys(("gs", "gcs"), GcsBucket),
}
_DELTA_SCHEMES = {S3Bucket: "s3", AzureContainer: "az", GcsBucket: "gs"}
_IDENTITY = re.compile(
    r"AZURE_|GOOGLE_|SERVICE_ACCOUNT|AWS_(ACCESS|SECRET|SESSION|TOKEN|PROFILE|.*ROLE_|WEB_)"
)


def open_store(url: str, conn_id: str | None) -> Store:
    """Open a folder. Without a connection, the file system's own defaults apply."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        return LocalStore(url)
    with blaming(conn_id):
        if bucket := _bucket(url, conn_id):
            return bucket.store(rest.partition("/")[2])
        if scheme in SERVER_KINDS:
            return open_server(url, conn_id)
        return open_file_system(url, conn_id)


def open_queue(folder_url: str, queue_url: str, conn_id: str | None) -> Queue:
    """Open the queue that gets a folder's events."""
    kind = _CLOUDS.get(folder_url.partition("://")[0])
    if kind not in (S3Bucket, AzureContainer):
        raise SourceError("a queue works with S3 and Azure Storage only. Remove it.")
    with blaming(conn_id):
        return SqsQueue(queue_url, conn_id) if kind is S3Bucket else AzureQueue(queue_url, conn_id)


def delta_location(url: str, conn_id: str | None) -> tuple[str, dict[str, str]]:
    """Return a table's URL and storage options, as deltalake takes them."""
    with blaming(conn_id):
        if (bucket := _bucket(url, conn_id)) is None:
            return url, {}
        options = bucket.delta_options()
    host, _, path = url.partition("://")[2].partition("/")
    return f"{_DELTA_SCHEMES[type(bucket)]}://{host.partition('@')[0]}/{path}", options


@contextmanager
def without_machine_identity() -> Iterator[None]:
    """Hide the environment's credentials, which deltalake would mix with those that it is given, or prefer."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if _IDENTITY.match(name)}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _bucket(url: str, conn_id: str | None) -> Cloud | None:
    kind = _CLOUDS.get(url.partition("://")[0])
    if conn_id and "://" in url:
        # Providers fall back on the machine's identity when a connection is missing, or is another cloud's.
        connection = Connection.get(conn_id)
        if kind:
            check_type(connection, kind.conn_types)
    return kind(url, conn_id) if kind else None
