"""
Logging in to an SMB server.

``SambaHook`` reads the same fields, but takes no host from a URL, and waits twenty minutes for a silent server.
"""

import logging
from typing import Any

from smbprotocol import exceptions

from airflow_lakeflow_triggers.hooks.servers.login import Login
from airflow_lakeflow_triggers.sources.stores.base import cause_of
from airflow_lakeflow_triggers.sources.stores.smb import SmbSession

_PORT = 445
_PROTOCOLS = ("negotiate", "ntlm", "kerberos")

# It logs several lines for each request, which at every look would bury all else.
if (_library_log := logging.getLogger("smbprotocol")).level == logging.NOTSET:
    _library_log.setLevel(logging.WARNING)


def log_in(login: Login, share: str) -> SmbSession:
    """Open a session with one share."""
    port = login.port or _PORT
    options: dict[str, Any] = {
        "username": login.user,
        "password": login.connection.password,
        "port": port,
        "auth_protocol": _protocol(login),
        "require_signing": login.flag("require_signing", default=True),
        # False would refuse a server that insists on it.
        "encrypt": login.flag("encrypt", default=False) or None,
    }
    timeout = login.timeout
    try:
        return SmbSession(login.host, share, timeout, options)
    except exceptions.LogonFailure, exceptions.WrongPassword, exceptions.PasswordExpired:
        raise login.rejected(r"login, written as DOMAIN\user if it has a domain, and its password") from None
    except exceptions.SMBAuthenticationError as error:
        raise login.rejected(f"login, password and auth_protocol ({cause_of(error)})") from None
    except FileNotFoundError:
        raise login.error(f'finds no share "{share}" on {login.host}. Check its name.') from None
    except PermissionError:
        raise login.error(f'may not read the share "{share}". Give its user that right.') from None
    except (exceptions.SMBConnectionClosed, OSError, ValueError) as error:
        raise login.unreachable(port, error.__cause__ or error) from None
    except exceptions.SMBException as error:
        raise login.error(
            f"cannot reach {login.host}:{port} ({cause_of(error)}). Check the server, the account, and "
            '"encrypt" and "require_signing" in the connection\'s extra.'
        ) from None


def _protocol(login: Login) -> str:
    # "auth" is its older name, which SambaHook reads only if it holds a protocol.
    older = login.extra.get("auth")
    protocol = login.extra.get("auth_protocol", older if older in _PROTOCOLS else "negotiate")
    if protocol not in _PROTOCOLS:
        raise login.error(f'has an unknown "auth_protocol". Give one of {", ".join(_PROTOCOLS)}.')
    return str(protocol)
