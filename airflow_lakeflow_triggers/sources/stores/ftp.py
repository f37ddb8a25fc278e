"""
A session with an FTP server.

A server that has ``MLSD`` lists a folder in one request. On the others, such as vsftpd and IIS, ``LIST`` gives names
and sizes, and ``MDTM`` each file's time: the time in a listing is in an unknown zone, and loses its hour with age.
"""

import ftplib
import posixpath
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import NamedTuple

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.stores.base import make_stamp, nanoseconds
from airflow_lakeflow_triggers.sources.stores.served import FolderEntry, Kind, Session

WIRE_ENCODING = "latin-1"
"""What ftplib is told, so that it passes every byte through, and no name can fail a whole listing."""

_UNIX_LINE = re.compile(
    r"(?P<type>[-a-z])\S{9,} +\d+ +\S.*? (?P<size>\d+) +"
    r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +\d\d? +(?:\d{4}|\d\d?:\d\d) (?P<name>.+)"
)
_WINDOWS_LINE = re.compile(r"[\d-]{8,10} +\d\d:\d\d(?:[AP]M)? +(?:<[A-Z]+> +|(?P<size>\d+) )(?P<name>.+)")
_UNIX_KINDS = {"-": Kind.FILE, "d": Kind.FOLDER, "l": Kind.LINK}

_CLOSING, _UNAVAILABLE = "421", "550"
# vsftpd answers so, with the code for success, for a folder that it may enter but not read.
_UNREAD = "failed to open directory"

# A line shows minutes. Once it has stood for longer than one, a write would change it.
_LINE_SETTLES_SECONDS = 90
_LONG_AGO_SECONDS = 24 * 3600  # Further than any zone is from UTC.
_FORGET_SECONDS = 3600


class Line(NamedTuple):
    """One line of a ``LIST`` reply."""

    text: str
    name: str
    kind: Kind
    size: int


class _KnownTime(NamedTuple):
    modified_ns: int
    first_asked: float
    is_final: bool


class FtpSession(Session):
    """Takes over a client that has logged in. ``encoding`` is that of the server's names."""

    def __init__(self, ftp: ftplib.FTP, encoding: str) -> None:
        self._ftp = ftp
        self._encoding = encoding
        self._has_mlsd = False
        self._times: dict[tuple[str, str], _KnownTime] = {}
        self._forget_at = time.monotonic() + _FORGET_SECONDS
        with suppress(ftplib.error_perm):
            features = {line.strip().partition(" ")[0] for line in ftp.sendcmd("FEAT").upper().splitlines()}
            self._has_mlsd = "MLST" in features
            if "UTF8" in features and encoding == "utf-8":
                ftp.sendcmd("OPTS UTF8 ON")
        # Some servers give no SIZE in text mode.
        ftp.voidcmd("TYPE I")

    def entries(self, folder: str) -> list[FolderEntry]:
        with _refusals():
            # Given a path, LIST would read it as a glob, and a missing folder as an empty one.
            self._about("CWD", folder)
            if self._has_mlsd:
                return [entry for line in self._lines("MLSD") if (entry := _from_facts(line))]
            return self._entries_by_list(folder)

    def _entries_by_list(self, folder: str) -> list[FolderEntry]:
        if time.monotonic() > self._forget_at:
            self._times, self._forget_at = {}, time.monotonic() + _FORGET_SECONDS
        found, timeless = [], set()
        for line in self._list():
            if line.kind is not Kind.FILE:
                found.append(FolderEntry(line.name, line.kind))
                continue
            try:
                found.append(
                    FolderEntry(line.name, Kind.FILE, make_stamp(line.size, self._time_of(folder, line)))
                )
            except FileNotFoundError:
                timeless.add(line)
        if timeless and (still_there := timeless.intersection(self._list())):
            raise SourceError(
                f"the server gives no time for {min(still_there).name}. Give the user the right to read it."
            )
        return found

    def _list(self) -> list[Line]:
        lines = []
        # Without -a, names that begin with a dot are left out. A server that lacks it looks for a file so named.
        with suppress(ftplib.error_perm):
            lines = self._lines("LIST -a")
        return [line for text in lines or self._lines("LIST") if (line := parse_line(text))]

    def _time_of(self, folder: str, line: Line) -> int:
        known = self._times.get((folder, line.text))
        if known and known.is_final:
            return known.modified_ns
        now = time.monotonic()
        first_asked = known.first_asked if known else now
        modified = _parse_time(self._about("MDTM", posixpath.join(folder, line.name)))
        is_old = time.time() - modified / 10**9 > _LONG_AGO_SECONDS
        is_final = is_old or now - first_asked > _LINE_SETTLES_SECONDS
        self._times[folder, line.text] = _KnownTime(modified, first_asked, is_final)
        return modified

    def follow(self, path: str) -> FolderEntry:
        name = posixpath.basename(path)
        with _refusals():
            with suppress(FileNotFoundError):
                self._about("CWD", path)
                return FolderEntry(name, Kind.FOLDER)
            size, modified = int(self._about("SIZE", path)), _parse_time(self._about("MDTM", path))
        return FolderEntry(name, Kind.FILE, make_stamp(size, modified))

    def identify(self, folder: str) -> str:
        with _refusals():
            self._about("CWD", folder)
            return self._ftp.pwd()

    def read(self, path: str) -> bytes:
        parts: list[bytes] = []
        with _refusals():
            self._ftp.retrbinary(f"RETR {to_wire(path, self._encoding)}", parts.append)
        return b"".join(parts)

    def close(self) -> None:
        self._ftp.close()

    def _about(self, command: str, path: str) -> str:
        """Send a command about a path, and return the reply without its code."""
        try:
            return self._ftp.sendcmd(f"{command} {to_wire(path, self._encoding)}")[4:]
        except ftplib.error_perm as error:
            if _code(error) == _UNAVAILABLE:
                raise FileNotFoundError(path) from error
            raise

    def _lines(self, command: str) -> list[str]:
        parts: list[bytes] = []
        if _UNREAD in self._ftp.retrbinary(command, parts.append):
            raise SourceError("the server could not open it. Give the user the right to list it.")
        return [
            line.decode(self._encoding, "surrogateescape") for line in b"".join(parts).splitlines() if line
        ]


