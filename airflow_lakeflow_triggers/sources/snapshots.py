"""
A folder's cursor is a snapshot of it. Each listing is compared with that, never with a time watermark.

An entry is the stamp of a file that has been dealt with, or one of these, which no stamp equals:

- under ``ROOT``, whether the folder is a mount point, and the filters that it was last seen through;
- ``{"released": stamp, "kind": ...}`` for a file that a marker has released and no run has yet;
- ``{"releases_until": nanoseconds}`` for a marker that was half-way through its files in format 1.

A file that waits for a marker, or is still being written, has no entry yet.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import filterfalse, islice

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.base import Cursor
from airflow_lakeflow_triggers.sources.filters import FileFilter, folders_skipped_by
from airflow_lakeflow_triggers.sources.stores.base import ListAgainError, Listing, Stamp, Store

MAX_FILES = 2_000_000
ROOT = ""
"""No file has this path."""

_PARALLEL_LOOKS = 8

Differences = dict[str, Stamp | None]
"""The stamp that each file has now, or ``None`` if it has gone."""


class Comparer:
    """Finds how a folder differs from its cursor, or raises: a fault never looks like a deletion."""

    def __init__(
        self, store: Store, filters: Sequence[FileFilter], progress: Callable[[Listing], Listing]
    ) -> None:
        self._store = store
        self._filters = filters
        self._progress = progress
        self._skip = folders_skipped_by(
            frozenset((each.spec.ignore, each.spec.recursive) for each in filters)
        )

    def compare_some(self, cursor: Cursor, paths: Iterable[str]) -> Differences:
        """Look at some paths alone."""
        wanted = list(filterfalse(self._is_ignored, paths))
        with ThreadPoolExecutor(_PARALLEL_LOOKS) as pool:
            stamps = zip(wanted, pool.map(self._store.stamp, wanted), strict=True)
            return {path: stamp for path, stamp in stamps if stamp != cursor.get(path)}

    def compare(self, cursor: Cursor) -> Differences | None:
        """List the folder. Return ``None`` if it does not exist yet."""
        unseen = dict(cursor)
        was_mounted = unseen.pop(ROOT, {}).get("mounted")
        known = len(unseen)
        take = unseen.pop
        try:
            listing = self._progress(self._store.walk(self._skip))
            differences: Differences = {
                path: stamp for path, stamp in islice(listing, MAX_FILES) if take(path, None) != stamp
            }
            if next(listing, None):
                raise SourceError(
                    f"it holds more than {MAX_FILES:,} files, the limit for one watcher. "
                    "Watch a smaller folder, or move old files out."
                )
        except ListAgainError:
            return self.compare(cursor)
        except FileNotFoundError:
            if not known:
                return None
            raise SourceError(
                f"the folder has vanished with its {known:,} files. Mount it again or, if they are "
                "really gone, create it empty."
            ) from None
        if unseen and was_mounted and len(unseen) == known and not self._store.is_mounted():
            raise SourceError(f"the volume that held its {known:,} files is not mounted. Mount it again.")
        if link := self._store.find_broken_link(filterfalse(self._is_ignored, unseen)):
            raise SourceError(f"the link {link} leads nowhere now. Restore its folder, or remove the link.")
        differences.update(dict.fromkeys(unseen))
        return differences

    def _is_ignored(self, path: str) -> bool:
        return all(each.ignores(path) for each in self._filters)
