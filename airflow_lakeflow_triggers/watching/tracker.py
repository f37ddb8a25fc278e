"""Applies some triggers' rules to what their places report. Watchers, sensors and probes all use this."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.sources.base import Change, Details, Position
from airflow_lakeflow_triggers.sources.opening import Connections, Opening, Purpose
from airflow_lakeflow_triggers.sources.stores.base import Listing
from airflow_lakeflow_triggers.specs.data import DataTrigger, WatchedPlace
from airflow_lakeflow_triggers.stored import StateStore
from airflow_lakeflow_triggers.watching import rules
from airflow_lakeflow_triggers.watching.batches import length_of
from airflow_lakeflow_triggers.watching.cursors import Moves
from airflow_lakeflow_triggers.watching.follower import Follower, Launch, Looked, call_now

Clock = Callable[[], datetime]

# Most looks end by then, and are dealt with in the step that began them.
_PROMPT_SECONDS = 0.25


@dataclass(frozen=True)
class Surroundings:
    """
    How sources are reached.

    :param time_limit: After how long a look is given up.
    :param wake: Has the next step taken at once, when called on any thread.
    """

    connections: Connections
    purpose: Purpose = "watcher"
    progress: Callable[[Listing], Listing] = iter
    launch: Launch = call_now
    time_limit: timedelta = timedelta(minutes=15)
    clock: Clock = utc_now
    state: StateStore | None = None
    wake: Callable[[], None] | None = None


class Taken(NamedTuple):
    """
    One run's changes, and the cursor moves that go with them.

    :param triggers: The keys of the triggers that they satisfy, the one that released them first.
    :param newest: When the newest of them happened, if that is known.
    """

    moves: dict[WatchedPlace, Moves]
    triggers: tuple[str, ...] = ()
    changes: Sequence[Details] = ()
    newest: datetime | None = None


@dataclass
class Tracked:
    """
    One trigger.

    :param resuming: Whether what its places report is the rest of a backlog that its rules have allowed.
    :param last_change: When something last happened that restarts its quiet period.
    :param last_arrival: When it last had a new change.
    """

    spec: DataTrigger
    followers: list[Follower] = field(default_factory=list)
    resuming: bool = False
    last_change: datetime | None = None
    last_arrival: datetime | None = None

    @property
    def held(self) -> list[Change]:
        """Its held changes, but for those that are changing again, which a run would read half-written."""
        return [
            change
            for follower in self.followers
            for change in follower.backlog.held_for(self.spec.key)
            if change.key not in follower.last_poll.unsettled
        ]

    def waiting_for(self, held: Sequence[Change]) -> str | None:
        """Say what keeps its held changes from a run, or return ``None`` if they could go now."""
        if any(follower.is_reading_on for follower in self.followers):
            return "the rest of the backlog to be read"
        if self.resuming:
            return None
        if lacking := self.spec.lacks([change.details for change in held if change.details]):
            return lacking
        # Only a look that began after the quiet period can show that it was quiet.
        quiet_at = rules.quiet_at(self.spec, self.last_change)
        looks = [each.last_good_look for each in self.followers if each.last_good_look and not each.error]
        if quiet_at and (not looks or min(looks) < quiet_at):
            return "the quiet period"
        return None


def places_of(specs: Sequence[DataTrigger]) -> dict[WatchedPlace, list[DataTrigger]]:
    """Return each place that some triggers watch, with those that do."""
    places: dict[WatchedPlace, list[DataTrigger]] = {}
    for spec in specs:
        for place in spec.places:
            places.setdefault(place, []).append(spec)
    return places


def labels_of(places: Collection[WatchedPlace]) -> dict[WatchedPlace, str]:
    """Name each place, with its connection where only that tells it from another."""
    counts = Counter(place.label for place in places)
    return {
        place: place.label if counts[place.label] == 1 else f"{place.label} ({place.conn_id})"
        for place in places
    }


class Tracker:
    """
    Follows some triggers' places from their cursors.

    :param since: For each place, the time before which data is the baseline, if that is known yet.
    :param resuming: The keys of the triggers whose first changes are the rest of a released backlog.
    """

    def __init__(
        self,
        specs: Sequence[DataTrigger],
        surroundings: Surroundings,
        cursors: Mapping[WatchedPlace, dict[str, Position]],
        since: Mapping[WatchedPlace, datetime],
        resuming: Collection[str] = (),
    ) -> None:
        self._around = around = surroundings
        self._releasers: set[str] = set()
        self.followers: dict[WatchedPlace, Follower] = {}
        self.triggers = {spec.key: Tracked(spec, resuming=spec.key in resuming) for spec in specs}
        for place, its_specs in places_of([each.spec for each in self.triggers.values()]).items():
            opening = Opening(
                place,
                its_specs,
                around.connections,
                around.purpose,
                around.progress,
                state=around.state,
                clock=around.clock,
            )
            follower = self.followers[place] = Follower(
                opening, cursors.get(place, {}), since.get(place), around.wake
            )
            for spec in its_specs:
                self.triggers[spec.key].followers.append(follower)
        self.labels = labels_of(self.followers)

    @property
    def next_look(self) -> datetime | None:
        """When a place next needs attention."""
        return min(filter(None, (follower.due for follower in self.followers.values())), default=None)

    @property
    def errors(self) -> dict[str, Exception]:
        """What is failing, by what people call its place."""
        errors = {self.labels[place]: follower.error for place, follower in self.followers.items()}
        return {label: error for label, error in errors.items() if error}

    @property
    def missing(self) -> list[str]:
        """The places that do not exist yet."""
        return [place.label for place, follower in self.followers.items() if follower.last_poll.missing]

    @property
    def held(self) -> int:
        """How many changes are in no batch yet."""
        return sum(len(follower.backlog) for follower in self.followers.values())

    @property
    def has_released(self) -> bool:
        """Whether a batch taken now would hold changes."""
        return any(follower.backlog.next_released for follower in self.followers.values())

    @property
    def has_silent(self) -> bool:
        """Whether there are cursor moves to save that start no run."""
        return any(follower.backlog.moves for follower in self.followers.values())

    @property
    def unfinished(self) -> list[str]:
        """The keys of the triggers whose released backlog has not all been taken."""
        draining = self._releasers if self.has_released else ()
        return [key for key, each in self.triggers.items() if each.resuming or key in draining]

    def look(
        self,
        unsaved: Callable[[WatchedPlace], Collection[str]] = lambda place: (),
        *,
        everywhere: bool = False,
    ) -> list[Looked]:
        """Look at each place that is due, and take in the looks that have ended."""
        earlier = self._looking()
        for place, follower in self.followers.items():
            follower.begin_look(self._around.launch, partial(unsaved, place), if_due=not everywhere)
        begun = [future for future in self._looking() if future not in earlier]
        for slow in wait(begun, _PROMPT_SECONDS).not_done:
            slow.add_done_callback(self._wake)
        looks = []
        for follower in self.followers.values():
            if looked := follower.end_look(self._around.time_limit):
                looks.append(looked)
                self._note_activity(follower, looked)
        for each in self.triggers.values():
            if quiet_at := rules.quiet_at(each.spec, each.last_change):
                for follower in each.followers:
                    follower.look_by(quiet_at)
            if each.resuming and all(follower.has_seen_all for follower in each.followers) and not each.held:
                each.resuming = False
        return looks

    def _looking(self) -> list[Future[Any]]:
        return [follower.looking for follower in self.followers.values() if follower.looking]

    def _wake(self, _: object) -> None:
        if self._around.wake:
            self._around.wake()

    def _note_activity(self, follower: Follower, looked: Looked) -> None:
        now = self._around.clock()
        audiences = {change.wanted_by for change in looked.poll.changes if not change.silent}
        for spec in follower.specs:
            tracked = self.triggers[spec.key]
            if any(audience is None or spec.key in audience for audience in audiences):
                tracked.last_change = tracked.last_arrival = now
            elif spec.key in looked.poll.stirred:
                tracked.last_change = now

    def review(self) -> tuple[list[Tracked], str | None]:
        """Return the triggers whose held changes could go now, and what those of another wait for."""
        ready, reason = [], None
        for each in self.triggers.values() if self.held else ():
            held = each.held
            waiting_for = each.waiting_for(held) if held else None
            reason = reason or waiting_for
            if held and waiting_for is None:
                ready.append(each)
        return ready, reason

    def release(self, ready: Sequence[Tracked]) -> None:
        """Release the held changes of some triggers. One that several want goes to the first."""
        keys = [each.spec.key for each in ready]
        self._releasers = {*keys, *(self._releasers if self.has_released else ())}
        for each in ready:
            each.resuming = any(follower.last_poll.more for follower in each.followers)
            for follower in each.followers:
                follower.backlog.release(each.spec.key, keys, follower.last_poll.unsettled)

    def take_silent(self) -> Taken:
        """Take the cursor moves that start no run."""
        return Taken({place: follower.backlog.take_moves() for place, follower in self.followers.items()})

    @property
    def next_trigger(self) -> Tracked | None:
        """The trigger whose released changes are next to be taken."""
        heads = filter(None, (follower.backlog.next_released for follower in self.followers.values()))
        return next((self.triggers[head.triggers[0]] for head in heads), None)

    def take(self, room: int | None, characters: int | None) -> Taken:
        """Take that trigger's released changes, up to a number and a length as JSON unless they coalesce."""
        tracked = self.next_trigger
        if tracked is None:
            return self.take_silent()
        spec = tracked.spec
        if spec.coalesce:
            room = characters = None
        satisfied, details, times = dict.fromkeys([spec.key]), list[Details](), []
        for follower in tracked.followers:
            changes: list[Change] = []
            while (head := follower.backlog.next_released) and head.triggers[0] == spec.key:
                count = len(details) + len(changes)
                if characters is not None:
                    characters -= length_of(head.change.details or {})
                if count == room or (count and characters is not None and characters < 0):
                    break
                changes.append(follower.backlog.take().change)
                satisfied.update(dict.fromkeys(head.triggers))
            times += [change.at for change in changes if change.at]
            if changes:
                details += (
                    [rules.coalesce(changes)]
                    if spec.coalesce
                    else [each.details for each in changes if each.details]
                )
        return Taken(self.take_silent().moves, tuple(satisfied), details, max(times, default=None))
