"""Files below a folder: each listing is compared with a snapshot, never with a time watermark."""

import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import filterfalse, islice
from urllib.parse import quote

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.base import Change, Cursor, Details, Poll, Position
from airflow_lakeflow_triggers.sources.filters import FileFilter
from airflow_lakeflow_triggers.sources.markers import marked
from airflow_lakeflow_triggers.sources.stores.base import (
    ListAgainError,
    Listing,
    Stamp,
    Store,
    make_stamp,
    modified_at,
    modified_ns,
    nanoseconds,
    size_of,
)
from airflow_lakeflow_triggers.specs.files import FileArrival, FileEvent

MAX_FILES = 2_000_000
SETTLE_SECONDS = 1.0
_PARALLEL_LOOKS = 8
# Tools that copy a folder take its marker in any order.
_SEEN_TOGETHER = timedelta(seconds=5)

# No file has this path. The entry shows that a baseline was taken, and says what the folder is.
ROOT = ""
_FOLDER, _MOUNT = "folder", "mount"

Differences = dict[str, Stamp | None]


@dataclass(frozen=True, slots=True)
class FileChange(Change):
    """A change to a file. While it is held, later changes fold into it, so a run gets the net effect."""

    kind: FileEvent = "created"
    current: Details | None = None

    def absorb(self, later: Change) -> Change | None:
        is_tidied_marker = self.releases is not None and self.details is None and later.silent
        if not isinstance(later, FileChange) or self.kind == "deleted" or is_tidied_marker:
            return Change.absorb(self, later)
        if later.kind == "deleted":
            return Change(self.key, None) if self.kind == "created" else later
        details = self.details and later.current and {**later.current, "kind": self.kind}
        return replace(later, kind=self.kind, details=details)


