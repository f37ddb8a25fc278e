"""
A folder on a server that is reached through a session: SFTP, FTP, SMB, or any fsspec file system.

A :class:`Session` speaks one protocol. What all of them promise is here: a session is kept between looks, a lost
one is replaced, links are followed as on a local disk, and a listing that fails is never an empty folder.
"""

import posixpath
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple, Protocol

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.stores.base import (
    Listing,
    Stamp,
    Store,
    cause_of,
    modified_ns,
    size_of,
    tag_of,
)

_ONE_MICROSECOND = 1000


class Kind(Enum):
    """What a name in a folder stands for."""

    FILE = auto()
    FOLDER = auto()
    LINK = auto()
    """Anything that must be followed before one knows which of the two it is."""


class FolderEntry(NamedTuple):
    """A name in a folder. Only a file has a stamp."""

    name: str
    kind: Kind
    stamp: Stamp = 0


class Session(Protocol):
    """
    One login to a server. Paths are whole, and have no slash at the end.

    A method raises ``FileNotFoundError`` if the path may be missing, ``PermissionError`` if it is barred, and
    :class:`SourceError` if the server refuses for another reason. Any other error means that the session is lost.
    """

    def entries(self, folder: str) -> list[FolderEntry]:
        """List all of one folder."""
        ...

    def follow(self, path: str) -> FolderEntry:
        """Describe the file or folder that a path leads to."""
        ...

    def identify(self, folder: str) -> Hashable:
        """Return a value that is the same for every path that leads to this folder."""
        return folder

    def read(self, path: str) -> bytes:
        """Return one file's content."""
        ...

    def close(self) -> None:
        """Hang up, without waiting for the server."""


class ServerStore(Store):
    """
    The files below ``root``.

    :param log_in: Opens a session, or raises an error that gives the cause and the remedy.
    :param login: How errors name the login, such as ``the connection "partner"``.
    :param session: One that is open already, and needs no closing.
    """

    atomic = False

    def __init__(
        self, log_in: Callable[[], Session], root: str, login: str, session: Session | None = None
    ) -> None:
        self._log_in = log_in
        self._root = root
        self._login = login
        self._session = session
        self._hang_up: Callable[[], object] = lambda: None
        self._lock = threading.Lock()
        self._broken_links: set[str] = set()

    def walk(self, skip: Callable[[str], object]) -> Listing:
        try:
            yield from self._descend(skip)
        except SourceError:
            # A store that fails is replaced, and its error would keep this session open beside the next.
            with self._lock:
                self._end_session()
            raise

    def _descend(self, skip: Callable[[str], object]) -> Listing:
        self._broken_links = set()
        pending = [""]
        while pending:
            folder = pending.pop()
            entries = self._entries(self._whole(folder))
            if entries is None and not folder:
                raise FileNotFoundError(self._root)
            for listed in entries or ():
                if listed.kind is not Kind.FILE and skip(listed.name):
                    continue
                path = f"{folder}/{listed.name}" if folder else listed.name
                entry = self._follow(path) if listed.kind is Kind.LINK else listed
                if entry is None:
                    self._broken_links.add(path)
                elif entry.kind is Kind.FILE:
                    yield path, entry.stamp
                elif listed.kind is Kind.FOLDER or not self._leads_back_up(path):
                    pending.append(path)

    def stamp(self, path: str) -> Stamp | None:
        entry = self._follow(path)
        return entry.stamp if entry and entry.kind is Kind.FILE else None

    def same_version(self, old: Stamp, new: Stamp) -> bool:
        # SMB's times are finer than a microsecond. Some libraries round them, and others cut them short.
        are_close = abs(modified_ns(old) - modified_ns(new)) <= _ONE_MICROSECOND
        return are_close and size_of(old) == size_of(new) and tag_of(old) == tag_of(new)

    def find_broken_link(self, paths: Iterable[str]) -> str | None:
        above = tuple(f"{link}/" for link in self._broken_links)
        if lost := next((path for path in paths if path.startswith(above)), None):
            return next(link for link in self._broken_links if lost.startswith(f"{link}/"))
        return None

    def read(self, path: str) -> bytes:
        whole = self._whole(path)
        return self._ask(lambda session: session.read(whole), whole)

    def _whole(self, path: str) -> str:
        return posixpath.join(self._root, path) if path else self._root

    def _entries(self, folder: str) -> list[FolderEntry] | None:
        """List a folder, or return ``None`` if it is surely not there."""
        try:
            return self._ask(lambda session: session.entries(folder), folder)
        except FileNotFoundError:
            if self._is_absent(folder):
                return None
        try:
            # It may have been made a moment ago.
            return self._ask(lambda session: session.entries(folder), folder)
        except FileNotFoundError:
            raise self._barred(folder) from None

    def _is_absent(self, folder: str) -> bool:
        """Ask the folder above, since FTP and many a file system say "not found" for any refusal."""
        parent, name = posixpath.split(folder)
        if not name:
            return False
        try:
            siblings = self._ask(lambda session: session.entries(parent), parent)
        except FileNotFoundError:
            return self._is_absent(parent)
        except _BarredError:
            # So this server does tell a barred folder from a missing one.
            return True
        kind = next((each.kind for each in siblings if each.name == name), None)
        if kind is Kind.FILE:
            raise _not_a_folder(folder)
        return kind is not Kind.FOLDER

    def _follow(self, path: str) -> FolderEntry | None:
        whole = self._whole(path)
        try:
            return self._ask(lambda session: session.follow(whole), whole)
        except FileNotFoundError:
            return None

    def _leads_back_up(self, link: str) -> bool:
        def is_loop(session: Session) -> bool:
            names = link.split("/")
            above = (self._whole("/".join(names[:depth])) for depth in range(len(names)))
            return session.identify(self._whole(link)) in map(session.identify, above)

        try:
            return self._ask(is_loop, self._whole(link))
        except FileNotFoundError:
            return False

    def _ask[T](self, question: Callable[[Session], T], path: str) -> T:
        """Use the session. If it was lost since the last time, as idle ones are, use a new one."""
        with self._lock:
            if self._session:
                with suppress(_SessionLostError):
                    return self._ask_once(self._session, question, path)
            self._session = self._log_in()
            # Nothing tells a store that its watcher has stopped.
            self._hang_up = weakref.finalize(self, self._session.close)
            return self._ask_once(self._session, question, path)

    def _ask_once[T](self, session: Session, question: Callable[[Session], T], path: str) -> T:
        try:
            return question(session)
        except FileNotFoundError:
            raise
        except PermissionError:
            raise self._barred(path) from None
        except NotADirectoryError:
            raise _not_a_folder(path) from None
        except SourceError as refusal:
            raise SourceError(f"{self._login} cannot read {path}: {refusal}") from None
        except Exception as error:
            self._end_session()
            raise _SessionLostError(
                f"{self._login} lost its session while reading {path} ({cause_of(error)}). "
                "If this goes on, check the server and the network."
            ) from error

    def _end_session(self) -> None:
        self._session = None
        self._hang_up()

    def _barred(self, path: str) -> SourceError:
        return _BarredError(
            f"{self._login} may not read {path}. Give its user that right, or ignore the folder."
        )


def _not_a_folder(path: str) -> SourceError:
    return SourceError(f"{path} is not a folder. Give the folder, and a file's name as pattern.")


class _BarredError(SourceError):
    """The login lacks a right."""


class _SessionLostError(SourceError):
    """The server hung up, or did not answer in time."""
