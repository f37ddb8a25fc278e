"""
A DAG's ledger: what has come, and which run has it.

Each committed batch, and each event of an ordinary asset, is an *entry*. It is pending until the DAG's
condition holds, and is then filed under its run's ``run_after``, which is unique within the DAG. Only the
scheduler and a replay write here, under the DAG's row lock, in the transaction that creates those runs.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from uuid import uuid4

from airflow_lakeflow_triggers.sources.base import Details
from airflow_lakeflow_triggers.stored import Format2, StateStore, Transaction
from airflow_lakeflow_triggers.watching.batches import Batch, Part, save_parts
from airflow_lakeflow_triggers.watching.conditions import Condition
from airflow_lakeflow_triggers.watching.messages import Alarm
from airflow_lakeflow_triggers.watching.packing import Entry, pack

SUMMARY_KEY = "summary"
RUN_PREFIX, CHANGES_PREFIX, PENDING_PREFIX = "run/", "changes/", "pending/"

_TIME = "%Y-%m-%dT%H:%M:%S.%f"


class Summary(Format2):
    """
    What the ledger knows without reading its entries.

    :param condition: The DAG's condition, when the scheduler last looked.
    :param pending: How many changes each part of it has waiting. A part that has an entry is satisfied.
    :param last_runs: For each part of it, the ``run_after`` of the last run that had one of its entries.
    :param unfinished: For each asset, the parts whose released changes did not all fit in its last batch.
    :param alarms: For each cause, the time up to which what went wrong has had its alarm.
    :param watched: For each asset that has had a batch, when the DAG came to refer to it.
    """

    condition: Condition = Condition()
    pending: dict[str, int] = {}
    last_run_after: datetime | None = None
    last_runs: dict[str, datetime] = {}
    unfinished: dict[str, tuple[str, ...]] = {}
    alarms: dict[str, datetime] = {}
    watched: dict[str, datetime] = {}

    @classmethod
    def read(cls, store: StateStore) -> Summary:
        """Read a ledger's summary."""
        return cls.parse(store.get(SUMMARY_KEY) or {})


class RunRecord(Format2):
    """
    What started one run.

    :param alarm: If it exists only to fail, why.
    """

    entries: tuple[Entry, ...] = ()
    alarm: str | None = None

    @classmethod
    def read(cls, store: StateStore, run_after: datetime) -> RunRecord | None:
        """Return a run's record, if it has one."""
        stored = store.get(run_key(run_after))
        return None if stored is None else cls.parse(stored)

    @property
    def parts(self) -> list[Part]:
        """Where its changes are stored."""
        return [part for entry in self.entries for part in entry.parts]

    def changes(self, store: StateStore) -> list[Details]:
        """Read its changes."""
        return [change for part in self.parts for change in part.read(store)]


class NewRun(NamedTuple):
    """A run that must be created in this transaction."""

    run_after: datetime
    record: RunRecord

    @property
    def event_ids(self) -> list[int]:
        """The asset events that led to it."""
        event_ids = dict.fromkeys(entry.event_id for entry in self.record.entries)
        return [each for each in event_ids if each is not None]


