"""
Which files a marker releases: those in its scope that arrived no later than it.

A marker is acted on at the look after the one that found it. A listing is not one instant, so only the next
is sure to hold every file that was written before the marker.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from airflow_lakeflow_triggers.sources.filters import FileFilter
from airflow_lakeflow_triggers.sources.snapshots import Differences
from airflow_lakeflow_triggers.sources.stores.base import Stamp, Store, modified_ns

# A tool that copies a folder with its times, or changes its owner, takes the marker in any order.
_TOUCHED_TOGETHER_NS = 5 * 10**9


@dataclass
class Marker:
    """
    A marker that has not been used up.

    :param stamp: What its cursor entry becomes once it is.
    :param arrived_ns: When it came, by the store's clock.
    :param earlier: Files that were seen before it, and so are its own whatever their times say.
    :param files: Its files, once it has had its second look.
    :param stirred_at: When those last changed, by this machine's clock.
    """

    path: str
    stamp: Stamp | None
    arrived_ns: int
    stirred_at: float
    earlier: Collection[str] = ()
    files: Differences | None = None
    last_arrival_ns: int = field(init=False)

    def __post_init__(self) -> None:
        self.last_arrival_ns = self.arrived_ns


class Markers:
    """One trigger's markers, from when each is seen until its files are released."""

    def __init__(self, file_filter: FileFilter, store: Store) -> None:
        self._filter = file_filter
        self._store = store
        self._quiet = file_filter.spec.quiet_period.total_seconds()
        self._waiting: Collection[str] = ()
        self.pending: dict[tuple[str, Stamp | None], Marker] = {}
        self.used: dict[tuple[str, Stamp | None], None] = {}
        """Those that have released their files and are not in the cursor yet, in order."""

    def sight(self, path: str, stamp: Stamp | None, now: float, arrived_ns: int | None = None) -> Marker:
        """Describe a marker that this look has found."""
        if arrived_ns is None:
            assert stamp is not None
            arrived_ns = self._store.arrived_ns(path, stamp)
        # An object's time is when it arrived. Elsewhere a copy may have kept the time of another clock.
        return Marker(path, stamp, arrived_ns, now, () if self._store.atomic else self._waiting)

    def covered(self, markers: Iterable[Marker], files: Differences) -> set[str]:
        """Return the files that some markers release."""
        scopes = self._by_scope(files)
        return {path for marker in markers for path in self._files_of(marker, scopes)}

    def advance(
        self, found: Iterable[Marker], files: Differences, now: float, *, at_once: bool
    ) -> list[Marker]:
        """
        Take in a look, and return the markers that wait for nothing but their files to be finished.

        :param files: The files that no marker has released.
        :param at_once: Whether there will be no second look.
        """
        sighted = {(each.path, each.stamp): each for each in found}
        new = {key: each for key, each in sighted.items() if key not in self.pending and key not in self.used}
        known = [*self.pending.values(), *(new.values() if at_once else ())]
        self.pending.update(new)
        self._waiting = files
        scopes = self._by_scope(files) if known else {}
        for marker in known:
            its_files = self._files_of(marker, scopes)
            if marker.files is not None and its_files != marker.files:
                marker.stirred_at = now
            marker.files = its_files
        return [marker for marker in known if at_once or now - marker.stirred_at >= self._quiet]

    def use_up(self, marker: Marker) -> None:
        """Note that a marker has released its files."""
        del self.pending[marker.path, marker.stamp]
        self.used[marker.path, marker.stamp] = None

    def trust_times(self, now: float) -> None:
        """Count quiet periods from the files' own times, for one who is not always looking."""
        for marker in self.pending.values():
            marker.stirred_at = min(now, marker.last_arrival_ns / 1e9, marker.stirred_at)

    def _by_scope(self, files: Differences) -> dict[str, Differences]:
        scopes: dict[str, Differences] = defaultdict(dict)
        for path, stamp in files.items():
            for scope in self._filter.scopes_around(path):
                scopes[scope][path] = stamp
        return scopes

    def _files_of(self, marker: Marker, scopes: Mapping[str, Differences]) -> Differences:
        in_scope = scopes.get(self._filter.scope_of(marker.path), {})
        if marker.files is not None and not self._quiet:
            return {path: in_scope[path] for path in marker.files if path in in_scope}
        its_files: Differences = {}
        later: list[tuple[int, str]] = []
        for path, stamp in in_scope.items():
            if stamp is None or path in marker.earlier:
                its_files[path] = stamp
                continue
            arrived_ns = self._store.arrived_ns(path, stamp)
            if arrived_ns <= marker.arrived_ns or _came_with(marker, stamp, arrived_ns):
                its_files[path] = stamp
            else:
                later.append((arrived_ns, path))
        for arrived_ns, path in sorted(later):
            if arrived_ns > marker.last_arrival_ns + self._quiet * 1e9 and path not in (marker.files or ()):
                break
            its_files[path] = in_scope[path]
            marker.last_arrival_ns = max(marker.last_arrival_ns, arrived_ns)
        return its_files


def _came_with(marker: Marker, stamp: Stamp, arrived_ns: int) -> bool:
    """Return whether a file was written before the marker, and then copied or touched along with it."""
    if marker.stamp is None:
        return False
    written_ns = modified_ns(marker.stamp)
    was_touched = marker.arrived_ns > written_ns
    return (
        was_touched
        and modified_ns(stamp) <= written_ns
        and arrived_ns <= marker.arrived_ns + _TOUCHED_TOGETHER_NS
    )