class FileSource:
    """
    Reports files that were created, modified or deleted.

    :param settle: Whether a file must be unchanged at a second look before it is reported.
    :param pass_unmatched: Whether files that fail the filters enter the cursor, so that widening a filter
        does not fire old files. Without it they stay new until a filter matches them.
    :param progress: Wraps each listing, to watch it go by.
    """

    def __init__(
        self,
        spec: FileArrival,
        store: Store,
        *,
        settle: bool = True,
        pass_unmatched: bool = True,
        progress: Callable[[Listing], Listing] = iter,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._spec = spec
        self._store = store
        self._filter = FileFilter(spec)
        self._settle = settle
        self._pass_unmatched = pass_unmatched
        self._progress = progress
        self._clock = clock
        self._unsettled: dict[str, tuple[Stamp | None, float]] = {}
        self._first_markers: Differences | None = None

    def needs_listing(self, paths: Iterable[str]) -> bool:
        """Return whether a marker is in play, so that a look at these paths alone would not do."""
        return bool(self._unsettled) or any(self._filter.released_by(path) is not None for path in paths)

    def poll(self, cursor: Cursor, since: datetime, only: Iterable[str] | None = None) -> Poll:
        """List the folder, or look at ``only`` some paths."""
        found = self._compare(cursor) if only is None else self._compare_some(cursor, only)
        differences = found or {}
        passed: dict[str, Position] = {}
        if cursor.get(ROOT) != _MOUNT and (differences or ROOT not in cursor):
            root = _MOUNT if self._store.is_mounted() else _FOLDER
            if cursor.get(ROOT) != root:
                passed[ROOT] = root

        baseline_until = None if ROOT in cursor else nanoseconds(since)
        candidates: Differences = {}
        unmatched: Differences = {}
        for path, stamp in differences.items():
            if self._filter.ignores(path):
                continue
            if self._filter.released_by(path) is None:
                if not self._filter.matches(path):
                    (passed if self._pass_unmatched else unmatched)[path] = stamp
                    continue
                if self._spec.ignore_empty and stamp is not None and not size_of(stamp):
                    continue
            if only is None and stamp is not None and not size_of(stamp):
                stamp = self._store.confirm_empty(path, stamp)
                if stamp == cursor.get(path):
                    continue
            if baseline_until is not None and stamp is not None and modified_ns(stamp) <= baseline_until:
                passed[path] = stamp
            else:
                candidates[path] = stamp

        if self._first_markers is None:
            markers = (path for path in candidates if self._filter.released_by(path) is not None)
            self._first_markers = {path: candidates[path] for path in markers}
        changes = [self._change(path, candidates[path], cursor) for path in self._settled(candidates)]
        # Markers go last, so that they release the files that were seen with them.
        changes.sort(key=lambda each: (each.releases is not None, modified_ns(each.position or 0), each.key))
        passed |= self._released_ahead(unmatched, changes)
        return Poll(changes, passed, unsettled=frozenset(self._unsettled), missing=found is None)

    def _released_ahead(self, unmatched: Differences, changes: list[FileChange]) -> Cursor:
        """Note, as their stamps' complements, the files that a marker releases and today's filters miss."""
        if not (markers := [each for each in changes if each.releases is not None]):
            return {}
        files = [
            Change(path, ~stamp, at=self._time_of(path, stamp)) for path, stamp in unmatched.items() if stamp
        ]
        return {each.key: each.position for each in marked([*files, *markers]) if each.key in unmatched}

    def _time_of(self, path: str, stamp: Stamp) -> datetime:
        # A time from a clock that runs ahead would put a file after its marker.
        return min(modified_at(stamp), self._store.arrived_at(path, stamp))

    def _compare_some(self, cursor: Cursor, paths: Iterable[str]) -> Differences:
        wanted = [path for path in paths if not self._filter.ignores(path)]
        with ThreadPoolExecutor(_PARALLEL_LOOKS) as pool:
            stamps = zip(wanted, pool.map(self._store.stamp, wanted), strict=True)
            return {path: stamp for path, stamp in stamps if stamp != cursor.get(path)}

    def _compare(self, cursor: Cursor) -> Differences | None:
        """Return the new stamp of each file that differs from the cursor, or ``None`` if there is no folder yet."""
        unseen = dict(cursor)
        unseen.pop(ROOT, None)
        known = len(unseen)
        take = unseen.pop
        try:
            listing = self._progress(self._store.walk(self._filter.ignores_name))
            differences: Differences = {
                path: stamp for path, stamp in islice(listing, MAX_FILES) if take(path, None) != stamp
            }
            if next(listing, None):
                raise SourceError(
                    f"it holds more than {MAX_FILES:,} files, the limit for one watcher. "
                    "Watch a smaller folder, or move old files out."
                )
        except ListAgainError:
            return self._compare(cursor)
        except FileNotFoundError:
            if not known:
                return None
            raise SourceError(
                f"the folder has vanished with its {known:,} files. Mount it again or, if they are "
                "really gone, create it empty."
            ) from None
        if unseen and cursor.get(ROOT) == _MOUNT and len(unseen) == known and not self._store.is_mounted():
            raise SourceError(f"the volume that held its {known:,} files is not mounted. Mount it again.")
        if link := self._store.find_broken_link(filterfalse(self._filter.ignores, unseen)):
            raise SourceError(f"the link {link} leads nowhere now. Restore its folder, or remove the link.")
        differences.update(dict.fromkeys(unseen))
        return differences

    def _settled(self, candidates: Differences) -> list[str]:
        """Return the paths that may be reported now, and remember the rest for a second look."""
        if not self._settle:
            return list(candidates)
        now = self._clock()
        waiting, scopes = {}, {}
        for path, stamp in candidates.items():
            seen = self._unsettled.get(path)
            if seen is None or seen[0] != stamp:
                seen = (stamp, now)
            # A listing is not one instant: files written before a marker are only sure to be in the next.
            if (scope := self._filter.released_by(path)) is not None and now - seen[1] >= SETTLE_SECONDS:
                scopes[path] = (scope, seen)
            elif (scope is not None or not self._store.atomic) and now - seen[1] < SETTLE_SECONDS:
                waiting[path] = seen
        writing = list(waiting)
        for path, (scope, seen) in scopes.items():
            if any(other.startswith(scope) for other in writing):
                waiting[path] = seen
        self._unsettled = waiting
        return [path for path in candidates if path not in waiting]

    def _change(self, path: str, stamp: Stamp | None, cursor: Cursor) -> FileChange:
        kind: FileEvent = (
            "deleted" if stamp is None else "modified" if cursor.get(path, -1) >= 0 else "created"
        )
        at = None if stamp is None else modified_at(stamp)
        if (scope := self._filter.released_by(path)) is not None:
            return self._marking(FileChange(path, stamp, at=at, kind=kind), scope, cursor)
        details = {
            "kind": kind,
            **_name(f"{self._spec.url.rstrip('/')}/{path}"),
            "size": None if stamp is None else size_of(stamp),
            "modified_at": at and at.isoformat(),
        }
        change = FileChange(
            path, stamp, details if kind in self._spec.events else None, at, kind=kind, current=details
        )
        if self._spec.marker and stamp is not None:
            # A file that a marker has released ahead is its own marker.
            own_scope = path if cursor.get(path) == ~stamp and change.details else None
            return replace(change, at=self._time_of(path, stamp), releases=own_scope)
        return change

    def _marking(self, marker: FileChange, scope: str, cursor: Cursor) -> FileChange:
        """
        Say what a marker releases.

        While its files are being given to runs, its entry is the complement of when it arrived. The rest of them
        then follow a restart, even if the first run has deleted the marker.
        """
        if marker.position is None:
            if (stored := cursor[marker.key]) >= 0:
                return marker
            return replace(marker, releases=scope, until=modified_at(~stored) + _SEEN_TOGETHER)
        arrived = max(modified_at(marker.position), self._store.arrived_at(marker.key, marker.position))
        # If it came while nobody was looking, only times can tell its files from the next batch's.
        came_unseen = (self._first_markers or {}).get(marker.key) == marker.position
        until = arrived + _SEEN_TOGETHER if came_unseen else None
        return replace(
            marker, releases=scope, until=until, once_released=~make_stamp(0, nanoseconds(arrived))
        )


def _name(path: str) -> Details:
    """Name a file in valid JSON. A name that is not text is shown with escapes, and given exactly as well."""
    raw = os.fsencode(path)
    shown = raw.decode(errors="backslashreplace").replace("\0", r"\x00")
    return {"path": path} if shown == path else {"path": shown, "raw_path": quote(raw)}
