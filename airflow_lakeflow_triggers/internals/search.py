"""Finds what became of a file, a table or a model: the run that took it, or the reason that none did."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any, Literal, NamedTuple

from airflow.models.asset import AssetModel
from airflow.models.asset_state_store import AssetStateStoreModel as Row
from airflow.models.dagrun import DagRun
from airflow.utils.types import DagRunType
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.zones import plain
from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.internals.assets import GROUP
from airflow_lakeflow_triggers.internals.ledger_runs import name_of
from airflow_lakeflow_triggers.internals.replay import stored_specs
from airflow_lakeflow_triggers.internals.sifting import parts_holding, runs_having
from airflow_lakeflow_triggers.sources.base import Details
from airflow_lakeflow_triggers.sources.filters import FileFilter
from airflow_lakeflow_triggers.sources.snapshots import ROOT
from airflow_lakeflow_triggers.specs.files import FileArrival
from airflow_lakeflow_triggers.stored import dag_of_asset, ledger_asset
from airflow_lakeflow_triggers.watching.batches import RECEIPT_KEY, Receipt
from airflow_lakeflow_triggers.watching.cursors import StoredCursor

MOST_HITS = 50

_MOST_PARTS = 500
_MOST_CURSOR_ENTRIES = 200_000

Fate = Literal["taken", "held", "pending", "unmatched", "marker", "passed", "forgotten"]
"""``pending`` is in the ledger without a run, and ``forgotten`` is dealt with but in no run that is left."""


class Hit(NamedTuple):
    """
    One thing whose name matches.

    :param hold: If it is held, the watcher's report of that.
    """

    dag_id: str
    name: str
    fate: Fate
    change: Details | None = None
    run_id: str | None = None
    state: str | None = None
    at: datetime | None = None
    hold: Mapping[str, Any] | None = None


class _Run(NamedTuple):
    """A run in a ledger. It has no id once it is deleted."""

    at: datetime
    run_id: str | None = None
    state: str | None = None


@dataclass
class Found:
    """
    What a search found.

    :param has_more: Whether it stopped at a limit.
    :param too_large: The DAGs that know of so many files that only a search of each alone reads them all.
    """

    hits: list[Hit] = field(default_factory=list)
    has_more: bool = False
    too_large: list[str] = field(default_factory=list)


class Search:
    """
    A search for part of a name, in either letter case. ``*`` stands for anything.

    :param watchers: The watchers to search, as ``overview`` gives them.
    """

    def __init__(self, session: Session, text: str, watchers: Sequence[Mapping[str, Any]]) -> None:
        self._session = session
        self._pieces = [piece for piece in text.split("*") if piece]
        self._folded = [piece.lower() for piece in self._pieces]
        self._watchers = watchers
        self._dag_ids = {each["dag_id"] for each in watchers}
        self._asset_ids = dict(
            session.execute(select(AssetModel.name, AssetModel.id).where(AssetModel.group == GROUP)).all()
        )
        self._found = Found()

    def matches(self, name: str) -> bool:
        """Return whether a name holds the pieces of the text, in order."""
        rest = name.lower()
        for piece in self._folded:
            _, found, rest = rest.partition(piece)
            if not found:
                return False
        return True

    def run(self) -> Found:
        """Return what has no run first, and then the newest."""
        held, in_ledgers = list(self._held()), self._in_ledgers()
        known = {(hit.dag_id, hit.name) for hit in in_ledgers}
        in_cursors = (
            hit
            for hit in self._in_cursors()
            # With more in the ledgers than was read, a run may well have it.
            if hit.fate != "forgotten" or not (self._found.has_more or (hit.dag_id, hit.name) in known)
        )
        without_run = list(islice(in_cursors, MOST_HITS + 1))
        self._found.has_more |= len(held) > MOST_HITS or len(without_run) > MOST_HITS
        self._found.hits = [*held[:MOST_HITS], *in_ledgers, *without_run[:MOST_HITS]]
        return self._found

    def _held(self) -> Iterator[Hit]:
        for watcher in self._watchers:
            for hold in watcher["holds"]:
                for name in hold["names"]:
                    # A report names a file from its folder down, and the text may be its whole path.
                    is_end_of_text = "*".join(self._folded).endswith(f"/{name.lower()}")
                    if (self.matches(name) or is_end_of_text) and not hold.get("in_ledger"):
                        yield Hit(watcher["dag_id"], name, "held", hold=hold)

    def _in_ledgers(self) -> list[Hit]:
        changes = list(islice(self._matching_changes(), MOST_HITS + 1))
        self._found.has_more |= len(changes) > MOST_HITS
        parts = defaultdict(set)
        for dag_id, part, _ in changes:
            parts[dag_id].add(part)
        runs = {dag_id: self._runs_with(dag_id, its_parts) for dag_id, its_parts in parts.items()}
        hits = []
        for dag_id, part, change in changes[:MOST_HITS]:
            hit = Hit(dag_id, name_of(change), "pending", change)
            if run := runs[dag_id].get(part):
                at, run_id, state = run
                hit = hit._replace(fate="taken" if run_id else "forgotten", run_id=run_id, state=state, at=at)
            hits.append(hit)
        return hits

    def _matching_changes(self) -> Iterator[tuple[str, str, Details]]:
        """Yield each change with its DAG and the key of its part, newest first."""
        names = [name for name in map(ledger_asset, self._dag_ids) if name in self._asset_ids]
        ledgers = {self._asset_ids[name]: dag_of_asset(name) for name in names}
        parts = parts_holding(self._session, ledgers, self._pieces, _MOST_PARTS)
        for asset_id, key in parts:
            for change in SessionStore(self._session, asset_id).get(key) or ():
                if self.matches(name_of(change)):
                    yield ledgers[asset_id], key, change
        self._found.has_more |= len(parts) == _MOST_PARTS

    def _runs_with(self, dag_id: str, parts: set[str]) -> dict[str, _Run]:
        """Return each part's run."""
        times = runs_having(self._session, self._asset_ids[ledger_asset(dag_id)], parts)
        query = select(DagRun.run_after, DagRun.run_id, DagRun.state).where(
            DagRun.dag_id == dag_id,
            DagRun.run_type == DagRunType.ASSET_TRIGGERED,
            DagRun.run_after.in_(set(times.values())),
        )
        runs = {
            plain(at): _Run(plain(at), run_id, str(state))
            for at, run_id, state in self._session.execute(query)
        }
        return {part: runs.get(at, _Run(at)) for part, at in times.items()}

    def _in_cursors(self) -> Iterator[Hit]:
        """Yield what watchers have dealt with. Cursors are compressed, so only so much is read, smallest first."""
        room = _MOST_CURSOR_ENTRIES
        for size, asset, cursor in sorted(self._cursors(), key=lambda each: each[0]):
            dag_id = dag_of_asset(asset)
            room -= size
            if room < 0 and len(self._dag_ids) > 1:
                self._found.too_large = list(dict.fromkeys([*self._found.too_large, dag_id]))
                continue
            try:
                yield from self._in_cursor(asset, cursor)
            except LakeflowError:
                self._found.has_more = True  # Its watcher has just merged a layer away.

    def _cursors(self) -> Iterator[tuple[int, str, StoredCursor]]:
        assets = {self._asset_ids[each["asset"]]: each["asset"] for each in self._watchers}
        query = select(Row.asset_id, Row.value).where(Row.asset_id.in_(assets), Row.key == RECEIPT_KEY)
        for asset_id, stored in self._session.execute(query).all():
            try:
                receipt = Receipt.of(json.loads(stored))
            except LakeflowError:
                continue  # Its watcher reports that.
            for cursor in receipt.cursors:
                yield sum(layer.entries for layer in cursor.layers), assets[asset_id], cursor

    def _in_cursor(self, asset: str, cursor: StoredCursor) -> Iterator[Hit]:
        store, dag_id = SessionStore(self._session, self._asset_ids[asset]), dag_of_asset(asset)
        entries = cursor.load(store)
        is_folder = ROOT in entries
        folder = f"{cursor.location.rstrip('/')}/" if is_folder else ""
        keys = [key for key in entries if key != ROOT and self.matches(folder + key)]
        if not keys:
            return
        passed = cursor.load_passed(store)
        filters = [
            FileFilter(FileArrival.model_validate(each["spec"]))
            for each in (stored_specs(self._session, dag_id).get(asset, ()) if is_folder else ())
            if each["kind"] == FileArrival.__name__
        ]
        for key in keys:
            yield Hit(dag_id, folder + key, _why_passed(key, filters) if key in passed else "forgotten")


def _why_passed(path: str, filters: Sequence[FileFilter]) -> Fate:
    if any(each.is_marker(path) for each in filters):
        return "marker"
    return "unmatched" if filters and not any(each.matches(path) for each in filters) else "passed"
