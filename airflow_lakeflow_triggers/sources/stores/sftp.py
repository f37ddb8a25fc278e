"""A session with an SFTP server."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from stat import S_IFMT, S_ISDIR, S_ISLNK, S_ISREG
from types import NoneType
from typing import Any

from paramiko import SFTPAttributes, SFTPClient, SSHClient
from paramiko.sftp import CMD_CLOSE, CMD_OPENDIR, CMD_READDIR

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.stores.base import make_stamp
from airflow_lakeflow_triggers.sources.stores.served import FolderEntry, Kind, Session


class SftpSession(Session):
    """Takes over a client that has logged in. A server that is silent for ``timeout`` seconds is given up."""

    def __init__(self, ssh: SSHClient, timeout: float) -> None:
        self._ssh = ssh
        transport: Any = ssh.get_transport()
        # Not open_sftp(), which would wait for ever for the server's first words.
        channel = transport.open_session(timeout=timeout)
        channel.settimeout(timeout)
        channel.invoke_subsystem("sftp")
        self._sftp: Any = SFTPClient(channel)

    def entries(self, folder: str) -> list[FolderEntry]:
        found = (_entry(name, details) for name, details in self._list(folder) if name not in (".", ".."))
        return [entry for entry in found if entry]

    def _list(self, folder: str) -> Iterator[tuple[str, SFTPAttributes]]:
        """Do as ``listdir_attr``, in which one name that is not UTF-8 would fail the whole folder."""
        handle = self._sftp._request(CMD_OPENDIR, os.fsencode(folder))[1].get_binary()
        ask = partial(self._sftp._async_request, NoneType, CMD_READDIR, handle)
        request = ask()
        with suppress(EOFError):
            while True:
                reply = self._sftp._read_response(request)[1]
                # The server works while this reply is read. Only one is asked at a time, which any server can bear.
                request = ask()
                for _ in range(reply.get_int()):
                    name, _long_name = reply.get_binary(), reply.get_binary()
                    yield os.fsdecode(name), SFTPAttributes._from_msg(reply)
        # A session that ends is an EOFError too. Then this fails, and the listing with it.
        self._sftp._request(CMD_CLOSE, handle)

    def follow(self, path: str) -> FolderEntry:
        entry = _entry(posixpath.basename(path), self._sftp.stat(os.fsencode(path)))
        if entry is None:
            raise FileNotFoundError(path)
        if entry.kind is Kind.LINK:
            raise SourceError("the server gives no size or time for it. Ask its owner to turn those on.")
        return entry

    def identify(self, folder: str) -> str:
        return str(self._sftp.normalize(os.fsencode(folder)))

    def read(self, path: str) -> bytes:
        with self._sftp.open(os.fsencode(path)) as file:
            return bytes(file.read())

    def close(self) -> None:
        self._ssh.close()


def _entry(name: str, details: SFTPAttributes) -> FolderEntry | None:
    """Describe a name, unless it is a pipe, a device or the like. A listing may leave out any detail."""
    mode, size, seconds = details.st_mode, details.st_size, details.st_mtime
    if mode is None or S_ISLNK(mode):
        return FolderEntry(name, Kind.LINK)
    if S_ISDIR(mode):
        return FolderEntry(name, Kind.FOLDER)
    if S_IFMT(mode) and not S_ISREG(mode):
        return None
    if size is None or seconds is None:
        return FolderEntry(name, Kind.LINK)
    return FolderEntry(name, Kind.FILE, make_stamp(size, seconds * 10**9))
