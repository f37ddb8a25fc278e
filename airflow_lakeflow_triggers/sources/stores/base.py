"""What a source needs of a folder, and the stamp that tells one version of a file from the next."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Protocol
from zlib import crc32

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LOW_64 = (1 << 64) - 1

Stamp = int
"""A file's etag checksum, size and modified time in one integer: a million of them fit in 45 MB."""

Listing = Iterator[tuple[str, Stamp]]


def make_stamp(size: int, modified_ns: int, etag: str | None = None) -> Stamp:
    """Pack a file's identity. Stamps are stored, so this layout is part of the state format."""
    tag = crc32(etag.strip('"').encode()) if etag else 0
    return tag << 128 | size << 64 | modified_ns & LOW_64


def nanoseconds(moment: datetime) -> int:
    """Return a time as stamps hold it."""
    return (moment - EPOCH) // timedelta(microseconds=1) * 1000


def from_milliseconds(count: int) -> datetime:
    """Return a time that Delta, Iceberg or MLflow has written."""
    return EPOCH + timedelta(milliseconds=count)


def size_of(stamp: Stamp) -> int:
    """Return the size in a stamp."""
    return stamp >> 64 & LOW_64


def tag_of(stamp: Stamp) -> int:
    """Return the checksum of the etag in a stamp, which is 0 if there was none."""
    return stamp >> 128 & 0xFFFFFFFF


def modified_ns(stamp: Stamp) -> int:
    """Return the modified time in a stamp, in nanoseconds."""
    return (stamp + (1 << 63) & LOW_64) - (1 << 63)


def modified_at(stamp: Stamp) -> datetime:
    """Return the modified time in a stamp."""
    return EPOCH + timedelta(microseconds=modified_ns(stamp) // 1000)


def cause_of(error: BaseException) -> str:
    """Put a library's error on one line. Some have no text."""
    # A cloud's reply may echo the request, with its key id and signature. Only its code is kept.
    text, _, reply = str(error).partition("\n\nDebug source")[0].partition("<?xml")
    code = reply.partition("<Code>")[2].partition("<")[0]
    return " ".join([*text.split(), code]).rstrip(". ") or type(error).__name__


class ListAgainError(Exception):
    """A listing broke off because its store changed method. A new one will work."""


class Writing(NamedTuple):
    """
    What a store can tell of whether a file is finished.

    :param is_open: Whether something has it open for writing, or ``None`` if the store cannot tell.
    :param unchanged_for: How many seconds it is sure to have been as it is.
    """

    is_open: bool | None = None
    unchanged_for: float = 0


class Store(Protocol):
    """A folder. Paths are relative to it."""

    atomic: bool
    """Whether a file appears only once it is whole, as in an object store."""

    reads_in_parallel: bool = False
    """Whether several threads may call ``read`` at once, and gain by it."""

    def walk(self, skip: Callable[[str], object]) -> Listing:
        """
        List every file, or raise: a listing is never partial. Folders whose name ``skip`` picks may be left out.

        :raises FileNotFoundError: If the folder itself is not there.
        """
        ...

    def list_from(self, path: str) -> Listing | None:
        """List the files that sort at or after ``path``, or return ``None`` if that takes a whole listing."""
        return None

    def stamp(self, path: str) -> Stamp | None:
        """Return one file's stamp, or ``None`` if it is not there."""
        ...

    def same_version(self, old: Stamp, new: Stamp) -> bool:
        """Return whether two stamps of a file, though they may differ, stand for one upload. It asks no server."""
        return old == new

    def confirm_empty(self, path: str, stamp: Stamp) -> Stamp | None:
        """Return the stamp of what was listed as an empty file, or ``None`` if it only marks a folder."""
        return stamp

    def arrived_ns(self, path: str, stamp: Stamp) -> int:
        """Return when a file came to be here, as well as the store can tell."""
        return modified_ns(stamp)

    def writing(self, path: str, stamp: Stamp) -> Writing:
        """Return whether a file is still being written."""
        return Writing()

    def find_broken_link(self, paths: Iterable[str]) -> str | None:
        """Return a link above one of these missing files whose folder has vanished, if there is one."""
        return None

    def read(self, path: str) -> bytes:
        """Return one file's content."""
        ...

    def is_mounted(self) -> bool:
        """Return whether the folder is a mount point, which looks empty once its volume is gone."""
        return False
