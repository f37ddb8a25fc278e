"""
Receipts and batches, which a watcher stores and the scheduler commits.

The receipt is the only value that is ever replaced. All else that a batch needs is saved before it is
proposed, under keys that hold its sequence number and its random id, so no two writers ever share a key.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from uuid import uuid4

from pydantic import BaseModel

from airflow_lakeflow_triggers.sources.base import Details
from airflow_lakeflow_triggers.specs.data import WatchedPlace
from airflow_lakeflow_triggers.stored import Format2, StateError, StateStore
from airflow_lakeflow_triggers.watching.cursors import Moves, StoredCursor

RECEIPT_KEY = "receipt"
LAYER_PREFIX, BATCH_PREFIX = "layer/", "batch/"

_PART_CHARACTERS = 50_000
_CHAIN_KEY = re.compile(r"(?:layer|batch)/(\d{1,18})/")


class Receipt(Format2):
    """
    Proof that a batch is in the ledger, and the cursors after that batch.

    :param id: The batch's random id. ``None`` before the first.
    :param sequence: How many batches have been committed.
    :param more: The keys of the triggers whose released changes did not all fit.
    :param fired: The id of the latest batch that was for a run.
    """

    id: str | None = None
    sequence: int = 0
    cursors: tuple[StoredCursor, ...] = ()
    more: tuple[str, ...] = ()
    fired: str | None = None

    @classmethod
    def of(cls, stored: Any) -> Receipt:
        """Read a stored receipt. One in format 1 gives its place in the chain, and no cursors."""
        if stored is None:
            return cls()
        if is_format1(stored):
            stored = {name: stored.get(name) for name in ("id", "sequence", "fired")}
        return cls.parse(stored)

    @property
    def layer_keys(self) -> set[str]:
        """Where its cursors' layers are stored."""
        return {key for cursor in self.cursors for layer in cursor.layers for key in layer.keys}

    def garbage(self, keys: Sequence[str]) -> list[str]:
        """
        Return those of some stored keys that no batch which can still be committed needs.

        Such a batch builds on this receipt, so it needs only these layers, and keys of a later sequence.
        """
        needed = self.layer_keys
        found = filter(None, map(_CHAIN_KEY.match, keys))
        return [each.string for each in found if int(each[1]) <= self.sequence and each.string not in needed]

    def cursors_for(self, places: Sequence[WatchedPlace]) -> dict[WatchedPlace, StoredCursor]:
        """Return the cursor of each place that has one, whatever became of the triggers around it."""
        stored = {(cursor.conn_id, cursor.location): cursor for cursor in self.cursors}
        found = {}
        for place in places:
            if (place.conn_id, place.location) in stored:
                found[place] = stored.pop((place.conn_id, place.location))
        left_behind = {cursor.location: cursor for cursor in stored.values()}
        for place in places:
            if place.is_absolute and place not in found and place.location in left_behind:
                found[place] = left_behind.pop(place.location).model_copy(update={"conn_id": place.conn_id})
        return found

    def next(
        self, store: StateStore, moves: Mapping[WatchedPlace, Moves], *, fires: bool, more: Sequence[str] = ()
    ) -> Receipt:
        """Save what some moves need, and return the receipt that would commit them. Other places are dropped."""
        batch_id, sequence = uuid4().hex, self.sequence + 1
        cursors = self.cursors_for(list(moves))
        for number, (place, its_moves) in enumerate(moves.items()):
            if its_moves:
                cursor = cursors.get(place) or StoredCursor(conn_id=place.conn_id, location=place.location)
                cursors[place] = cursor.moved(
                    store, its_moves, f"{LAYER_PREFIX}{sequence}/{batch_id}-{number}"
                )
        return Receipt(
            id=batch_id,
            sequence=sequence,
            cursors=tuple(cursors.values()),
            more=tuple(more),
            fired=batch_id if fires else self.fired,
        )


def is_format1(stored: Any) -> bool:
    """Return whether a stored value is in format 1."""
    return isinstance(stored, dict) and stored.get("version") == 1


def format1_changes(extra: Mapping[str, Any]) -> list[Details] | None:
    """Return the changes in an asset event's ``extra``, if it is of format 1, whose events held them."""
    payload: Any = extra.get("payload")
    return payload.get("changes", []) if is_format1(payload) else None


class Part(BaseModel):
    """Some changes, stored as one plain list."""

    key: str
    changes: int
    characters: int

    def read(self, store: StateStore) -> list[Details]:
        """Return the changes."""
        changes: list[Details] | None = store.get(self.key)
        if changes is None:
            raise StateError(f'The stored changes lack "{self.key}".')
        return changes


class Batch(Format2):
    """
    A proposal: commit ``receipt`` if the current one is ``parent``, and put the changes in the ledger.

    :param sender: Which definition of the watcher made it.
    :param triggers: The keys of the triggers that it satisfies, the one that released it first. With none, it
        only moves the cursor.
    :param most_changes: How many changes of that trigger one run may take.
    """

    sender: str
    parent: str | None
    receipt: Receipt
    triggers: tuple[str, ...] = ()
    most_changes: int = 1
    parts: tuple[Part, ...] = ()

    @property
    def key(self) -> str:
        """Where it is stored until it is committed."""
        return batch_key(self.receipt)

    @property
    def size(self) -> int:
        """How many changes it has."""
        return sum(part.changes for part in self.parts)


def batch_key(receipt: Receipt) -> str:
    """Return where the batch that proposes a receipt is stored."""
    return f"{BATCH_PREFIX}{receipt.sequence}/{receipt.id}"


def save_parts(
    store: StateStore, changes: Sequence[Details], prefix: str, suffix: str = ""
) -> tuple[Part, ...]:
    """Store some changes in small parts, each under its number between the prefix and the suffix."""
    parts = []
    for number, (some, characters) in enumerate(_split(changes)):
        parts.append(Part(key=f"{prefix}{number}{suffix}", changes=len(some), characters=characters))
        store.set(parts[-1].key, some)
    return tuple(parts)


def length_of(change: Details) -> int:
    """Return how many characters a change adds to a list in JSON."""
    return len(json.dumps(change)) + len(", ")


def _split(changes: Sequence[Details]) -> Iterator[tuple[list[Details], int]]:
    some: list[Details] = []
    characters = 0
    for change in changes:
        length = length_of(change)
        if some and characters + length > _PART_CHARACTERS:
            yield some, characters
            some, characters = [], 0
        some.append(change)
        characters += length
    if some:
        yield some, characters
