"""
Files below a folder, for all the triggers of a DAG that watch it.

Each look sorts the differences from the cursor, lets markers release their files, and reports those that
are finished. What it does not report stays out of the cursor, and so is found again.
"""

import heapq
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from airflow_lakeflow_triggers.sources.base import Cursor, Poll, Position, Sample
from airflow_lakeflow_triggers.sources.file_changes import FileChange, describe_file
from airflow_lakeflow_triggers.sources.filters import FileFilter
from airflow_lakeflow_triggers.sources.markers import Marker, Markers
from airflow_lakeflow_triggers.sources.opening import Opening
from airflow_lakeflow_triggers.sources.settling import SECOND_LOOK, Settling
from airflow_lakeflow_triggers.sources.snapshots import ROOT, Comparer, Differences
from airflow_lakeflow_triggers.sources.stores.base import (
    Stamp,
    Store,
    modified_at,
    modified_ns,
    nanoseconds,
    size_of,
)
from airflow_lakeflow_triggers.specs.files import FileArrival, FileEvent

MOST_HELD = 20_000
"""A watcher reports more than this only as runs take the first, so that its memory is bounded."""

_FILTER_OPTIONS = {
    "pattern",
    "prefix",
    "suffix",
    "case_sensitive",
    "recursive",
    "ignore",
    "ignore_empty",
    "marker",
}

Filters = tuple[FileFilter, ...]


@dataclass
class _Sorted:
    """
    One look's differences, by what becomes of each.

    :param ready: The files that need no marker, or have had it, and the filters that want each.
    :param unmarked: For each trigger with a marker, the files that wait for one.
    """

    stamps: Differences
    ready: dict[str, Filters] = field(default_factory=dict)
    unmarked: dict[FileFilter, Differences] = field(default_factory=dict)
    markers: dict[FileFilter, list[Marker]] = field(default_factory=dict)
    passed: dict[str, Position] = field(default_factory=dict)
    noted: dict[str, Position] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)


