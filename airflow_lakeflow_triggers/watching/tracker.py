"""Looks at a trigger's sources and holds what they report. Watchers, sensors and probes all use this."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from airflow_lakeflow_triggers.calendars.spans import back_off
from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.sources.base import Change, Cursor, Details, Position, Source
from airflow_lakeflow_triggers.sources.events import EventSource
from airflow_lakeflow_triggers.sources.files import SETTLE_SECONDS
from airflow_lakeflow_triggers.sources.opening import Connections, Opening, Purpose
from airflow_lakeflow_triggers.sources.stores.base import Listing
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.watching import rules
from airflow_lakeflow_triggers.watching.backlog import Backlog
from airflow_lakeflow_triggers.watching.state import apply_moves

Clock = Callable[[], datetime]


@dataclass
class _Watched:
    open: Callable[[], Source]
    since: datetime
    due: datetime
    source: Source | None = None
    failures: int = 0
    unsettled: frozenset[str] = frozenset()
    second_look: bool = False
    behind: bool = False
    missing: bool = False


class Tracker:
    """
    Follows sources from a cursor.

    :param since: For each source, the time before which data is the baseline.
    :param resuming: Whether the first changes found are the rest of a backlog that was already released.
    """

    def __init__(
        self,
        spec: DataTrigger,
        connections: Connections,
        cursor: dict[str, Position],
        since: Mapping[str, datetime],
        *,
        purpose: Purpose = "watcher",
        progress: Callable[[Listing], Listing] = iter,
        resuming: bool = False,
        clock: Clock = utc_now,
    ) -> None:
        self.backlog = Backlog()
        self.errors: dict[str, Exception] = {}
        self.last_good_poll: datetime | None = None
        self.last_change: datetime | None = None
        self.resuming = resuming
        self._spec = spec
        self._cursor = cursor
        self._clock = clock
        self._watched = {
            place.label: _Watched(
                Opening(place, [spec], connections, purpose, progress, clock=clock).open,
                since[place.label],
                clock(),
            )
            for place in spec.places
        }

    @property
    def next_poll(self) -> datetime:
        """When a source is next due a look."""
        return min(watched.due for watched in self._watched.values())

    @property
    def caught_up(self) -> bool:
        """Whether every source has been read to its end, second looks included."""
        return not any(watched.behind or watched.second_look for watched in self._watched.values())

    @property
    def unsettled(self) -> frozenset[str]:
        """The keys that are still changing."""
        return frozenset().union(*(watched.unsettled for watched in self._watched.values()))

    @property
    def has_more(self) -> bool:
        """Whether a backlog that was found complete has not all been taken."""
        return self.backlog.has_released or self.resuming

    @property
    def missing(self) -> list[str]:
        """The sources that do not exist yet."""
        return [name for name, watched in self._watched.items() if watched.missing]

    def acknowledge(self, in_flight: Callable[[str], bool]) -> None:
        """Tell the sources that keep messages which keys are in the stored cursor, given those in a batch."""
        for name, watched in self._watched.items():
            if isinstance(watched.source, EventSource):
                try:
                    watched.source.acknowledge(lambda key: key not in self.backlog and not in_flight(key))
                except Exception as error:
                    self.errors[name] = error

    def poll(self, *, everything: bool = False) -> list[timedelta | None]:
        """Look at each source that is due, and return how long each took. A failure changes nothing else."""
        looks: list[timedelta | None] = []
        for name, watched in self._watched.items():
            if not everything and watched.due > self._clock():
                continue
            try:
                looks.append(self._poll(watched))
                self.errors.pop(name, None)
            except Exception as error:
                looks.append(None)
                self.errors[name] = error
                # Opened afresh next time, so that a mended connection is picked up.
                watched.source, watched.behind, watched.second_look = None, False, False
                first = self._spec.poll_interval or rules.FASTEST_POLL
                watched.due = self._clock() + back_off(first, watched.failures, rules.SLOWEST_POLL)
                watched.failures += 1
        if self.resuming and self.caught_up and not self.errors and not self.backlog:
            self.resuming = False
        return looks

    def _poll(self, watched: _Watched) -> timedelta:
        watched.source = watched.source or watched.open()
        started = self._clock()
        found = watched.source.poll(self._cursor, watched.since)
        now = self._clock()

        self.backlog.add(found)
        apply_moves(self._cursor, ((change.key, change.position) for change in found.changes))
        apply_moves(self._cursor, found.passed.items())
        self.last_good_poll = started
        if found.unsettled or not all(change.silent for change in found.changes):
            self.last_change = now

        watched.failures, watched.behind, watched.unsettled = 0, found.more, frozenset(found.unsettled)
        watched.missing = found.missing
        # Not twice in a row, or one file that never stops growing would set the pace for the whole folder.
        watched.second_look = bool(found.unsettled) and not watched.second_look
        watched.due = rules.next_poll(self._spec, now, now - started, found.pause)
        if (quiet_at := rules.quiet_at(self._spec, self.last_change)) and quiet_at > started:
            watched.due = min(watched.due, quiet_at)
        if watched.second_look:
            watched.due = now + timedelta(seconds=SETTLE_SECONDS)
        if found.more:
            watched.due = now
        return now - started

    def waiting_for(self) -> str | None:
        """Say what keeps the held changes from a run, or return ``None`` if some could go now."""
        if any(watched.behind for watched in self._watched.values()):
            return "the rest of the backlog to be read"
        if reason := self._complete(self.backlog.held)[1]:
            return reason
        quiet_at = rules.quiet_at(self._spec, self.last_change)
        # Only a look that began after the quiet period can show that it was quiet.
        if quiet_at and self.last_good_poll and self.last_good_poll < quiet_at and not self.resuming:
            return "the quiet period"
        return None

    def release(self) -> None:
        """Release the held changes that make up a complete batch."""
        self.backlog.release(lambda held: self._complete(held)[0])
        self.resuming = False

    def take(self, limit: int | None) -> tuple[list[Details], Cursor, datetime | None]:
        """Return the changes for one run, the cursor moves that go with them, and when the newest happened."""
        changes, moves = self.backlog.take(None if self._spec.coalesce else limit)
        details = [change.details for change in changes if change.details]
        if self._spec.coalesce:
            counts = Counter(each.get("table") for each in details)
            newest = {each.get("table"): each for each in details}
            details = [{**each, "coalesced": counts[table]} for table, each in newest.items()]
        return details, moves, max((change.at for change in changes if change.at), default=None)

    def _complete(self, held: Sequence[Change]) -> tuple[Sequence[Change], str | None]:
        return rules.complete(self._spec, held, self.unsettled, resuming=self.resuming)
