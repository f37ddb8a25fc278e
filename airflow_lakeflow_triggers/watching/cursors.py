"""
A cursor, as it is stored.

The newest few entries are its *tail*. Older ones are in immutable layers, each at least twice the size of
the next, so a change costs a write of about its own size and n entries take at most log2(n) layers. Each
entry is filed under ``given``, if runs have had it, or ``passed``, if it was passed over.
"""

import heapq
import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any

from pydantic import BaseModel

from airflow_lakeflow_triggers.sources.base import Cursor, Position
from airflow_lakeflow_triggers.stored import StateError, StateStore

LARGEST_VALUE = 60_000
"""Airflow's state store is meant for values under 64 KB."""

_TAIL_ENTRIES = 32
_PART_ENTRIES = 4096

_Entry = tuple[str, Position, bool]
"""A key, its position, and whether it was given."""


@dataclass
class Moves:
    """Cursor entries to replace. A key is on one side only."""

    given: dict[str, Position] = field(default_factory=dict)
    passed: dict[str, Position] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.given) + len(self.passed)

    def __contains__(self, key: str) -> bool:
        return key in self.given or key in self.passed

    def __iter__(self) -> Iterator[str]:
        return chain(self.given, self.passed)

    def give(self, key: str, position: Position) -> None:
        """Move an entry, as one that needs no further run."""
        self.passed.pop(key, None)
        self.given[key] = position

    def pass_over(self, entries: Cursor) -> None:
        """Move entries, as ones that no run was given."""
        for key in self.given.keys() & entries.keys():
            del self.given[key]
        self.passed.update(entries)


class Layer(BaseModel):
    """Sorted cursor entries, stored in parts."""

    name: str
    parts: int
    entries: int

    @property
    def keys(self) -> list[str]:
        """Where the parts are stored."""
        return [f"{self.name}/{part}" for part in range(self.parts)]

    def read(self, store: StateStore) -> Iterator[dict[str, Any]]:
        """Yield each part."""
        for key in self.keys:
            part = store.get(key)
            if part is None:
                raise StateError(
                    f'The stored cursor lacks "{key}". If this lasts, clear the asset\'s state to start afresh.'
                )
            yield unpack(part)


class StoredCursor(BaseModel):
    """
    The cursor of one place.

    :param layers: Its older entries, oldest first.
    :param tail: Its newest entries, packed.
    """

    conn_id: str | None
    location: str
    layers: tuple[Layer, ...] = ()
    tail: str = ""

    def load(self, store: StateStore) -> dict[str, Position]:
        """Read every entry."""
        cursor: dict[str, Position] = {}
        for part in self._parts(store):
            for entries in part.values():
                apply_moves(cursor, entries.items())
        return cursor

    def load_passed(self, store: StateStore) -> dict[str, Position]:
        """Read the entries that were passed over."""
        passed: dict[str, Position] = {}
        for part in self._parts(store):
            apply_moves(passed, part.get("passed", {}).items())
            apply_moves(passed, dict.fromkeys(part.get("given", ())).items())
        return passed

    def moved(self, store: StateStore, moves: Moves, layer_name: str) -> StoredCursor:
        """Return the cursor after some moves, and save a new layer under that name if it needs one."""
        layers = list(self.layers)
        tail = [entry for entry in _entries(unpack(self.tail)) if entry[0] not in moves]
        size = len(tail) + len(moves)
        newest_first = [_entries({"given": moves.given, "passed": moves.passed}), iter(tail)]
        if size <= _TAIL_ENTRIES:
            packed = _pack(list(_merge(newest_first, keep_removals=bool(layers))))
        else:
            while layers and layers[-1].entries <= 2 * size:
                oldest = layers.pop()
                size += oldest.entries
                newest_first.append(entry for part in oldest.read(store) for entry in _entries(part))
            layers.append(_write(store, layer_name, _merge(newest_first, keep_removals=bool(layers))))
            packed = ""
        return self.model_copy(update={"layers": tuple(layers), "tail": packed})

    def _parts(self, store: StateStore) -> Iterator[dict[str, Any]]:
        for layer in self.layers:
            yield from layer.read(store)
        yield unpack(self.tail)


def apply_moves(cursor: dict[str, Position], moves: Iterable[tuple[str, Position]]) -> None:
    """Move a cursor's entries in place."""
    for key, position in moves:
        if position is None:
            cursor.pop(key, None)
        else:
            cursor[key] = position


def unpack(packed: str) -> dict[str, Any]:
    """Read a tail, or one part of a layer."""
    return json.loads(zlib.decompress(b64decode(packed))) if packed else {}


def _entries(part: dict[str, Any]) -> Iterator[_Entry]:
    given, passed = part.get("given", {}), part.get("passed", {})
    for key in sorted([*given, *passed]):
        yield (key, given[key], True) if key in given else (key, passed[key], False)


def _merge(newest_first: list[Iterator[_Entry]], *, keep_removals: bool) -> Iterator[_Entry]:
    for _, versions in groupby(heapq.merge(*newest_first, key=itemgetter(0)), key=itemgetter(0)):
        newest = next(versions)
        if keep_removals or newest[1] is not None:
            yield newest


def _write(store: StateStore, name: str, entries: Iterator[_Entry]) -> Layer:
    parts = total = 0
    while chunk := list(islice(entries, _PART_ENTRIES)):
        total += len(chunk)
        for part in _fit(chunk):
            store.set(f"{name}/{parts}", part)
            parts += 1
    return Layer(name=name, parts=parts, entries=total)


def _fit(entries: list[_Entry]) -> list[str]:
    packed, half = _pack(entries), len(entries) // 2
    if len(packed) <= LARGEST_VALUE or not half:
        return [packed]
    return _fit(entries[:half]) + _fit(entries[half:])


def _pack(entries: list[_Entry]) -> str:
    part = {
        "given": {key: position for key, position, given in entries if given},
        "passed": {key: position for key, position, given in entries if not given},
    }
    # Also makes names that are not valid UTF-8 safe to send and store.
    return b64encode(zlib.compress(json.dumps(part, separators=(",", ":")).encode(), 3)).decode()
