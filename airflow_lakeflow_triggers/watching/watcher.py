"""
The watcher's half of the receipt chain.

Each step follows the receipt, looks at the sources and proposes batches. The watcher never commits
anything: what it has in memory is a guess about the future of the chain, and whenever that may be wrong
it is dropped and rebuilt from the stored receipt. So it may die at any line, or run twice.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from airflow_lakeflow_triggers.calendars.spans import back_off
from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.sources.base import Cursor
from airflow_lakeflow_triggers.sources.opening import Connections
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.stored import StateError, StateStore
from airflow_lakeflow_triggers.watching.cooldown import Cooldown
from airflow_lakeflow_triggers.watching.health import Reporter
from airflow_lakeflow_triggers.watching.state import (
    RECEIPT_KEY,
    Batch,
    Receipt,
    load_cursor,
    next_receipt,
    parse_receipt,
)
from airflow_lakeflow_triggers.watching.tracker import Clock, Tracker

FIRST_LOOK_BACK = timedelta(minutes=5)

_SINCE_KEY, _BASELINE_KEY = "since", "baseline"
_FIRST_RESEND = timedelta(seconds=5)
_SLOWEST_RESEND = timedelta(minutes=10)
_SILENT_SAVES = timedelta(minutes=1)
_MOST_OUTSTANDING = 64
_FASTEST_CHECK = timedelta(seconds=0.5)


@dataclass(frozen=True)
class Step:
    """
    Batches to send to the scheduler, when to take the next step, and figures for metrics.

    :param looks: How long each look took, or ``None`` for one that failed.
    :param lags: For each new batch, the time since its newest change happened.
    """

    proposals: list[Batch]
    next_at: datetime
    looks: Sequence[timedelta | None] = ()
    held: int = 0
    lags: Sequence[timedelta] = ()


class Watcher:
    """
    Turns changes into proposed batches. After an exception it must be replaced by a new one.

    :param active_runs: Counts the DAG's queued and running runs.
    """

    def __init__(
        self,
        spec: DataTrigger,
        connections: Connections,
        store: StateStore,
        reporter: Reporter,
        active_runs: Callable[[], int],
        max_active_runs: int,
        clock: Clock = utc_now,
    ) -> None:
        self._spec = spec
        self._connections = connections
        self._openers = dict.fromkeys(place.label for place in spec.places)
        self._store = store
        self._reporter = reporter
        self._active_runs = active_runs
        self._max_active_runs = max_active_runs
        self._clock = clock
        self._since = self._save_since()
        self._cooldown = Cooldown(spec.cooldown, store) if spec.cooldown else None
        self._progress_at = self._resend_at = self._save_at = clock()
        self._resends = 0
        self._lags: list[timedelta] = []
        self._restart(parse_receipt(store.get(RECEIPT_KEY)))

    def _save_since(self) -> dict[str, datetime]:
        """Fix each source's baseline before its first listing, which may keep failing for hours."""
        if self._spec.since:
            return dict.fromkeys(self._openers, self._spec.since)
        default = (self._clock() - FIRST_LOOK_BACK).isoformat()
        saved = (self._store.get(_SINCE_KEY) or {}).get("sources", {})
        if not saved.keys() >= self._openers.keys():
            saved = dict.fromkeys(self._openers, default) | saved
            self._store.set(_SINCE_KEY, {"version": 1, "sources": saved})
        return {name: datetime.fromisoformat(saved[name]) for name in self._openers}

    def _restart(self, receipt: Receipt) -> None:
        self._receipt = receipt
        self._outstanding: list[Batch] = []
        self._moves: list[Cursor] = []
        if receipt.id is None and (baseline := self._store.get(_BASELINE_KEY)):
            receipt = parse_receipt(baseline)
            self._outstanding, self._moves = [Batch(parent=None, receipt=receipt, changes=[])], [{}]
        cursor = load_cursor(self._store, receipt)
        self._tracker = Tracker(
            self._spec, self._connections, cursor, self._since, resuming=receipt.more, clock=self._clock
        )

    def step(self) -> Step:
        """Do what is due. An idle step looks at the sources and nothing else."""
        looks = self._tracker.poll()
        backlog = self._tracker.backlog
        now = self._clock()
        waiting_for = self._tracker.waiting_for() if backlog else None
        ready = bool(backlog) and waiting_for is None
        saving = backlog.has_silent and now >= self._save_at and not self._outstanding
        wanted = ready or saving or backlog.has_released or bool(self._outstanding)
        # However long the poll interval, so that a live watcher never looks stopped.
        next_at = min(self._tracker.next_poll, now + _SILENT_SAVES)
        proposals: list[Batch] = []

        if wanted or self._cooldown:
            # The receipt is read before the runs are counted, so a new run is never missed by both.
            if not self._follow(now):
                return Step([], now, looks)
            active = self._active_runs()
            promised = sum(bool(batch.changes) for batch in self._outstanding)
            if self._cooldown:
                self._cooldown.observe(now, busy=bool(active or promised), last_fired=self._receipt.fired)
                if ready and not self._tracker.resuming and (cool_at := self._cooldown.ends_at(now)):
                    ready, waiting_for, next_at = False, "the cooldown", min(next_at, cool_at)
            baseline = self._save_baseline(now)
            if active < self._max_active_runs:
                free = min(self._max_active_runs - active, _MOST_OUTSTANDING) - promised
                proposals = baseline or self._resend(now)
                proposals += self._propose(now, free, release=ready, saving=saving)
            if backlog.has_released or (ready and backlog):
                waiting_for = "a free run"
            if self._outstanding or waiting_for == "a free run":
                # Soon at first, and less often as a long run or a stopped scheduler drags on.
                next_at = min(next_at, now + max(_FASTEST_CHECK, (now - self._progress_at) / 10))

        self._tracker.acknowledge(lambda key: any(key in moves for moves in self._moves))
        held = len(backlog) + sum(len(batch.changes) for batch in self._outstanding if self._resends)
        if held and not backlog:
            waiting_for = "the scheduler"
        elif not held and (missing := self._tracker.missing):
            waiting_for = f"{', '.join(missing)} to be created"
        self._reporter.report(now, self._tracker.errors, self._tracker.last_good_poll, held, waiting_for)
        lags, self._lags = self._lags, []
        return Step(proposals, next_at, looks, held, lags)

    def _follow(self, now: datetime) -> bool:
        """Catch up with the stored receipt. Return ``False`` if another watcher has moved it."""
        stored = parse_receipt(self._store.get(RECEIPT_KEY))
        if stored.id == self._receipt.id:
            return True
        if stored.id is None:
            # Not with this watcher's baseline, which would fire everything since it first started.
            raise StateError("The stored state was cleared, so watching starts afresh.")
        if self._receipt.id is None:
            self._store.delete(_BASELINE_KEY)
        self._note_progress(now)
        ours = [batch.receipt.id for batch in self._outstanding]
        if stored.id not in ours:
            self._restart(stored)
            return False
        committed = ours.index(stored.id) + 1
        del self._outstanding[:committed], self._moves[:committed]
        self._receipt = stored
        return True

    def _note_progress(self, now: datetime) -> None:
        self._progress_at, self._resend_at, self._resends = now, now + _FIRST_RESEND, 0

    def _resend(self, now: datetime) -> list[Batch]:
        """Send again what has had no receipt: Airflow drops events in a crash, and for a paused DAG."""
        if not self._outstanding or now < self._resend_at:
            return []
        self._resends += 1
        self._resend_at = now + back_off(_FIRST_RESEND, self._resends, _SLOWEST_RESEND)
        return list(self._outstanding)

    def _save_baseline(self, now: datetime) -> list[Batch]:
        """
        Make the first batch of the baseline alone, and keep it until it is committed, which needs a free run.

        A second baseline would swallow each change since that has no time to show that it is new.
        """
        if self._receipt.id or self._outstanding or not self._tracker.backlog.has_silent:
            return []
        batch = self._next_batch(now)
        self._store.set(_BASELINE_KEY, batch.receipt.model_dump(mode="json"))
        return [batch]

    def _propose(self, now: datetime, free: int, *, release: bool, saving: bool) -> list[Batch]:
        if release and free > 0:
            self._tracker.release()
        backlog = self._tracker.backlog
        batches: list[Batch] = []
        while len(batches) < free and (backlog.has_released or (saving and backlog.has_silent)):
            batches.append(self._next_batch(now))
        return batches

    def _next_batch(self, now: datetime) -> Batch:
        if not self._outstanding:
            self._note_progress(now)
        parent = self._outstanding[-1].receipt if self._outstanding else self._receipt
        changes, moves, newest = self._tracker.take(self._spec.batch_size)
        self._lags += [now - newest] if newest else []
        receipt = next_receipt(self._store, parent, moves, fires=bool(changes), more=self._tracker.has_more)
        self._outstanding.append(Batch(parent=parent.id, receipt=receipt, changes=changes))
        self._moves.append(moves)
        self._save_at = now + _SILENT_SAVES
        return self._outstanding[-1]
