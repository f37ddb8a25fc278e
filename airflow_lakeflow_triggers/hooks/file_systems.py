"""A folder on a file system that Airflow or fsspec knows, and that has no store of its own here."""

from functools import partial
from typing import Any

import fsspec
from airflow.sdk import Connection
from airflow.sdk.io import get_fs, has_fs

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.hooks.naming import connection_error, name_login
from airflow_lakeflow_triggers.sources.stores.base import Store, cause_of
from airflow_lakeflow_triggers.sources.stores.fsspec import FsspecSession
from airflow_lakeflow_triggers.sources.stores.served import ServerStore


def open_file_system(url: str, conn_id: str | None) -> Store:
    """Open a folder."""
    scheme = url.partition("://")[0]
    if not has_fs(scheme) and scheme not in (*fsspec.available_protocols(), *fsspec.registry):
        raise SourceError(
            f'no file system reads "{scheme}://". Check the URL, or install its fsspec package.'
        )
    first = _log_in(url, conn_id)
    return ServerStore(partial(_log_in, url, conn_id), first.path_of(url), name_login(conn_id), first)


def _log_in(url: str, conn_id: str | None) -> FsspecSession:
    scheme = url.partition("://")[0]
    try:
        if has_fs(scheme):
            fs = get_fs(scheme, conn_id)
            # Or fsspec would hand out this one again, even once its session is lost.
            fs.clear_instance_cache()
        else:
            options = _options(Connection.get(conn_id), url) if conn_id else {}
            fs = fsspec.url_to_fs(url, skip_instance_cache=True, **options)[0]
    except Exception as error:
        raise connection_error(
            conn_id,
            f"cannot open {scheme}:// ({cause_of(error)}). Check the host and the login, and that the extra holds "
            "only options of that file system.",
        ) from error
    return FsspecSession(fs)


def _options(connection: Connection, url: str) -> dict[str, Any]:
    """Pass a connection's fields by the names that most file systems take, and its extra as it is."""
    fields = {"port": connection.port, "username": connection.login, "password": connection.password}
    if url.partition("://")[2].startswith("/"):
        fields["host"] = connection.host
    return {name: value for name, value in fields.items() if value} | connection.extra_dejson
