"""A watcher's batches that are stored and not yet committed: its guess about the future of the chain."""

from collections.abc import Collection, Mapping
from datetime import datetime

from airflow_lakeflow_triggers.specs.data import WatchedPlace
from airflow_lakeflow_triggers.stored import StateStore
from airflow_lakeflow_triggers.watching.batches import RECEIPT_KEY, Batch, Receipt, batch_key, save_parts
from airflow_lakeflow_triggers.watching.cursors import Moves
from airflow_lakeflow_triggers.watching.messages import Proposal, Resending
from airflow_lakeflow_triggers.watching.tracker import Taken

_KEPT_KEY = "kept"


class Outbox:
    """Builds each batch on the last, follows the stored receipt, and sends again what has had none."""

    def __init__(self, store: StateStore, sender: str, receipt: Receipt, now: datetime) -> None:
        self.committed = receipt
        self.batches: list[Batch] = []
        self.progress_at = now
        self._store = store
        self._sender = sender
        self._moves: dict[str, Mapping[WatchedPlace, Moves]] = {}
        self._sent: set[str] = set()
        self._resending = Resending()
        kept = (store.get(_KEPT_KEY) or {}).get("batches", ())
        for stored in filter(None, map(store.get, kept)):
            batch = Batch.parse(stored)
            if batch.sender == sender and batch.parent == self.newest.id:
                self.batches.append(batch)

    @property
    def newest(self) -> Receipt:
        """The receipt once every batch is committed."""
        return self.batches[-1].receipt if self.batches else self.committed

    @property
    def promised_runs(self) -> int:
        """How many of the batches are for runs."""
        return sum(bool(batch.triggers) for batch in self.batches)

    @property
    def overdue_changes(self) -> int:
        """How many changes are in batches that have had to be sent again."""
        return sum(batch.size for batch in self.batches) if self._resending.times > 1 else 0

    def unsaved(self, place: WatchedPlace) -> Collection[str]:
        """Return the keys that the batches move."""
        return {key for moves in self._moves.values() for key in moves.get(place, ())}

    def add(self, taken: Taken, most_changes: int, more: list[str], now: datetime) -> None:
        """Store a batch."""
        if not self.batches:
            self._note_progress(now)
        parent = self.newest
        receipt = parent.next(self._store, taken.moves, fires=bool(taken.triggers), more=more)
        batch = Batch(
            sender=self._sender,
            parent=parent.id,
            receipt=receipt,
            triggers=taken.triggers,
            most_changes=most_changes,
            parts=save_parts(self._store, taken.changes, f"{batch_key(receipt)}/"),
        )
        self._store.set(batch.key, batch.to_json())
        self.batches.append(batch)
        self._moves[batch.key] = taken.moves

    def keep(self) -> None:
        """Have a watcher that replaces this one take over the batches, and not work them out afresh."""
        self._store.set(_KEPT_KEY, {"version": 2, "batches": [batch.key for batch in self.batches]})

    def follow(self, now: datetime) -> bool:
        """Catch up with the stored receipt. Return ``False`` if that is not where these batches lead."""
        stored = Receipt.of(self._store.get(RECEIPT_KEY))
        if stored.id == self.committed.id:
            return True
        ours = [batch.receipt.id for batch in self.batches]
        if stored.id not in ours:
            return False
        for batch in self.batches[: ours.index(stored.id) + 1]:
            self.batches.remove(batch)
            self._moves.pop(batch.key, None)
            self._sent.discard(batch.key)
        self.committed = stored
        self._note_progress(now)
        return True

    def is_lost(self) -> bool:
        """Return whether the next batch to commit has been deleted under this watcher."""
        return bool(self.batches) and self._resending.times > 1 and not self._store.get(self.batches[0].key)

    def to_send(self, now: datetime) -> list[Proposal]:
        """Return the proposals of the new batches or, if no receipt has come for a while, of them all."""
        if self.batches and self._resending.is_due(now) and self._resending.times > 1:
            self._sent.clear()
        keys = [batch.key for batch in self.batches if batch.key not in self._sent]
        self._sent.update(keys)
        return [Proposal(sender=self._sender, key=key) for key in keys]

    def _note_progress(self, now: datetime) -> None:
        self.progress_at, self._resending = now, Resending()
