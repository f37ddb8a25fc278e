"""
Follows one place: looks at its source when that is due, and holds what it reports.

A look may run on another thread, so that one which hangs holds up nothing else. It changes nothing but its
source. The cursor moves only when its result is collected, so a look that fails or is given up does no harm.
"""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import chain, islice
from typing import Any, cast
from zlib import crc32

from airflow_lakeflow_triggers.calendars.spans import back_off
from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.base import Acknowledging, Poll, Position, Source
from airflow_lakeflow_triggers.sources.opening import Connections, Opening
from airflow_lakeflow_triggers.sources.stores.base import Listing
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.watching import rules
from airflow_lakeflow_triggers.watching.backlog import Backlog
from airflow_lakeflow_triggers.watching.cursors import apply_moves
from airflow_lakeflow_triggers.watching.sharing import SharingConnections
from airflow_lakeflow_triggers.watching.stuck import StuckCalls, no_answer

HUNG_AFTER = timedelta(seconds=40)
"""A look that shows no progress for this long is reported, though its result still counts if it comes."""

_READ_AHEAD = 1000

Launch = Callable[[Callable[[], Any]], "Future[Any]"]
"""Starts a call."""


def call_now(function: Callable[[], Any]) -> Future[Any]:
    """Launch a call by making it."""
    future: Future[Any] = Future()
    try:
        future.set_result(function())
    except Exception as error:
        future.set_exception(error)
    return future


@dataclass
class _Look:
    """:param as_of: It shows all that happened before this. If it is shared, that is a little before it started."""

    started: datetime
    as_of: datetime
    future: Future[tuple[Source, Poll, datetime]]


