"""A session with an SMB server."""

import errno
import posixpath
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from stat import S_ISDIR
from typing import Any

import smbclient
from smbprotocol.exceptions import SMBOSError
from smbprotocol.header import NtStatus

from airflow_lakeflow_triggers.sources.stores.base import make_stamp, nanoseconds
from airflow_lakeflow_triggers.sources.stores.served import FolderEntry, Kind, Session

_MISSING = (
    NtStatus.STATUS_DELETE_PENDING,
    NtStatus.STATUS_STOPPED_ON_SYMLINK,
    NtStatus.STATUS_BAD_NETWORK_NAME,
)


class SmbSession(Session):
    """
    Logs in to one share. Paths are within it.

    :param timeout: How many seconds the server may be silent.
    :param options: The login, as ``smbclient.register_session`` takes it.
    """

    def __init__(self, host: str, share: str, timeout: float, options: dict[str, Any]) -> None:
        self._share = f"//{host}/{share}"
        self._timeout = timeout
        # smbclient's own cache is the whole process's, and would let a wrong password ride on a right one.
        self._connections: dict[str, Any] = {}
        self._options = {**options, "connection_timeout": timeout, "connection_cache": self._connections}
        self._has_answered = False
        self._numbers_down_to: dict[str, tuple[int, ...]] = {}
        try:
            with self._request():
                smbclient.register_session(host, **self._options)
            self.follow("/")
        except BaseException:
            self.close()
            raise

    def entries(self, folder: str) -> list[FolderEntry]:
        found, numbers = [], {}
        with self._request():
            for each in smbclient.scandir(self._share + folder, **self._options):
                self._has_answered = True
                if each.is_symlink():
                    found.append(FolderEntry(each.name, Kind.LINK))
                elif each.is_dir():
                    numbers[each.name] = each.inode()
                else:
                    size, modified = each.smb_info.end_of_file, each.smb_info.last_write_time
                    found.append(FolderEntry(each.name, Kind.FILE, make_stamp(size, nanoseconds(modified))))
        return found + self._subfolders(folder, numbers, self._numbers_down_to.pop(folder, ()))

    def _subfolders(self, folder: str, numbers: dict[str, int], above: tuple[int, ...]) -> list[FolderEntry]:
        """Samba lists a link as the folder that it leads to. One that leads back up has the number of one above."""
        if not numbers:
            return []
        above = above or (self._stat(folder).st_ino,)
        for name, number in numbers.items():
            self._numbers_down_to[posixpath.join(folder, name)] = (*above, number)
        return [
            FolderEntry(name, Kind.LINK if number and number in above else Kind.FOLDER)
            for name, number in numbers.items()
        ]

    def follow(self, path: str) -> FolderEntry:
        name, found = posixpath.basename(path), self._stat(path)
        if S_ISDIR(found.st_mode):
            return FolderEntry(name, Kind.FOLDER)
        # In whole microseconds, as a listing gives it.
        return FolderEntry(name, Kind.FILE, make_stamp(found.st_size, found.st_mtime_ns // 1000 * 1000))

    def identify(self, folder: str) -> Hashable:
        found = self._stat(folder)
        return (found.st_dev, found.st_ino) if found.st_ino else folder

    def read(self, path: str) -> bytes:
        with (
            self._request(),
            smbclient.open_file(self._share + path, "rb", share_access="rwd", **self._options) as file,
        ):
            return bytes(file.read())

    def close(self) -> None:
        for connection in list(self._connections.values()):
            # It waits for its own thread to end, which fails if the garbage collector calls this there.
            with suppress(RuntimeError):
                connection.disconnect(close=False)

    def _stat(self, path: str) -> Any:
        with self._request():
            return smbclient.stat(self._share + path, **self._options)

    @contextmanager
    def _request(self) -> Iterator[None]:
        """Give a request its time limit, for which smbclient has no option, and its errors their usual types."""
        is_done, has_timed_out = threading.Event(), threading.Event()

        def hang_up_on_silence() -> None:
            while not is_done.wait(self._timeout):
                if not self._has_answered:
                    has_timed_out.set()
                    self.close()
                self._has_answered = False

        self._has_answered = False
        threading.Thread(target=hang_up_on_silence, daemon=True).start()
        try:
            yield
        except SMBOSError as error:
            raise _usual(error) from error
        except Exception as error:
            if has_timed_out.is_set():
                raise TimeoutError("timed out") from error
            raise
        finally:
            is_done.set()


def _usual(error: SMBOSError) -> Exception:
    if error.ntstatus == NtStatus.STATUS_ACCESS_DENIED:
        return PermissionError(errno.EACCES, "access is denied")
    if error.ntstatus in _MISSING:
        return FileNotFoundError(error.filename)
    # Given a number, OSError becomes FileNotFoundError, NotADirectoryError and so on.
    return OSError(error.errno, error.strerror)