def to_wire(text: str, encoding: str) -> str:
    """Return text as ftplib must be given it."""
    return text.encode(encoding, "surrogateescape").decode(WIRE_ENCODING)


def parse_line(text: str) -> Line | None:
    """Read a line as Unix or Windows writes it. Return ``None`` for one that names no file or folder."""
    if unix := _UNIX_LINE.fullmatch(text):
        kind, name = _UNIX_KINDS.get(unix["type"]), unix["name"]
        if kind is None or name in (".", ".."):
            return None
        return Line(text, name.partition(" -> ")[0] if kind is Kind.LINK else name, kind, int(unix["size"]))
    if windows := _WINDOWS_LINE.fullmatch(text):
        size = windows["size"]
        return Line(text, windows["name"], Kind.FILE if size else Kind.FOLDER, int(size or 0))
    if re.fullmatch(r"total \d+", text):
        return None
    raise SourceError(
        f"the server lists it in an unknown form ({text[:200]!r}). Ask its owner for MLSD or Unix listings."
    )


def _from_facts(line: str) -> FolderEntry | None:
    """Read a line of an ``MLSD`` reply, such as ``type=file;size=7;modify=20270131060000; a.csv``."""
    written, _, name = line.partition(" ")
    facts = dict(fact.partition("=")[::2] for fact in written.lower().split(";"))
    if facts.get("type") in ("cdir", "pdir") or name in (".", ".."):
        return None
    if facts.get("type") == "dir":
        return FolderEntry(name, Kind.FOLDER)
    if facts.get("type") == "file" and "size" in facts and "modify" in facts:
        return FolderEntry(name, Kind.FILE, make_stamp(int(facts["size"]), _parse_time(facts["modify"])))
    return FolderEntry(name, Kind.LINK)


def _parse_time(text: str) -> int:
    """Read a time such as 20270131060000.25, in nanoseconds."""
    return nanoseconds(datetime.fromisoformat(f"{text[:8]}T{text[8:].strip()}").replace(tzinfo=UTC))


def _code(error: ftplib.Error) -> str:
    return str(error)[:3]


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except (ftplib.error_temp, ftplib.error_perm) as error:
        if _code(error) == _CLOSING:
            raise
        raise SourceError(
            f'the server answered "{error}". If this goes on, check the user\'s rights, whether the server needs '
            'ftps://, and "passive" in the connection\'s extra.'
        ) from error
