"""
Reads the state of format 1, so that it can be saved again in today's.

There, each trigger had an asset and one cursor for all its places. The second trigger of a kind and identity
had the asset's name with "-2" after it, and so on: its *twins*. Layers were flat, and a negative stamp meant
that a marker, or a file that one had released, was on its way to runs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from airflow_lakeflow_triggers.sources.base import Position
from airflow_lakeflow_triggers.sources.filters import FileFilter
from airflow_lakeflow_triggers.sources.snapshots import ROOT
from airflow_lakeflow_triggers.sources.stores.base import modified_ns
from airflow_lakeflow_triggers.specs.data import DataTrigger, WatchedPlace
from airflow_lakeflow_triggers.specs.files import FileArrival
from airflow_lakeflow_triggers.stored import StateStore
from airflow_lakeflow_triggers.watching.batches import RECEIPT_KEY, is_format1
from airflow_lakeflow_triggers.watching.cursors import Layer, apply_moves, unpack

_MARKER_TOLERANCE_NS = 5 * 10**9

Cursors = dict[WatchedPlace, dict[str, Position]]


@dataclass
class Migrated:
    """What some watchers of format 1 knew, and which of their triggers were part-way through a backlog."""

    cursors: Cursors = field(default_factory=dict)
    since: dict[WatchedPlace, datetime] = field(default_factory=dict)
    resuming: set[str] = field(default_factory=set)


def read_watchers(specs: Sequence[DataTrigger], stores: Sequence[StateStore]) -> Migrated:
    """Read the state of some triggers, each from its own asset."""
    migrated = Migrated()
    for spec, store in zip(specs, stores, strict=False):
        since = store.get("since")
        for place in spec.places if is_format1(since) else ():
            if place.label in since["sources"]:
                migrated.since.setdefault(place, datetime.fromisoformat(since["sources"][place.label]))
        receipt = store.get(RECEIPT_KEY) or store.get("baseline")
        if not is_format1(receipt):
            continue
        if receipt["more"]:
            migrated.resuming.add(spec.key)
        for place, cursor in read_cursors(spec, store, receipt).items():
            earlier = migrated.cursors.get(place)
            migrated.cursors[place] = (
                cursor if earlier is None else _merge(earlier, cursor, spec, specs[: specs.index(spec)])
            )
    return migrated


def read_cursors(spec: DataTrigger, store: StateStore, receipt: Mapping[str, Any]) -> Cursors:
    """Read the cursor that a receipt names, and share it out among a trigger's places."""
    cursor: dict[str, Position] = {}
    for layer in receipt["layers"]:
        for part in Layer.model_validate(layer).read(store):
            apply_moves(cursor, part.items())
    apply_moves(cursor, unpack(receipt["tail"]).items())
    if isinstance(spec, FileArrival):
        _spell_out_files(cursor, FileFilter(spec))
    if len(spec.places) == 1:
        return {spec.places[0]: cursor}
    # A table's entries are under its name or, for a view, under its name and a base table's.
    return {
        place: {key: position for key, position in cursor.items() if key.partition(" <")[0] == place.label}
        for place in spec.places
    }


def layer_keys(receipt: Mapping[str, Any]) -> set[str]:
    """Return where a receipt's layers are stored."""
    return {key for layer in receipt.get("layers", ()) for key in Layer.model_validate(layer).keys}


def retire(twin: StateStore) -> None:
    """Delete a twin's state once it has been taken over, or a watcher that starts afresh would take it again."""
    twin.delete("since")
    for key in ("baseline", RECEIPT_KEY):
        receipt = twin.get(key)
        if is_format1(receipt):
            for part in layer_keys(receipt):
                twin.delete(part)
            twin.delete(key)


def _spell_out_files(cursor: dict[str, Position], file_filter: FileFilter) -> None:
    for path, stamp in cursor.items():
        if path == ROOT:
            cursor[path] = {"mounted": stamp == "mount"}
        elif stamp < 0 and file_filter.is_marker(path):
            cursor[path] = {"releases_until": modified_ns(~stamp) + _MARKER_TOLERANCE_NS}
        elif stamp < 0:
            cursor[path] = {"released": ~stamp, "kind": "created"}


def _merge(
    earlier: dict[str, Position], later: dict[str, Position], spec: DataTrigger, before: Sequence[DataTrigger]
) -> dict[str, Position]:
    """Return one cursor for two triggers on a place. What either has given to a run is not given again."""
    if not isinstance(spec, FileArrival):
        return {key: max(earlier.get(key), later.get(key), key=_progress) for key in {*earlier, *later}}
    # Each trigger passed over the other's files, so only its entries for its own say what was given.
    own = FileFilter(spec)
    others = [
        FileFilter(each) for each in before if isinstance(each, FileArrival) and each.places == spec.places
    ]
    merged = {}
    for path in {*earlier, *later}:
        entries = [
            cursor.get(path)
            for cursor, filters in ((earlier, others), (later, [own]))
            if any(
                each.is_marker(path) or (each.matches(path) and not each.ignores(path)) for each in filters
            )
        ]
        entry = max(entries or [earlier.get(path), later.get(path)], key=_progress)
        if entry is not None:
            merged[path] = entry
    return merged


def _progress(position: Position) -> tuple[bool, int]:
    """Rank two positions of one key: a file's by its time, and a table's by its version."""
    if isinstance(position, dict):
        return True, position.get("version") or position.get("sequence") or 0
    return position is not None, modified_ns(position) if isinstance(position, int) else 0