class Ledger:
    """
    One transaction's work on a ledger. It ends with :meth:`start_runs`.

    :param most_characters: The most JSON that the database can hand to a run's tasks, if it has a limit.
    """

    def __init__(self, store: Transaction, now: datetime, most_characters: int | None = None) -> None:
        self._store = store
        self._now = now
        self._most_characters = most_characters
        self._stored = self.summary = Summary.read(store)
        self._new: list[Entry] = []
        self._runs: list[NewRun] = []

    def add_batch(self, batch: Batch, asset: str, watcher: StateStore, event_id: int | None) -> None:
        """Enter a batch that has just been committed, and take its changes from its watcher's state."""
        others = {name: keys for name, keys in self.summary.unfinished.items() if name != asset}
        self._update(unfinished={**others, asset: batch.receipt.more} if batch.receipt.more else others)
        if not batch.triggers:
            return
        parts = []
        for number, part in enumerate(batch.parts):
            parts.append(part.model_copy(update={"key": f"{CHANGES_PREFIX}{batch.receipt.id}/{number}"}))
            self._store.set(parts[-1].key, part.read(watcher))
        self._new.append(
            Entry(
                asset=asset,
                triggers=batch.triggers,
                most_changes=batch.most_changes,
                parts=tuple(parts),
                event_id=event_id,
            )
        )

    def add_event(self, asset: str, triggers: Sequence[str], event_id: int) -> None:
        """Enter an event of an ordinary asset."""
        self._new.append(Entry(asset=asset, triggers=tuple(triggers), event_id=event_id))

    def run_alone(self, entry: Entry, changes: Sequence[Details] = ()) -> None:
        """Give an entry, with some changes, a run of its own, whatever the condition."""
        for some in pack([self._with(entry, changes)], self._most_characters, joined=False):
            self._start(RunRecord(entries=some))

    def adopt(self, run_after: datetime, entry: Entry, changes: Sequence[Details]) -> None:
        """File the changes of a run that exists already, unless they are filed."""
        if self._store.get(run_key(run_after)) is None:
            self._store.set(run_key(run_after), RunRecord(entries=(self._with(entry, changes),)).to_json())

    def _with(self, entry: Entry, changes: Sequence[Details]) -> Entry:
        return entry.model_copy(
            update={"parts": save_parts(self._store, changes, f"{CHANGES_PREFIX}{uuid4().hex}/")}
        )

    def raise_alarm(self, alarm: Alarm, asset: str, event_id: int | None) -> None:
        """Start a run that fails, unless this alarm has had one."""
        earlier = self.summary.alarms.get(alarm.cause)
        if earlier is None or earlier < alarm.since:
            self._update(alarms={**self.summary.alarms, alarm.cause: alarm.since + alarm.covers})
            self._start(RunRecord(entries=(Entry(asset=asset, event_id=event_id),), alarm=alarm.reason))

    def note_watched(self, asset: str, referred_at: datetime) -> None:
        """Remember that a watcher has had state, so that its loss is not taken for a first start."""
        self._update(watched={**self.summary.watched, asset: referred_at})

    def start_runs(self, condition: Condition | None = None) -> list[NewRun]:
        """Give the entries over which the condition holds to runs, and return all the runs to create."""
        if condition is not None:
            self._decide(condition)
        if self.summary != self._stored:
            self._store.set(SUMMARY_KEY, self.summary.to_json())
        return self._runs

    def _decide(self, condition: Condition) -> None:
        new = {self._pending_key(number): entry for number, entry in enumerate(self._new)}
        arrived = {key for entry in self._new for key in entry.triggers}
        was_edited = condition != self.summary.condition or not arrived <= condition.parts.keys()
        if not was_edited and not condition.satisfied_by({*self.summary.pending, *arrived}):
            self._keep_pending(new, _tally(new.values(), self.summary.pending))
            return
        keys = self._store.keys(PENDING_PREFIX) if self.summary.pending else []
        stored = {key: Entry.model_validate(self._store.get(key)) for key in keys}
        renamed = condition.renamed_from(self.summary.condition)
        entries = {key: entry.under(condition, renamed) for key, entry in {**stored, **new}.items()}
        unfinished = {key for keys in self.summary.unfinished.values() for key in keys}
        groups, left = condition.take({key: entry.triggers for key, entry in entries.items()}, unfinished)
        for group in groups:
            for some in pack(
                [entries[key] for key in group.keys], self._most_characters, joined=group.joined
            ):
                self._start(RunRecord(entries=some))
        for key in stored.keys() - left:
            self._store.delete(key)
        last_runs = {key: at for key, at in self.summary.last_runs.items() if key in condition.parts}
        self._update(condition=condition, last_runs=last_runs)
        changed = {key: entries[key] for key in left if entries[key] != stored.get(key)}
        self._keep_pending(changed, _tally((entries[key] for key in left), {}))

    def _keep_pending(self, entries: Mapping[str, Entry], tally: dict[str, int]) -> None:
        for key, entry in entries.items():
            self._store.set(key, entry.model_dump(mode="json"))
        self._update(pending=tally)

    def _pending_key(self, number: int) -> str:
        return f"{PENDING_PREFIX}{self._now:{_TIME}}/{number:06}/{uuid4().hex[:8]}"

    def _start(self, record: RunRecord) -> None:
        last = self.summary.last_run_after
        run_after = max(self._now, last + timedelta.resolution) if last else self._now
        taken = {key: run_after for entry in record.entries for key in entry.triggers}
        self._update(last_run_after=run_after, last_runs=self.summary.last_runs | taken)
        self._store.set(run_key(run_after), record.to_json())
        self._runs.append(NewRun(run_after, record))

    def _update(self, **fields: object) -> None:
        self.summary = self.summary.model_copy(update=fields)


def run_key(run_after: datetime) -> str:
    """Return where a run's record is stored. The keys sort as the times do."""
    return f"{RUN_PREFIX}{run_after.astimezone(UTC):{_TIME}}"


def runs_among(keys: Collection[str]) -> Iterator[tuple[str, datetime]]:
    """Yield each key that is a run's, with its ``run_after``."""
    for key in keys:
        try:
            yield key, datetime.strptime(key.removeprefix(RUN_PREFIX), _TIME).replace(tzinfo=UTC)
        except ValueError:
            continue


def forget_run(store: StateStore, key: str) -> None:
    """Delete the record of a run that no longer exists, and its changes."""
    for part in RunRecord.parse(store.get(key) or {}).parts:
        store.delete(part.key)
    store.delete(key)


def _tally(entries: Iterable[Entry], earlier: Mapping[str, int]) -> dict[str, int]:
    tally = dict(earlier)
    for entry in entries:
        # An entry whose trigger has gone satisfies nothing, and must still be found.
        first, *others = entry.triggers or ("",)
        tally[first] = tally.get(first, 0) + entry.size
        tally.update({key: 0 for key in others if key not in tally})
    return tally
