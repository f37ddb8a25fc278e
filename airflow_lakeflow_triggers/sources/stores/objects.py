"""
A prefix in an object store.

Listing goes through obstore, at a twentieth of the CPU of the clouds' own SDKs. The SDK takes over for
settings that obstore cannot follow, and for keys that it cannot represent, such as one with ``//`` in it.
Both give the same stamps, so the switch fires nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import batched
from typing import Any, NamedTuple, Protocol

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.stores.base import (
    ListAgainError,
    Listing,
    Stamp,
    Store,
    cause_of,
    make_stamp,
    modified_ns,
    size_of,
    tag_of,
)
from airflow_lakeflow_triggers.sources.stores.ranges import PAGE_KEYS, Page, RangeLister

_NATIVE_RANGES = 32
_SDK_RANGES = 10  # As many connections as an SDK keeps open.


class Blob(NamedTuple):
    """
    An object, as an SDK describes it. Only Azure gives the fields after ``etag``.

    :param content: What stays the same until it is uploaded again, or nothing if that is not known.
    :param labels: Its metadata, as text.
    :param can_grow: Whether it is of a kind that is created first, and written afterwards.
    """

    key: str
    size: int
    modified: datetime
    etag: str
    content: str = ""
    labels: str = ""
    can_grow: bool = False


class Bucket(Protocol):
    """A bucket or container, through its cloud's SDK."""

    login: str
    """How errors name the login."""

    starts_at_a_key: bool
    """Whether a listing is in the order of its keys, and can start at any of them."""

    def native(self) -> Any:
        """Return the same bucket as an obstore store, or ``None`` if obstore cannot reach it in the same way."""
        ...

    def list(self, prefix: str, start_after: str | None) -> Iterator[Blob]:
        """List the objects under a prefix. It may include those up to ``start_after``."""
        ...

    def head(self, key: str) -> Blob | None:
        """Describe one object. What only marks a folder is none."""
        ...

    def read(self, key: str) -> bytes:
        """Return one object's content."""
        ...


class ObjectStore(Store):
    """The objects under one prefix."""

    atomic = True
    reads_in_parallel = True

    def __init__(self, bucket: Bucket, prefix: str) -> None:
        self._bucket = bucket
        self._prefix = f"{prefix}/" if prefix else ""
        self._native = bucket.native()
        self._native_lister = RangeLister(self._native_pages, _NATIVE_RANGES)
        self._sdk_lister = RangeLister(self._sdk_pages, _SDK_RANGES)
        self._markers: set[tuple[str, Stamp]] = set()

    def walk(self, skip: Callable[[str], object]) -> Listing:
        return self._list(None)

    def list_from(self, path: str) -> Listing | None:
        if not (self._native or self._bucket.starts_at_a_key):
            return None
        return self._list(self._prefix + path[:-1])

    def _list(self, start_after: str | None) -> Listing:
        return self._list_natively(start_after) if self._native else self._list_by_sdk(start_after)

    def _list_natively(self, start_after: str | None) -> Listing:
        try:
            yield from self._files(self._native_lister, start_after)
        except Exception as error:
            # obstore gives this no type of its own in a listing.
            if type(error).__name__ == "InvalidPathError" or "Could not parse path" in str(error):
                self._native = None
                raise ListAgainError from error
            raise self._explain(error) from error

    def _list_by_sdk(self, start_after: str | None) -> Listing:
        with self._explaining():
            yield from self._files(self._sdk_lister, start_after)

    def _files(self, lister: RangeLister, start_after: str | None) -> Listing:
        can_split = start_after is None and self._bucket.starts_at_a_key
        cut = len(self._prefix)
        for page in lister.pages() if can_split else lister.pages_after(start_after):
            yield from [
                (key[cut:], stamp)
                for key, stamp in zip(page.keys, page.stamps, strict=True)
                if len(key) > cut
            ]

    def _native_pages(self, start_after: str | None) -> Iterator[Page]:
        from arro3.core import DataType

        for batch in self._native.list(
            self._prefix or None, offset=start_after, chunk_size=PAGE_KEYS, return_arrow=True
        ):
            keys, sizes, etags = (batch[name].to_pylist() for name in ("path", "size", "e_tag"))
            seconds = batch["last_modified"].cast(DataType.timestamp("s", tz="UTC"))
            times = seconds.cast(DataType.timestamp("ns", tz="UTC")).cast(DataType.int64()).to_pylist()
            yield Page(keys, sizes, list(map(make_stamp, sizes, times, etags, strict=True)))

    def _sdk_pages(self, start_after: str | None) -> Iterator[Page]:
        for batch in batched(self._bucket.list(self._prefix, start_after), PAGE_KEYS, strict=False):
            files = [blob for blob in batch if not blob.key.endswith("/")]
            yield Page(
                [each.key for each in files], [each.size for each in files], list(map(self._stamp, files))
            )

    def _stamp(self, blob: Blob) -> Stamp:
        # In whole seconds, which is all that a HEAD request gives.
        return make_stamp(blob.size, int(blob.modified.timestamp()) * 10**9, blob.etag)

    def stamp(self, path: str) -> Stamp | None:
        with self._explaining():
            blob = self._bucket.head(self._prefix + path)
        return blob and self._stamp(blob)

    def confirm_empty(self, path: str, stamp: Stamp) -> Stamp | None:
        # obstore drops the slash that ends a folder marker's key.
        if not self._native:
            return stamp
        if (path, stamp) in self._markers:
            return None
        if (real := self.stamp(path)) is None:
            self._markers.add((path, stamp))
        return real

    def read(self, path: str) -> bytes:
        key = self._prefix + path
        with self._explaining():
            return bytes(self._native.get(key).bytes()) if self._native else self._bucket.read(key)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Not least a missing bucket, which must not pass for a folder that is yet to be made.
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> SourceError:
        return SourceError(
            f"{self._bucket.login} cannot read the bucket ({cause_of(error)}). Check the bucket's name, and the "
            "connection's keys, rights and endpoint."
        )


class GcsStore(ObjectStore):
    """Objects whose stamps hold their generation, and when it was created."""

    def same_version(self, old: Stamp, new: Stamp) -> bool:
        if tag_of(old):
            return old == new
        # Format 1 stored no generation, and the time of the last change of any kind.
        return size_of(old) == size_of(new) and modified_ns(new) <= modified_ns(old)
