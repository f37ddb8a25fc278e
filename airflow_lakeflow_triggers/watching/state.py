"""
What a watcher stores: a receipt, and the layers of cursor entries that it names.

The receipt is the only value that is ever replaced. It carries the newest few cursor entries itself.
Older ones are in immutable layers, each at least twice the size of the next, so a change costs a write of
about its own size and a cursor of n entries has at most log2(n) layers.
"""

import heapq
import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import Any
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from airflow_lakeflow_triggers.sources.base import Cursor, Details, Position
from airflow_lakeflow_triggers.stored import StateError, StateStore, Stored

RECEIPT_KEY = "receipt"
LAYER_PREFIX = "layer/"

_TAIL_ENTRIES = 32
_PART_ENTRIES = 4096
_PART_CHARACTERS = 60_000  # Airflow's state store is meant for values under 64 KB.

Entry = tuple[str, Position]


class Layer(BaseModel):
    """Sorted cursor entries, stored in parts."""

    name: str
    parts: int
    entries: int

    @property
    def keys(self) -> list[str]:
        """Where the parts are stored."""
        return [f"{self.name}/{part}" for part in range(self.parts)]


class Receipt(Stored):
    """
    Proof that a batch has its run, and the cursor after that batch.

    :param id: The batch's random id. ``None`` before the first.
    :param sequence: How many batches have been committed.
    :param layers: The cursor's layers, oldest first.
    :param tail: The cursor's newest entries, packed.
    :param more: Whether released changes were left for the next batch.
    :param fired: The id of the latest batch that started a run.
    """

    id: str | None = None
    sequence: int = 0
    layers: tuple[Layer, ...] = ()
    tail: str = ""
    more: bool = False
    fired: str | None = None

    def makes_garbage_of(self, key: str) -> bool:
        """
        Return whether no batch that can still be committed needs this stored key.

        Such a batch builds on this receipt, so it names only these layers and ones of a later sequence.
        """
        if not key.startswith(LAYER_PREFIX):
            return False
        name = key.rpartition("/")[0]
        return int(key.split("/")[1]) <= self.sequence and all(layer.name != name for layer in self.layers)


class Batch(Stored):
    """A proposal: commit ``receipt`` if the current one is ``parent``, and start a run if there are changes."""

    parent: str | None
    receipt: Receipt
    changes: list[Details]


def parse_receipt(stored: Any) -> Receipt:
    """Read a stored receipt. Nothing stored is the receipt before the first batch."""
    try:
        return Receipt() if stored is None else Receipt.model_validate(stored)
    except ValidationError:
        raise StateError(
            "The stored receipt is damaged, or a newer release wrote it. Upgrade airflow-lakeflow-triggers, "
            "or clear the asset's state to start afresh."
        ) from None


def load_cursor(store: StateStore, receipt: Receipt) -> dict[str, Position]:
    """Read the cursor that a receipt names."""
    cursor: dict[str, Position] = {}
    for layer in receipt.layers:
        apply_moves(cursor, _read(store, layer))
    apply_moves(cursor, _unpack(receipt.tail))
    return cursor


def apply_moves(cursor: dict[str, Position], moves: Iterable[Entry]) -> None:
    """Move a cursor's entries in place."""
    for key, position in moves:
        if position is None:
            cursor.pop(key, None)
        else:
            cursor[key] = position


def next_receipt(store: StateStore, parent: Receipt, moves: Cursor, *, fires: bool, more: bool) -> Receipt:
    """Save what ``moves`` needs under new keys, and return the receipt that would commit them."""
    batch_id, sequence = uuid4().hex, parent.sequence + 1
    layers = list(parent.layers)
    tail = {key: position for key, position in _unpack(parent.tail) if key not in moves}
    size = len(tail) + len(moves)
    runs: list[Iterable[Entry]] = [((key, moves[key]) for key in sorted(moves)), tail.items()]
    if size <= _TAIL_ENTRIES:
        packed = _pack(list(_merge(runs, keep_removals=bool(layers))))
    else:
        while layers and layers[-1].entries <= 2 * size:
            size += layers[-1].entries
            runs.append(_read(store, layers.pop()))
        name = f"{LAYER_PREFIX}{sequence}/{batch_id}"
        layers.append(_write(store, name, _merge(runs, keep_removals=bool(layers))))
        packed = ""
    fired = batch_id if fires else parent.fired
    return Receipt(id=batch_id, sequence=sequence, layers=tuple(layers), tail=packed, more=more, fired=fired)


def _merge(newest_first: list[Iterable[Entry]], *, keep_removals: bool) -> Iterator[Entry]:
    for _, versions in groupby(heapq.merge(*newest_first, key=itemgetter(0)), key=itemgetter(0)):
        newest = next(versions)
        if keep_removals or newest[1] is not None:
            yield newest


def _read(store: StateStore, layer: Layer) -> Iterator[Entry]:
    for key in layer.keys:
        if (part := store.get(key)) is None:
            raise StateError(
                f'The stored cursor lacks "{key}". If this lasts, clear the asset\'s state to start afresh.'
            )
        yield from _unpack(part)


def _write(store: StateStore, name: str, entries: Iterator[Entry]) -> Layer:
    parts = total = 0
    while chunk := list(islice(entries, _PART_ENTRIES)):
        total += len(chunk)
        for part in _fit(chunk):
            store.set(f"{name}/{parts}", part)
            parts += 1
    return Layer(name=name, parts=parts, entries=total)


def _fit(entries: list[Entry]) -> list[str]:
    packed, half = _pack(entries), len(entries) // 2
    return (
        [packed]
        if len(packed) <= _PART_CHARACTERS or not half
        else _fit(entries[:half]) + _fit(entries[half:])
    )


def _pack(entries: list[Entry]) -> str:
    # Also makes names that are not valid UTF-8 safe to send and store.
    return b64encode(zlib.compress(json.dumps(dict(entries), separators=(",", ":")).encode(), 3)).decode()


def _unpack(packed: str) -> Iterable[Entry]:
    entries: dict[str, Position] = json.loads(zlib.decompress(b64decode(packed))) if packed else {}
    return entries.items()
