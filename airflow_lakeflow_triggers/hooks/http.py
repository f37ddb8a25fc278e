"""An HTTP connection, as a URL and a session that is signed in."""

from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from airflow.sdk import Connection

from airflow_lakeflow_triggers.hooks.naming import connection_error

if TYPE_CHECKING:
    import requests

# What HttpHook reads from an extra. It sends the rest as headers.
_REQUEST_OPTIONS = ("verify", "cert", "proxies", "timeout", "allow_redirects")
_SESSION_OPTIONS = ("max_redirects", "trust_env")
_OTHER_OPTIONS = ("stream", "check_response", "srv_lookup")
_OLDER_NAMES = {"verify_ssl": "verify", "proxy": "proxies"}


def open_http(connection: Connection) -> tuple[str, requests.Session]:
    """Use a login and password as basic auth, a password alone as a bearer token, and the extra as HttpHook does."""
    from airflow_lakeflow_triggers.hooks.http_session import ConnectionSession

    options, headers = _read_extra(connection)
    if options.get("srv_lookup"):
        raise connection_error(connection.conn_id, 'has "srv_lookup", which is not done here. Give a host.')
    session = ConnectionSession(
        {name: options[name] for name in _REQUEST_OPTIONS if name in options}, headers
    )
    for name in options.keys() & _SESSION_OPTIONS:
        setattr(session, name, options[name])

    url = _base_url(connection)
    if connection.conn_type == "slackwebhook" and (token := connection.password):
        base = url.rstrip("/") if connection.host else "https://hooks.slack.com/services"
        url = token if "://" in token else f"{base}/{token.lstrip('/')}"
    elif connection.login:
        session.auth = (connection.login, connection.password or "")
    elif connection.password:
        session.headers["Authorization"] = f"Bearer {connection.password}"
    if not session.auth and "Authorization" in session.headers:
        session.auth = lambda request: request  # Or a .netrc on the machine would replace the header.
    return url, session


def _base_url(connection: Connection) -> str:
    url = connection.host or ""
    if "://" not in url:
        # Airflow's HttpHook would choose plain HTTP for a password too.
        is_plain = connection.conn_type == "http" and not connection.password and connection.port != 443
        url = f"{connection.schema or ('http' if is_plain else 'https')}://{url}"
    parts = urlsplit(url)
    if connection.port and not parts.port:
        return parts._replace(netloc=f"{parts.netloc}:{connection.port}").geturl()
    return url


def _read_extra(connection: Connection) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the options and the headers."""
    extra = dict(connection.extra_dejson)
    for older, name in _OLDER_NAMES.items():
        if older in extra:
            extra.setdefault(name, extra.pop(older))
    given = {name: extra.pop(name, None) for name in (*_REQUEST_OPTIONS, *_SESSION_OPTIONS, *_OTHER_OPTIONS)}
    options = {
        name: _typed(connection, name, value) for name, value in given.items() if value not in (None, "")
    }
    headers = extra.pop("headers", {})
    if connection.conn_type == "http":
        headers = {name: value for name, value in extra.items() if isinstance(value, str | int)} | headers
    return options, {name: str(value) for name, value in headers.items()}


def _typed(connection: Connection, name: str, value: Any) -> Any:
    """Return an option as requests takes it. In a connection that was written as a URI, each is text."""
    if isinstance(value, list):
        return tuple(value)
    if not isinstance(value, str):
        return value
    if name in ("timeout", "max_redirects"):
        try:
            return float(value)
        except ValueError:
            raise connection_error(
                connection.conn_id, f'has a "{name}" that is not a number. Give one.'
            ) from None
    if name == "proxies":
        return {"http": value, "https": value}
    return {"true": True, "false": False}.get(value.lower(), value)
