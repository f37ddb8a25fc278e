"""
Locations and connection ids, in forms that have no room for a secret.

What a DAG's author writes here is stored, logged and shown. So only what a location needs is allowed, and
no refusal repeats what it was given.
"""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Protocol, runtime_checkable

from pydantic import AfterValidator, BeforeValidator

from airflow_lakeflow_triggers.errors import DefinitionError

_URL = re.compile(
    r"""
    (?P<scheme>[A-Za-z0-9+.-]+)://
    (?:(?P<user>[\w.$+@\\-]+)@)?
    (?P<host>[\w.$-]*|\[[0-9A-Fa-f:.]+\])
    (?P<port>:[0-9]{1,5})?
    (?P<path>/.*)?
    """,
    re.VERBOSE,
)
# In any other, what stands before an "@" is a token or a connection's id.
_SCHEMES_WITH_A_USER = frozenset({"sftp", "ssh", "ftp", "ftps", "smb", "hdfs", "webhdfs"})
_SCHEMES_WITH_A_CONTAINER = frozenset({"abfs", "abfss", "az", "wasb", "wasbs", "oci"})

# A query, settings as in ";password=", another URL, or a line break.
_MORE_THAN_A_PATH = re.compile(r"\?|[;#&][\w ]+=|://|[\x00-\x1f]")
_LOGIN = re.compile(r"^[^:]*:.*@|\s\w+=")  # As in "me:secret@host", or "user=me password=secret".
_CONN_ID = re.compile(r"[\w.#!()/-]{0,250}")

_USE_A_CONNECTION = "Put any secret in an Airflow connection, and give its id as conn_id."


@runtime_checkable
class StoragePath(Protocol):
    """Airflow's ``ObjectStoragePath``."""

    @property
    def conn_id(self) -> str | None: ...
    @property
    def protocol(self) -> str: ...
    @property
    def path(self) -> str: ...
    @property
    def storage_options(self) -> Mapping[str, Any]: ...


LocationLike = str | os.PathLike[str] | StoragePath
"""What may be given as a location."""


def refuse_secrets(text: str) -> str:
    """Return a URL, a path or a name as it is, unless it has more than is needed to say where something is."""
    path = text
    if "://" in text and not text.lower().startswith(("file://", "local://")):
        path = _path_of(text)
    elif "://" in text:
        path = text.partition("://")[2]
    has_login = not path.startswith("/") and _LOGIN.search(path)
    if has_login or _MORE_THAN_A_PATH.search(path):
        raise DefinitionError(
            f'it has a "?", a login or settings, and so could hold a secret. {_USE_A_CONNECTION} '
            "A wildcard belongs in pattern."
        )
    return text


def _path_of(url: str) -> str:
    """Return a URL's path, once all that comes before it is known to be harmless."""
    parts = _URL.fullmatch(url)
    if parts:
        scheme, path = parts["scheme"].lower(), parts["path"] or ""
        has_token = parts["user"] and scheme not in _SCHEMES_WITH_A_USER | _SCHEMES_WITH_A_CONTAINER
        # In "sftp://me:2024/x@host", a password with a slash in it looks like a port and a path.
        hides_login = "@" in path and (parts["port"] or scheme in ("http", "https"))
        if not (has_token or hides_login):
            return path
    raise DefinitionError(
        'it has more than a host and a path, and so could hold a secret. Write it like "s3://bucket/in" or '
        f'"sftp://user@host:22/in", without a port if the path has an "@". {_USE_A_CONNECTION}'
    )


def check_conn_id(conn_id: str) -> str:
    """Return a connection's id as it is, unless it is the connection itself."""
    if not _CONN_ID.fullmatch(conn_id):
        raise DefinitionError(
            'it is not the id of a connection, which has only letters, digits, ".", "-" and "_". '
            "Save the connection in Airflow, and give the id that it has there."
        )
    return conn_id


def normalise_url(url: str) -> str:
    """Return ``url`` without its trailing slash, or refuse one that no watcher could use safely."""
    scheme, separator, rest = refuse_secrets(url).partition("://")
    if not separator:
        if not url.startswith("/"):
            raise DefinitionError(
                'it is not a URL or an absolute path. Write it like "s3://bucket/in" or "/data/in".'
            )
        return url.rstrip("/") or "/"
    if scheme.lower() in ("file", "local"):
        return normalise_url(rest)
    if not rest.strip("/"):
        raise DefinitionError('it names no location. Write it like "s3://bucket/in".')
    return f"{scheme.lower()}://{rest.rstrip('/')}"


def location_text(location: Any) -> Any:
    """Return a path object as text, without its connection. Anything else is returned as it is."""
    if not isinstance(location, StoragePath):
        return os.fspath(location) if isinstance(location, os.PathLike) else location
    options = location.storage_options
    if options.keys() - {"host", "port", "username"}:
        raise DefinitionError(
            "a path's storage options are not passed on. Put them in its Airflow connection."
        )
    if not location.protocol or "://" in location.path:
        return location.path
    # A bucket is a part of the path, but a server is not.
    user = f"{options['username']}@" if "username" in options else ""
    port = f":{options['port']}" if "port" in options else ""
    return f"{location.protocol}://{user}{options.get('host', '')}{port}{location.path}"


def with_own_connection(options: Any) -> Any:
    """Give a spec's options the connection that its ``url`` carries, if that is an ``ObjectStoragePath``."""
    url = options.get("url") if isinstance(options, dict) else None
    return {**options, "conn_id": url.conn_id} if isinstance(url, StoragePath) and url.conn_id else options


Url = Annotated[str, BeforeValidator(location_text), AfterValidator(normalise_url)]
"""An fsspec URL, or an absolute local path."""

ConnId = Annotated[str, AfterValidator(check_conn_id)]
"""The id of an Airflow connection."""

PlainName = Annotated[str, AfterValidator(refuse_secrets)]
"""What a table, a catalog or a model is called, or a location that is still to be completed."""
