"""
The watcher's half of the receipt chain.

Each step looks at the sources, follows the receipt and proposes batches. The watcher never commits
anything: what it has in memory is a guess about the future of the chain, and whenever that may be wrong
it is dropped and rebuilt from the stored receipt. So it may die at any line, or run twice.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from airflow_lakeflow_triggers.specs.data import DataTrigger, WatchedPlace
from airflow_lakeflow_triggers.stored import StateStore
from airflow_lakeflow_triggers.watching import format1
from airflow_lakeflow_triggers.watching.batches import RECEIPT_KEY, Receipt, is_format1
from airflow_lakeflow_triggers.watching.cooldown import Cooldown
from airflow_lakeflow_triggers.watching.first_look import FirstLook
from airflow_lakeflow_triggers.watching.follower import Looked
from airflow_lakeflow_triggers.watching.health import Hold
from airflow_lakeflow_triggers.watching.holds import COOLDOWN, FREE_RUN, SCHEDULER, holds_of
from airflow_lakeflow_triggers.watching.messages import FirstSeenRequest, Message, sender_of
from airflow_lakeflow_triggers.watching.outbox import Outbox
from airflow_lakeflow_triggers.watching.tracker import Surroundings, Taken, Tracked, Tracker, places_of

_SILENT_SAVES = timedelta(minutes=1)
_MOST_PROMISED = 64
_FASTEST_CHECK = timedelta(seconds=0.5)


@dataclass(frozen=True)
class Assignment:
    """
    What a watcher is to watch, and for whom.

    :param asset: The name of the asset that holds its state.
    :param active_runs: Counts the DAG's queued and running runs.
    :param condition: The digest of the DAG's condition.
    :param looks_back: Whether history begins before Airflow first saw a trigger, or else when it first runs.
    :param twins: Where format 1 kept the state of the triggers after the first.
    """

    specs: Sequence[DataTrigger]
    asset: str
    store: StateStore
    ledger: StateStore
    active_runs: Callable[[], int]
    max_active_runs: int
    condition: str
    looks_back: bool = True
    twins: Sequence[StateStore] = ()

    @property
    def sender(self) -> str:
        """Names this definition of the watcher."""
        return sender_of(spec.key for spec in self.specs)


@dataclass
class Turn:
    """
    What one step did.

    :param next_at: When to take the next.
    :param lags: For each new batch, the time since its newest change happened.
    :param held: How many changes have no run yet.
    :param waiting_for: What those wait for.
    :param holds: Which they are.
    :param cooling: When the cooldown ends of each trigger that it holds back, unless a run is still going.
    """

    next_at: datetime
    messages: list[Message] = field(default_factory=list)
    looks: Sequence[Looked] = ()
    lags: list[timedelta] = field(default_factory=list)
    held: int = 0
    waiting_for: str | None = None
    holds: list[Hold] = field(default_factory=list)
    cooling: dict[str, datetime | None] = field(default_factory=dict)
    has_failed: bool = False

    def wake_by(self, moment: datetime | None) -> None:
        """Take the next step no later than a moment."""
        self.next_at = min(self.next_at, moment or self.next_at)


class StaleError(Exception):
    """The chain has gone another way, or the state was cleared. A new proposer will start from what is stored."""


class Proposer:
    """
    Turns changes into proposed batches. After an exception it must be replaced by a new one.

    :param last_report: When an earlier watcher of this asset last reported.
    """

    def __init__(
        self, assignment: Assignment, surroundings: Surroundings, last_report: datetime | None
    ) -> None:
        self._job = assignment
        self._clock = surroundings.clock
        specs, store, now = assignment.specs, assignment.store, self._clock()
        places = places_of(specs)

        stored = store.get(RECEIPT_KEY)
        self._outbox = Outbox(store, assignment.sender, Receipt.of(stored), now)
        receipt = self._outbox.newest
        is_current = bool(self._outbox.batches) or not (stored is None or is_format1(stored))
        old = format1.Migrated() if is_current else format1.read_watchers(specs, [store, *assignment.twins])
        cursors = {place: cursor.load(store) for place, cursor in receipt.cursors_for(list(places)).items()}

        request = FirstSeenRequest(
            sender=assignment.sender, started=now, last_report=last_report, looks_back=assignment.looks_back
        )
        self._first_look = FirstLook(places, store, receipt, old, request)
        self.tracker = Tracker(
            specs, surroundings, cursors | old.cursors, self._first_look.since, {*receipt.more, *old.resuming}
        )
        for place, cursor in old.cursors.items():
            self.tracker.followers[place].backlog.moves.given.update(cursor)

        self._cooldown = Cooldown(store) if any(spec.cooldown for spec in specs) else None
        self._unlooked: set[WatchedPlace] = set(places)
        self._has_stale_places = tuple(receipt.cursors_for(list(places)).values()) != receipt.cursors
        self._is_tidy = False
        self._save_at = now

    def look(self) -> Turn:
        """Look at the sources that are due. An idle step does this and nothing else."""
        now = self._clock()
        # However long the poll interval, so that a live watcher never looks stopped.
        turn = Turn(now + _SILENT_SAVES)
        if self._first_look.is_waiting:
            turn.messages += self._first_look.advance(now)
            for place, follower in self.tracker.followers.items():
                follower.since = self._first_look.since.get(place)
        turn.looks = self.tracker.look(self._outbox.unsaved)
        return turn

    def propose(self, turn: Turn, *, check_state: bool) -> None:
        """
        Finish a step: propose what the rules allow and the DAG has room for.

        :param check_state: Read the receipt even if idle, and so notice that it was cleared.
        """
        tracker, outbox, now = self.tracker, self._outbox, self._clock()
        ready, turn.waiting_for = tracker.review()
        # The ledger waits for the rest that a receipt promises, so it must be told if there is none after all.
        has_no_rest = bool(outbox.newest.more) and not tracker.unfinished
        is_saving = self._has_stale_places or has_no_rest or (tracker.has_silent and now >= self._save_at)
        has_work = any(
            (ready, is_saving, tracker.has_released, outbox.batches, self._cooldown, self._has_baseline())
        )
        # The receipt is read before the runs are counted, so a new run is never missed by both.
        if has_work or check_state:
            self._follow(now)
        if has_work:
            self._fill_free_runs(turn, ready, now, is_saving=is_saving)
        if outbox.batches or tracker.has_released or self._first_look.is_waiting:
            turn.wake_by(self._check_again_at(now))
        turn.wake_by(tracker.next_look)
        self._describe(turn)

    def _follow(self, now: datetime) -> None:
        before = self._outbox.committed
        if not self._outbox.follow(now) or self._outbox.is_lost():
            raise StaleError
        if self._outbox.committed is not before and not self._is_tidy:
            self._first_look.prune()
            for twin in self._job.twins:
                format1.retire(twin)
            self._is_tidy = True

    def _fill_free_runs(self, turn: Turn, ready: list[Tracked], now: datetime, *, is_saving: bool) -> None:
        tracker, outbox = self.tracker, self._outbox
        active = self._job.active_runs()
        ready = self._cooled_down(turn, ready, now, busy=bool(active or outbox.promised_runs))
        if self._has_baseline():
            # A second baseline would swallow each change since that has no time to show that it is new.
            self._add(tracker.take_silent(), now)
            outbox.keep()
        self._unlooked = {place for place in self._unlooked if not tracker.followers[place].last_good_look}

        free = min(self._job.max_active_runs - active, _MOST_PROMISED)
        if outbox.promised_runs < free:
            tracker.release(ready)
        elif ready:
            turn.waiting_for = FREE_RUN
            turn.wake_by(self._check_again_at(now))
        while outbox.promised_runs < free and (tracked := tracker.next_trigger):
            taken = tracker.take(tracked.spec.batch_size, tracked.spec.max_characters)
            self._add(taken, now)
            turn.lags += [now - taken.newest] if taken.newest else []
        if free > 0:
            if is_saving and not outbox.batches:
                self._add(tracker.take_silent(), now)
            turn.messages += outbox.to_send(now)

    def _has_baseline(self) -> bool:
        followers = (self.tracker.followers[place] for place in self._unlooked)
        return any(follower.last_good_look and follower.backlog.moves for follower in followers)

    def _cooled_down(self, turn: Turn, ready: list[Tracked], now: datetime, *, busy: bool) -> list[Tracked]:
        if self._cooldown is None:
            return ready
        self._cooldown.observe(now, busy=busy, last_fired=self._outbox.committed.fired)
        cooled = []
        for each in ready:
            ends_at = None if each.resuming else self._cooldown.ends_at(now, each.spec.cooldown)
            if ends_at is None:
                cooled.append(each)
            else:
                turn.waiting_for = COOLDOWN
                turn.cooling[each.spec.key] = None if busy else ends_at
                turn.wake_by(ends_at)
        return cooled

    def _add(self, taken: Taken, now: datetime) -> None:
        spec = self.tracker.triggers[taken.triggers[0]].spec if taken.triggers else self._job.specs[0]
        if not spec.has_changes:
            taken = taken._replace(changes=())
        self._outbox.add(taken, spec.batch_size, self.tracker.unfinished, now)
        self._save_at, self._has_stale_places = now + _SILENT_SAVES, False

    def _check_again_at(self, now: datetime) -> datetime:
        # Soon at first, and less often as a long run or a stopped scheduler drags on.
        return now + max(_FASTEST_CHECK, (now - self._outbox.progress_at) / 10)

    def _describe(self, turn: Turn) -> None:
        tracker = self.tracker
        withheld = [
            each for follower in tracker.followers.values() for each in follower.last_poll.withheld.items()
        ]
        turn.held = tracker.held + self._outbox.overdue_changes + sum(sample.total for _, sample in withheld)
        turn.holds = list(holds_of(tracker, turn.cooling))
        if self._outbox.overdue_changes:
            turn.holds.insert(0, Hold(waiting_for=SCHEDULER, count=self._outbox.overdue_changes))
        reasons = [
            FREE_RUN if tracker.has_released else turn.waiting_for,
            *(reason for reason, _ in withheld),
            SCHEDULER if self._outbox.overdue_changes or self._first_look.is_waiting else None,
            f"{', '.join(tracker.missing)} to be created" if tracker.missing else None,
        ]
        turn.waiting_for = next(filter(None, reasons), None)