class Follower:
    """
    One place, its cursor in memory, and its backlog.

    :param since: The time before which its data is the baseline. It is not looked at until that is known.
    :param wake: Has the next step taken at once. With it, looks are shared, and local folders are listened to.
    """

    def __init__(
        self,
        opening: Opening[DataTrigger],
        cursor: dict[str, Position],
        since: datetime | None,
        wake: Callable[[], None] | None = None,
    ) -> None:
        self.place = opening.place
        self.backlog = Backlog()
        self.since = since
        self.last_poll = Poll()
        self.last_good_look: datetime | None = None
        self.last_look: datetime | None = None
        self._clock = opening.clock
        self._shown = opening.progress
        self._wake = wake
        self._is_notified = False
        self._rested_at = self._ended_at = self._clock()
        self._sharing = SharingConnections(opening.connections, self._notify) if wake else None
        self._phase = crc32(self.place.location.encode(errors="replace")) % 3600 if wake else None
        connections = cast(Connections, self._sharing or opening.connections)
        self._opening = replace(
            opening, connections=connections, held=self.backlog.keys, progress=self._watch_progress
        )
        self._cursor = cursor
        self._source: Source | None = None
        self._look: _Look | None = None
        self._stuck = StuckCalls()
        self._due = self._alive_at = self._clock()
        self._failure: Exception | None = None
        self._failures = 0
        self._held_after_look: int | None = None

    @property
    def specs(self) -> Sequence[DataTrigger]:
        """The triggers that watch this place."""
        return self._opening.specs

    @property
    def looking(self) -> Future[Any] | None:
        """The look that is going on."""
        return self._look.future if self._look else None

    @property
    def error(self) -> Exception | None:
        """Why it is not known what has changed."""
        if self._look and self._clock() - self._alive_at >= HUNG_AFTER:
            return SourceError(
                f"a look has had no answer for over {HUNG_AFTER.seconds} s. Check that it can be reached."
            )
        return self._failure

    @property
    def is_reading_on(self) -> bool:
        """Whether the last look stopped at a limit, and another at once would get more."""
        room = max(_READ_AHEAD, *(spec.batch_size for spec in self.specs))
        has_room = len(self.backlog) < room or any(spec.coalesce for spec in self.specs)
        is_bounded = self._opening.purpose == "watcher"
        is_stalled = len(self.backlog) == self._held_after_look
        return self.last_poll.more and (has_room or not is_bounded) and not is_stalled

    @property
    def has_seen_all(self) -> bool:
        """Whether its last look left nothing unread, and nothing that is about to settle."""
        return self.last_good_look is not None and not self.last_poll.more and self.last_poll.again_in is None

    @property
    def due(self) -> datetime | None:
        """When it next needs attention, other than for a look that ends."""
        if self._look:
            return max(self._alive_at + HUNG_AFTER, self._clock() + rules.FASTEST_POLL)
        if self.since is None:
            return None
        if self.is_reading_on:
            return self._ended_at
        return min(self._due, self._rested_at) if self._is_notified and not self._failure else self._due

    def _notify(self) -> None:
        self._is_notified = True
        if self._wake:
            self._wake()

    def look_by(self, moment: datetime) -> None:
        """See that a look begins at this moment or soon after."""
        if not self._failure and (self.last_look is None or self.last_look < moment):
            self._due = min(self._due, moment)

    def begin_look(
        self, launch: Launch, unsaved: Callable[[], Collection[str]], *, if_due: bool = True
    ) -> None:
        """
        Start a look, unless one is going on.

        :param unsaved: Returns the keys whose moves are in batches that are not committed yet.
        """
        source, since, due = self._source, self.since, self.due
        if self._look or since is None or due is None or (if_due and due > self._clock()):
            return
        if not self._stuck.has_room():
            self._due = self._clock() + rules.FASTEST_POLL
            return
        pending = (
            {*self.backlog.keys, *self.backlog.moves, *unsaved()} if isinstance(source, Acknowledging) else ()
        )

        def look() -> tuple[Source, Poll, datetime]:
            opened = source or self._opening.open()
            if isinstance(source, Acknowledging):
                source.acknowledge(lambda key: key not in pending)
            return opened, opened.poll(self._cursor, since), self._clock()

        self._alive_at = self._clock()
        as_of = max(due, self._ended_at) if self._sharing and due <= self._alive_at else self._alive_at
        if self._sharing:
            self._sharing.as_of = as_of
        self._is_notified = False
        self._look = _Look(self._alive_at, as_of, launch(look))

    def end_look(self, time_limit: timedelta) -> Looked | None:
        """Take in the look that was going on, if it has ended or must be given up."""
        look = self._look
        if look is None or not (look.future.done() or self._clock() - look.started > time_limit):
            return None
        self._look, self.last_look, self._ended_at = None, look.as_of, self._clock()
        try:
            if not look.future.done():
                self._stuck.add(look.future)
                raise no_answer(time_limit)
            self._source, poll, ended = look.future.result()
        except Exception as error:
            # Opened afresh next time, so that a mended connection is picked up.
            self._source, self._failure = None, error
            self.last_poll = Poll(unsettled=self.last_poll.unsettled, withheld=self.last_poll.withheld)
            self._due = self._clock() + back_off(
                rules.interval_of(self.specs) or rules.FASTEST_POLL, self._failures, rules.SLOWEST_POLL
            )
            self._failures += 1
            return Looked(None, Poll())
        self._take_in(poll)
        self._failure, self._failures, self.last_good_look = None, 0, look.as_of
        self._due = rules.next_poll(self.specs, ended, ended - look.started, poll, self._phase)
        # However often it is notified, a costly look takes no more than a fifth of the time.
        self._rested_at = ended + (ended - look.started) * 4
        return Looked(ended - look.started, poll)

    def _take_in(self, poll: Poll) -> None:
        self.backlog.add(poll)
        apply_moves(self._cursor, poll.noted.items())
        apply_moves(self._cursor, ((change.key, change.position) for change in poll.changes))
        apply_moves(self._cursor, poll.passed.items())
        self._held_after_look = None if poll.changes or poll.passed else len(self.backlog)
        self.last_poll = replace(poll, changes=(), passed={}, noted={})

    def _watch_progress(self, listing: Listing) -> Listing:
        """Note that a long listing is alive, at a cost that does not grow with each file."""
        shown = self._shown(listing)

        def next_chunk() -> list[tuple[str, int]]:
            self._alive_at = self._clock()
            return list(islice(shown, 1000))

        return chain.from_iterable(iter(next_chunk, []))


@dataclass(frozen=True)
class Looked:
    """How long a look took, or ``None`` if it failed, and what it found."""

    took: timedelta | None
    poll: Poll
