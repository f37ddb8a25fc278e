"""Which protocol a URL means, and where on its server the folder is."""

from functools import partial

from airflow_lakeflow_triggers.errors import import_extra
from airflow_lakeflow_triggers.hooks.naming import check_type, name_login
from airflow_lakeflow_triggers.hooks.servers.login import Login
from airflow_lakeflow_triggers.sources.stores.base import Store
from airflow_lakeflow_triggers.sources.stores.served import ServerStore

SERVER_KINDS = {"sftp": "sftp", "ssh": "sftp", "ftp": "ftp", "ftps": "ftp", "smb": "smb"}
"""For each scheme, the name of its module here and of its extra."""

_CONN_TYPES = {"sftp": ("sftp", "ssh"), "ftp": ("ftp", "ftps"), "smb": ("samba",)}


def open_server(url: str, conn_id: str | None) -> Store:
    """Open a folder. The server is first contacted when it is listed."""
    scheme, _, rest = url.partition("://")
    kind, login = SERVER_KINDS[scheme], Login.read(url, conn_id)
    check_type(login.connection, _CONN_TYPES[kind])
    log_in = partial(import_extra(f"{__package__}.{kind}", kind).log_in, login)
    authority, _, path = rest.partition("/")
    if kind == "smb":
        share, path = _split_share(login, path, has_host=bool(authority))
        log_in = partial(log_in, share)
    return ServerStore(log_in, "/" + path.strip("/"), name_login(conn_id))


def _split_share(login: Login, path: str, *, has_host: bool) -> tuple[str, str]:
    """Take the share from the start of a URL's path. One that leaves out the host may leave that out too."""
    first, _, rest = path.partition("/")
    own = (login.connection.schema or "").strip("/\\")
    if own and not (has_host and first) and first.lower() != own.lower():
        # A connection's share may go on into a folder.
        share, _, within = own.replace("\\", "/").partition("/")
        return share, f"{within}/{path}"
    if not first:
        raise login.error("names no share. Write the URL like smb://host/share/folder.")
    return first, rest
