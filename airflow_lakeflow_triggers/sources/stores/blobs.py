"""
A prefix in Azure Storage.

Setting a blob's metadata gives it a new time and etag, exactly as an upload does. To tell the two apart, a stamp also
holds checksums of the content and the metadata. Only the SDK gives those, so obstore's cheap listing finds the blobs
that have changed, and the SDK describes them.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Protocol
from zlib import crc32

from airflow_lakeflow_triggers.sources.stores.base import Listing, Stamp, size_of
from airflow_lakeflow_triggers.sources.stores.objects import Blob, Bucket, ObjectStore

# Where the checksums lie, above the bits that make_stamp fills. Stamps are stored, so these must not move.
_CONTENT_BIT, _LABELS_BIT = 160, 192
_BRIEF = (1 << _CONTENT_BIT) - 1

# Asking about one blob costs about as much as listing twenty, and a few are not worth a listing.
_LISTED_FOR_ONE_QUESTION, _FEW = 20, 100
_QUESTIONS_AT_ONCE = 8


class Container(Bucket, Protocol):
    """A container, through Azure's SDK."""

    def is_flat(self) -> bool:
        """Return whether the account surely has no hierarchical namespace."""
        ...


class BlobStore(ObjectStore):
    """The blobs under one prefix."""

    def __init__(self, container: Container, prefix: str) -> None:
        super().__init__(container, prefix)
        self._container = container
        self._known: dict[str, Stamp] = {}
        self._has_growing_blobs = False

    @property
    def atomic(self) -> bool:  # type: ignore[override]
        """Data Lake Storage lists a file as soon as it is created, and its content only as that is flushed."""
        return self._is_flat and not self._has_growing_blobs

    @cached_property
    def _is_flat(self) -> bool:
        with self._explaining():
            return self._container.is_flat()

    def walk(self, skip: Callable[[str], object]) -> Listing:
        found: dict[str, Stamp] = {}
        for path, stamp in self._list(None) if self._known else self._list_by_sdk(None):
            found[path] = stamp
            yield path, stamp
        self._known = found

    def _list_natively(self, start_after: str | None) -> Listing:
        changed: dict[str, Stamp] = {}
        for path, brief in super()._list_natively(start_after):
            stamp = self._known.get(path)
            if stamp is not None and stamp & _BRIEF == brief:
                yield path, stamp
            elif (path, brief) not in self._markers:
                changed[path] = brief
        described = self._describe(changed)
        self._markers.update(each for each in changed.items() if each[0] not in described)
        self._known.update(described)
        yield from described.items()

    def _describe(self, changed: dict[str, Stamp]) -> dict[str, Stamp]:
        if len(changed) > max(_FEW, len(self._known) // _LISTED_FOR_ONE_QUESTION):
            return {path: stamp for path, stamp in self._list_by_sdk(None) if path in changed}
        with ThreadPoolExecutor(_QUESTIONS_AT_ONCE) as pool:
            stamps = zip(changed, pool.map(self.stamp, changed), strict=True)
            return {path: stamp for path, stamp in stamps if stamp is not None}

    def _stamp(self, blob: Blob) -> Stamp:
        self._has_growing_blobs |= blob.can_grow
        content, labels = crc32(blob.content.encode()), crc32(blob.labels.encode())
        return labels << _LABELS_BIT | content << _CONTENT_BIT | super()._stamp(blob)

    def same_version(self, old: Stamp, new: Stamp) -> bool:
        if old & _BRIEF == new & _BRIEF:
            return True
        old_content, new_content = (stamp >> _CONTENT_BIT & 0xFFFFFFFF for stamp in (old, new))
        has_same_content = old_content != 0 and old_content == new_content and size_of(old) == size_of(new)
        # The same bytes uploaded again, as a flag file is, have the same metadata as before, or none.
        is_relabelled = new >> _LABELS_BIT not in (old >> _LABELS_BIT, 0)
        return has_same_content and is_relabelled

    def confirm_empty(self, path: str, stamp: Stamp) -> Stamp | None:
        return stamp