class FileSource:
    """Reports files that were created, modified or deleted."""

    def __init__(self, opening: Opening[FileArrival], store: Store) -> None:
        self._opening = opening
        self._store = store
        self._looks_once = opening.purpose in ("probe", "replay")
        self._filters = tuple(map(FileFilter, opening.specs))
        self._comparer = Comparer(store, self._filters, opening.progress)
        self._settling = Settling(store, opening.sightings)
        self._markers = {each: Markers(each, store) for each in self._filters if each.spec.marker}
        # Returns the first of equal values, so that a million files hold one object among them.
        self._shared: Callable[[Any], Any] = cache(lambda value: value)
        self._options = [spec.model_dump(mode="json", include=_FILTER_OPTIONS) for spec in opening.specs]
        self._left_over = 0
        self._unmarked: set[str] = set()

    def needs_listing(self, paths: Iterable[str]) -> bool:
        """Return whether a look at these paths alone would not do."""
        in_play = any(markers.pending for markers in self._markers.values())
        return (
            in_play
            or bool(self._left_over)
            or any(each.is_marker(path) for each in self._markers for path in paths)
        )

    def poll(self, cursor: Cursor, since: datetime, only: Collection[str] | None = None) -> Poll:
        """List the folder, or look at ``only`` some paths."""
        if only is None:
            differences = self._comparer.compare(cursor)
        else:
            differences = self._comparer.compare_some(cursor, {*only, *self._settling.unfinished})
        now = self._opening.clock().timestamp()
        self._settling.begin_look(now)
        found = self._sort(differences or {}, cursor, since, now)
        if only is None:
            for file_filter in self._markers:
                self._release(file_filter, found, cursor, since, now)
            self._pass_used_markers(found)
        not_looked_at = set() if only is None else self._unmarked.difference(only)
        self._unmarked = not_looked_at.union(*found.unmarked.values())
        self._describe_folder(found, cursor)

        chosen = self._fit(found)
        finished = [path for path in chosen if self._is_finished(path, found.stamps[path], found.ready[path])]
        changes = [self._change(path, found, cursor) for path in finished]
        changes.sort(key=lambda change: (modified_ns(change.position or 0), change.key))

        unfinished = self._settling.unfinished
        stirred = {each.spec.key for path in unfinished for each in found.ready.get(path, ())}
        left_over, before = len(found.ready) - len(chosen), self._left_over
        if left_over != before:
            stirred.update(each.spec.key for filters in set(found.ready.values()) for each in filters)
        self._left_over = left_over
        markers = " or ".join(str(each.spec.marker) for each in self._markers)
        withheld = {
            "files that are still being written": Sample.of(unfinished),
            f"the marker {markers}": Sample.of(self._unmarked),
            "a free run": Sample(left_over),
        }
        return Poll(
            changes,
            found.passed,
            noted=found.noted,
            unsettled={*unfinished, *(path for path in self._unmarked if path in cursor)},
            stirred=stirred,
            withheld={reason: sample for reason, sample in withheld.items() if sample.total},
            unmatched=Sample.of(found.unmatched),
            again_in=self._again_in(),
            more=bool(left_over),
            missing=differences is None,
        )

    def _sort(self, differences: Differences, cursor: Cursor, since: datetime, now: float) -> _Sorted:
        found = _Sorted(differences)
        found.unmarked = {each: {} for each in self._markers}
        found.markers = {each: [] for each in self._markers}
        is_first = ROOT not in cursor
        baseline_ns = {each: nanoseconds(each.spec.since or since) for each in self._filters}
        was_hidden = self._hidden_before(cursor)
        for path, stamp in differences.items():
            looking = [each for each in self._filters if not each.ignores(path)]
            if not looking:
                continue
            entry = cursor.get(path)
            if isinstance(entry, int) and stamp is not None and self._store.same_version(entry, stamp):
                # The same upload under a new stamp. If its change is held, the stamp must move only with that.
                (found.passed if path in self._opening.held else found.noted)[path] = stamp
                continue
            if self._markers and self._sort_marker(path, stamp, entry, looking, found, now):
                continue
            matching = [each for each in looking if each.matches(path)]
            if not matching:
                self._sort_unmatched(path, stamp, entry, found, is_first=is_first)
                continue
            if stamp is not None and not size_of(stamp):
                matching = [each for each in matching if not each.spec.ignore_empty]
                if not matching:
                    continue
                stamp = differences[path] = self._store.confirm_empty(path, stamp)
                if stamp == entry:
                    continue
            if is_first and stamp is not None:
                # Without since, an old file that no marker has released is part of an unfinished batch.
                matching = [
                    each
                    for each in matching
                    if modified_ns(stamp) > baseline_ns[each] or (each.spec.marker and not each.spec.since)
                ]
            if not matching or (was_hidden and was_hidden(path, stamp)) or _never_reported(entry, stamp):
                found.passed[path] = stamp
            else:
                self._sort_wanted(path, stamp, entry, matching, found)
        return found

    def _sort_marker(
        self,
        path: str,
        stamp: Stamp | None,
        entry: Position,
        looking: list[FileFilter],
        found: _Sorted,
        now: float,
    ) -> bool:
        """Return whether the file is a marker. One trigger's marker is no other's data."""
        marking = [each for each in looking if each.is_marker(path)]
        until = entry.get("releases_until") if isinstance(entry, dict) else None
        for each in marking:
            if stamp is None and until is None:
                found.passed[path] = None
            else:
                found.markers[each].append(self._markers[each].sight(path, stamp, now, until))
        return bool(marking)

    def _sort_unmatched(
        self, path: str, stamp: Stamp | None, entry: Position, found: _Sorted, *, is_first: bool
    ) -> None:
        if self._opening.purpose == "watcher":
            found.passed[path] = stamp
            if not is_first and stamp is not None and size_of(stamp):
                found.unmatched.append(path)
        elif not _is_released(entry, stamp):
            # A sensor's filters may be templated, so a file that they miss today must still be new tomorrow.
            for files in found.unmarked.values():
                files[path] = stamp

    def _sort_wanted(
        self, path: str, stamp: Stamp | None, entry: Position, matching: list[FileFilter], found: _Sorted
    ) -> None:
        firing = [each for each in matching if _kind(entry, stamp) in each.spec.events]
        # A trigger that this kind of change does not fire must not take it from one that waits for a marker.
        matching = firing or matching
        is_tidying = stamp is None and not firing
        if not (is_tidying or _is_released(entry, stamp) or self._opening.purpose == "replay"):
            for each in matching:
                if each.spec.marker:
                    found.unmarked[each][path] = stamp
            matching = [each for each in matching if not each.spec.marker]
        if matching:
            found.ready[path] = self._shared(tuple(matching))

    def _release(
        self, file_filter: FileFilter, found: _Sorted, cursor: Cursor, since: datetime, now: float
    ) -> None:
        """Let one trigger's markers release their files, and use up each whose files are all finished."""
        markers, files, sighted = (
            self._markers[file_filter],
            found.unmarked[file_filter],
            found.markers[file_filter],
        )
        if ROOT not in cursor:
            baseline_ns = nanoseconds(file_filter.spec.since or since)
            old = {each.path: each for each in sighted if modified_ns(each.stamp or 0) <= baseline_ns}
            sighted = [each for each in sighted if each.path not in old]
            found.passed.update({path: marker.stamp for path, marker in old.items()})
            for path in markers.covered(old.values(), files):
                if modified_ns(files[path] or 0) <= baseline_ns:
                    found.passed[path] = files.pop(path)
        due = markers.advance(sighted, files, now, at_once=self._looks_once)
        if self._opening.purpose == "sensor":
            markers.trust_times(now)
        for marker in due:
            its_files = {path: stamp for path, stamp in (marker.files or {}).items() if path in files}
            finished = [self._is_finished(path, stamp, (file_filter,)) for path, stamp in its_files.items()]
            if not all(finished):
                continue
            markers.use_up(marker)
            for path, stamp in its_files.items():
                del files[path]
                found.noted[path] = {"released": stamp, "kind": _kind(cursor.get(path), stamp)}
                if file_filter.matches(path):
                    found.ready[path] = self._shared((*found.ready.get(path, ()), file_filter))

    def _pass_used_markers(self, found: _Sorted) -> None:
        """Put each marker in the cursor once every trigger has used it, and no sooner: it is then never found again."""
        pending = {key for markers in self._markers.values() for key in markers.pending}
        for markers in self._markers.values():
            found.passed.update(key for key in markers.used if key not in pending)
            markers.used = {key: None for key in markers.used if key in pending}

    def _fit(self, found: _Sorted) -> Collection[str]:
        """Return the oldest of the ready files that there is room for, and any that update a held change."""
        specs, held = self._opening.specs, self._opening.held
        if self._opening.purpose != "watcher" or any(spec.coalesce for spec in specs):
            return found.ready
        most = max(MOST_HELD, *(max(2 * spec.batch_size, spec.min_count) for spec in specs))
        if len(held) + len(found.ready) <= most:
            return found.ready
        oldest = heapq.nsmallest(
            most - len(held), found.ready, key=lambda path: modified_ns(found.stamps[path] or 0)
        )
        return {*oldest, *(path for path in found.ready if path in held)}

    def _is_finished(self, path: str, stamp: Stamp | None, filters: Filters) -> bool:
        if self._looks_once:
            return True
        settle = max((each.spec.settle for each in filters if each.spec.settle is not None), default=None)
        return self._settling.is_finished(
            path, stamp, settle, marked=any(each.spec.marker for each in filters)
        )

    def _again_in(self) -> timedelta | None:
        pending = (marker for markers in self._markers.values() for marker in markers.pending.values())
        seconds = SECOND_LOOK if any(marker.files is None for marker in pending) else self._settling.again_in
        return None if seconds is None else timedelta(seconds=seconds)

    def _change(self, path: str, found: _Sorted, cursor: Cursor) -> FileChange:
        stamp = found.stamps[path]
        kind = _kind(cursor.get(path), stamp)
        wanted_by = self._shared(
            frozenset(each.spec.key for each in found.ready[path] if kind in each.spec.events)
        )
        details = describe_file(f"{self._opening.spec.url.rstrip('/')}/{path}", kind, stamp)
        at = None if stamp is None else modified_at(stamp)
        return FileChange(path, stamp, details if wanted_by else None, at, wanted_by, kind, details)

    def _describe_folder(self, found: _Sorted, cursor: Cursor) -> None:
        """Keep the root's entry true. That it exists also shows that a baseline was taken."""
        root = cursor.get(ROOT, {})
        mounted = root.get("mounted") or ((bool(found.stamps) or not root) and self._store.is_mounted())
        if root != (entry := {"mounted": mounted, "filters": self._options}):
            found.passed[ROOT] = entry

    def _hidden_before(self, cursor: Cursor) -> Callable[[str, Stamp | None], bool] | None:
        """If the filters have changed, return a test for the files that the old ones kept out of the cursor."""
        stored = cursor.get(ROOT, {}).get("filters")
        if stored in (None, self._options) or self._opening.purpose != "watcher":
            return None
        old = [FileFilter(self._opening.spec.model_copy(update=options)) for options in stored]

        def was_hidden(path: str, stamp: Stamp | None) -> bool:
            if stamp is None:
                return False
            looking = [each for each in old if not each.ignores(path)]
            ignoring_empty = [each.spec.ignore_empty for each in looking if each.matches(path)]
            return not looking or (not size_of(stamp) and bool(ignoring_empty) and all(ignoring_empty))

        return was_hidden


def _is_released(entry: Position, stamp: Stamp | None) -> bool:
    return isinstance(entry, dict) and "released" in entry and entry["released"] == stamp


def _never_reported(entry: Position, stamp: Stamp | None) -> bool:
    """Return whether a file has gone between its release and its run."""
    return stamp is None and isinstance(entry, dict) and entry.get("kind") == "created"


def _kind(entry: Position, stamp: Stamp | None) -> FileEvent:
    if stamp is None:
        return "deleted"
    is_new = entry is None or (isinstance(entry, dict) and entry.get("kind") == "created")
    return "created" if is_new else "modified"
