"""Where to log in and as whom, from a URL and a connection."""

import socket
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from airflow.sdk import Connection

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.hooks.naming import connection_error
from airflow_lakeflow_triggers.sources.stores.base import cause_of

_TIMEOUT_SECONDS = 30
_YES, _NO = ("true", "1", "yes", "on"), ("false", "0", "no", "off")


@dataclass(frozen=True)
class Login:
    """A URL's host, port and user, and the connection's where the URL has none."""

    conn_id: str | None
    scheme: str
    host: str
    port: int | None
    user: str | None
    connection: Connection = field(repr=False)

    @classmethod
    def read(cls, url: str, conn_id: str | None) -> Self:
        """Look the connection up. Refuse a URL that would send its password elsewhere, or as someone else's."""
        connection = Connection.get(conn_id) if conn_id else Connection(conn_id="")
        parts = urlsplit(url)
        host, user = parts.hostname or connection.host, unquote(parts.username or "") or connection.login
        login = cls(conn_id, parts.scheme, host or "", parts.port or connection.port, user, connection)
        if not host:
            raise login.error("names no host. Put one in the connection, or in the URL.")
        if connection.host and not _is_same_host(host, connection.host):
            raise login.error(
                f"is for the host {connection.host}, and the URL names {host}. Correct one of them, or leave the "
                f"host out of the URL, as in {parts.scheme}:///folder."
            )
        if connection.login and user != connection.login:
            raise login.error(
                f"is for another user than {user}. Correct it, or leave the user out of the URL."
            )
        if misplaced := sorted({"host", "port", "username", "password"} & login.extra.keys()):
            raise login.error(f'has "{misplaced[0]}" in its extra. Move it to the connection\'s own field.')
        return login

    @cached_property
    def extra(self) -> dict[str, Any]:
        """The connection's extra, without what its form left blank."""
        return {
            name: value for name, value in self.connection.extra_dejson.items() if value not in (None, "")
        }

    @property
    def timeout(self) -> float:
        """How many seconds the server may be silent."""
        name = "conn_timeout" if "conn_timeout" in self.extra else "timeout"
        with suppress(TypeError, ValueError):
            if (seconds := float(self.extra.get(name, _TIMEOUT_SECONDS))) > 0:
                return seconds
        raise self.error(f'has a "{name}" that is not a time. Give a number of seconds, above 0.')

    def flag(self, name: str, *, default: bool) -> bool:
        """Read a yes or no from the extra. In a connection that was written as a URI, it is text."""
        text = str(self.extra.get(name, default)).strip().lower()
        if text not in _YES + _NO:
            raise self.error(f'has a "{name}" that is neither true nor false. Give one of those.')
        return text in _YES

    def error(self, problem: str) -> SourceError:
        """Return an error that names the connection."""
        return connection_error(self.conn_id, problem)

    def unreachable(self, port: int, error: BaseException) -> SourceError:
        """Return the error for a server that does not answer as it should."""
        return self.error(
            f"cannot reach {self.host}:{port} ({cause_of(error)}). Check the host and the port, and that the "
            "server is up."
        )

    def rejected(self, credentials: str) -> SourceError:
        """Return the error for a login that the server turned down. Its own words may repeat a password."""
        return self.error(f"was refused by {self.host}: authentication failed. Check its {credentials}.")


def _is_same_host(one: str, other: str) -> bool:
    if one.lower() == other.lower():
        return True
    try:
        first, second = ({found[4][0] for found in socket.getaddrinfo(name, None)} for name in (one, other))
    except OSError, UnicodeError:
        return False
    return not first.isdisjoint(second)
