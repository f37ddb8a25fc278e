"""
Logging in to an FTP server, with TLS or without.

The provider's hooks read the same fields, but wait for ever for a silent server, and ``FTPSHook`` does not resume its
TLS session for a listing, as vsftpd and FileZilla demand.
"""

import codecs
import ftplib
import socket
import ssl
from typing import Any

from airflow_lakeflow_triggers.hooks.servers.login import Login
from airflow_lakeflow_triggers.sources.stores.base import cause_of
from airflow_lakeflow_triggers.sources.stores.ftp import WIRE_ENCODING, FtpSession, to_wire

_IMPLICIT_PORT = 990


class _ExplicitTls(ftplib.FTP_TLS):
    """Starts in plain text, and turns to TLS before it logs in."""

    def ntransfercmd(self, cmd: str, rest: int | str | None = None) -> tuple[socket.socket, int | None]:
        data, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        control: Any = self.sock
        return self.context.wrap_socket(data, server_hostname=self.host, session=control.session), size


class _ImplicitTls(_ExplicitTls):
    """Speaks TLS from the first byte."""

    def getresp(self) -> str:
        # connect() asks for the greeting as soon as it has a socket.
        if self.sock and not isinstance(self.sock, ssl.SSLSocket):
            self.sock = self.context.wrap_socket(self.sock, server_hostname=self.host)
            self.file = self.sock.makefile(encoding=self.encoding)
        return super().getresp()


def log_in(login: Login) -> FtpSession:
    """Open a session. Without a user, it is anonymous."""
    ftp, encoding = _client(login), _encoding(login)
    ftp.set_pasv(login.flag("passive", default=True))
    port = login.port or (_IMPLICIT_PORT if isinstance(ftp, _ImplicitTls) else ftplib.FTP_PORT)
    try:
        _connect(ftp, login, port)
        _authenticate(ftp, login, encoding)
        return FtpSession(ftp, encoding)
    except ftplib.all_errors as error:
        ftp.close()
        raise login.unreachable(port, error) from None
    except BaseException:
        ftp.close()
        raise


def _connect(ftp: ftplib.FTP, login: Login, port: int) -> None:
    try:
        ftp.connect(login.host, port)
        if type(ftp) is _ExplicitTls:
            ftp.auth()
    except ssl.SSLCertVerificationError as error:
        raise login.error(
            f"does not trust the certificate of {login.host} ({error.verify_message}). Check the host's name, or "
            'give the file of its certificate authority as "verify" in the connection\'s extra.'
        ) from None
    except ftplib.error_perm as error:
        raise login.error(
            f"was turned away by {login.host} before it logged in ({cause_of(error)}). Check that the server "
            "allows this machine and, for ftps://, that it has TLS."
        ) from None


def _authenticate(ftp: ftplib.FTP, login: Login, encoding: str) -> None:
    fields = (login.user, login.connection.password, login.extra.get("acct"))
    try:
        ftp.login(*(to_wire(each or "", encoding) for each in fields))
    except ftplib.error_perm, ValueError:
        raise login.rejected("login and password, and whether the server needs ftps://") from None
    if isinstance(ftp, ftplib.FTP_TLS):
        ftp.prot_p()


def _client(login: Login) -> ftplib.FTP:
    options: dict[str, Any] = {"timeout": login.timeout, "encoding": WIRE_ENCODING}
    tls = login.extra.get("tls")
    if tls == "implicit":
        return _ImplicitTls(context=_tls_context(login), **options)
    if str(tls).startswith("tls"):
        raise login.error('names a version of TLS as "tls". Write "implicit" there.')
    if login.flag("tls", default=False) or "ftps" in (login.scheme, login.connection.conn_type):
        return _ExplicitTls(context=_tls_context(login), **options)
    if "verify" in login.extra:
        raise login.error('has "verify", but ftp:// is not encrypted. Write ftps://, or remove it.')
    return ftplib.FTP(**options)


def _tls_context(login: Login) -> ssl.SSLContext:
    verify = str(login.extra.get("verify", True))
    try:
        context = ssl.create_default_context(cafile=None if verify.lower() in ("true", "false") else verify)
    except OSError:
        raise login.error('has a "verify" that is no file of certificates. Give the path of one.') from None
    if verify.lower() == "false":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _encoding(login: Login) -> str:
    try:
        return codecs.lookup(login.extra.get("encoding", "utf-8")).name
    except LookupError, TypeError:
        raise login.error('has an unknown "encoding". Write it like "utf-8" or "cp1251".') from None
