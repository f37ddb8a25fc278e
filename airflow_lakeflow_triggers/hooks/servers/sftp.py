"""
Logging in to an SFTP server.

``SFTPHook`` reads the connection, but does not connect: it would prefer the machine's ``known_hosts`` to the
connection's ``host_key``, apply ``ciphers`` only once the password is sent, and leave a refused socket open.
"""

import os
import socket
from typing import Any

import paramiko
from airflow.providers.sftp.hooks.sftp import SFTPHook

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.hooks.servers.login import Login
from airflow_lakeflow_triggers.sources.stores.base import cause_of
from airflow_lakeflow_triggers.sources.stores.sftp import SftpSession

_PARSED_SETTINGS = (
    "private_key",
    "private_key_passphrase",
    "key_file",
    "host_key",
    "no_host_key_check",
    "conn_timeout",
    "cmd_timeout",
)


def log_in(login: Login) -> SftpSession:
    """Open a session."""
    hook = _read_connection(login)
    options = _connect_options(login, hook)
    client = _trusting_client(login, hook)
    try:
        client.connect(login.host, hook.port, **options)
        transport: Any = client.get_transport()
        transport.set_keepalive(hook.keepalive_interval)
        return SftpSession(client, login.timeout)
    except Exception as error:
        transport = client.get_transport()
        # Once keys are exchanged, paramiko may report a refused login as a fault of the last key that it tried.
        was_refused = transport and transport.initial_kex_done and not transport.is_authenticated()
        client.close()
        raise _explain(login, hook.port, error, was_refused=bool(was_refused)) from None


def _read_connection(login: Login) -> Any:
    try:
        return SFTPHook(login.conn_id, remote_host=login.host, username=login.user, port=login.port)
    except Exception:
        # Its message may quote a key.
        given = [name for name in _PARSED_SETTINGS if name in login.extra]
        raise login.error(
            f"has an extra that SFTPHook refuses. Check {', '.join(given) or 'it'}: a private key is given whole, "
            "with its line breaks and passphrase, and not beside key_file; a host key is written like "
            '"ssh-ed25519 AAAA...", and not beside no_host_key_check.'
        ) from None


def _connect_options(login: Login, hook: Any) -> dict[str, Any]:
    if hook.key_file and not os.access(hook.key_file, os.R_OK):
        raise login.error("has a key_file that cannot be read. Put that file on every triggerer and worker.")
    disabled = dict(hook.disabled_algorithms or {})
    if hook.ciphers:
        with socket.socket() as unused:
            offered = paramiko.Transport(unused, disabled_algorithms=disabled).get_security_options().ciphers
        disabled["ciphers"] = [*disabled.get("ciphers", ()), *(set(offered) - set(hook.ciphers))]
    return {
        "username": hook.username,
        "password": hook.password.strip() if hook.password else None,
        "pkey": hook.pkey,
        "key_filename": hook.key_file or None,
        "passphrase": login.extra.get("private_key_passphrase", login.extra.get("passphrase")),
        "look_for_keys": hook.look_for_keys,
        "compress": hook.compress,
        "disabled_algorithms": disabled,
        "sock": hook.host_proxy,
        **dict.fromkeys(("timeout", "banner_timeout", "auth_timeout"), login.timeout),
    }


def _trusting_client(login: Login, hook: Any) -> paramiko.SSHClient:
    """Return a client that accepts the host keys which the connection does."""
    client = paramiko.SSHClient()
    # The provider's own deferred sensor reads known_hosts, and takes "none" to mean no check.
    known_hosts = str(login.extra.get("known_hosts", ""))
    is_unchecked = hook.no_host_key_check or hook.allow_host_key_change or known_hosts.lower() == "none"
    if hook.host_key:
        name = login.host if hook.port == 22 else f"[{login.host}]:{hook.port}"
        client.get_host_keys().add(name, hook.host_key.get_name(), hook.host_key)
    elif not hook.allow_host_key_change and known_hosts.lower() != "none":
        try:
            client.load_system_host_keys(os.path.expanduser(known_hosts) or None)
        except OSError, paramiko.hostkeys.InvalidHostKey:
            raise login.error(
                "has a known_hosts file that cannot be read. Mend it, or give host_key."
            ) from None
    # The base policy accepts an unknown host, and writes nothing down.
    client.set_missing_host_key_policy(
        paramiko.MissingHostKeyPolicy() if is_unchecked else _RefuseUnknown(login)
    )
    return client


class _RefuseUnknown(paramiko.MissingHostKeyPolicy):
    def __init__(self, login: Login) -> None:
        self._login = login

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        raise self._login.error(
            f"does not know the host key of {hostname}, which is {key.get_name()} {key.fingerprint}. Have the "
            "server's owner confirm that, and put the public key in the connection's extra as \"host_key\"."
        )


def _explain(login: Login, port: int, error: Exception, *, was_refused: bool) -> SourceError:
    if isinstance(error, SourceError):
        return error
    if isinstance(error, paramiko.BadHostKeyException):
        return login.error(
            f"expects another host key than {login.host} gave, which is {error.key.get_name()} "
            f'{error.key.fingerprint}. If the server\'s owner confirms that, correct "host_key" or known_hosts.'
        )
    if isinstance(error, paramiko.ssh_exception.IncompatiblePeer):
        return login.error(
            f'has no algorithm in common with {login.host} ({cause_of(error)}). Check "ciphers", '
            '"disabled_algorithms" and the type of "host_key".'
        )
    if was_refused:
        return login.rejected("login, and its password or private key")
    return login.unreachable(port, error)
