"""A DAG's runs with their changes, read from the metadata database: the data behind ``history``."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from fnmatch import fnmatchcase
from typing import NamedTuple

from airflow.models.asset import AssetEvent, association_table
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.utils.types import DagRunType
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.zones import plain
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.internals.sifting import parts_holding, runs_having
from airflow_lakeflow_triggers.sources.base import Details
from airflow_lakeflow_triggers.stored import ledger_asset
from airflow_lakeflow_triggers.watching.batches import format1_changes
from airflow_lakeflow_triggers.watching.ledger import RUN_PREFIX, RunRecord, run_key

_RUNS_PER_QUERY = 200
_NAMES = ("path", "table", "full_name", "key", "dag_id")


class LedgerRun(NamedTuple):
    """A run that data started, and its changes."""

    run_id: str
    state: str
    run_after: datetime
    changes: list[Details]
    record: RunRecord


def open_ledger_state(session: Session, dag_id: str) -> SessionStore:
    """Return the state of a DAG's ledger, or say why there is none."""
    store = SessionStore.named(session, ledger_asset(dag_id))
    if session.get(DagModel, dag_id) is None:
        raise DefinitionError(f'there is no DAG "{dag_id}". Check the name.')
    if store is None:
        raise DefinitionError(f'data does not start the DAG "{dag_id}", so its runs have no changes.')
    return store


def ledger_runs(
    session: Session,
    dag_id: str,
    start: datetime | None = None,
    end: datetime | None = None,
    glob: str | None = None,
) -> Iterator[LedgerRun]:
    """
    Yield the runs that data started in a stretch of time, oldest first.

    :param glob: Keep only the changes whose file, table or model this names, and the runs that have one.
    """
    store = open_ledger_state(session, dag_id)
    query = select(DagRun.id, DagRun.run_id, DagRun.state, DagRun.run_after).where(
        DagRun.dag_id == dag_id, DagRun.run_type == DagRunType.ASSET_TRIGGERED
    )
    if start:
        query = query.where(DagRun.run_after >= start)
    if end:
        query = query.where(DagRun.run_after < end)
    runs = session.execute(query.order_by(DagRun.run_after)).all()
    if glob is not None:
        may_have = _may_have(session, store, glob)
        runs = [run for run in runs if may_have(run.run_after)]
    for first in range(0, len(runs), _RUNS_PER_QUERY):
        page = runs[first : first + _RUNS_PER_QUERY]
        stored = store.get_many([run_key(run.run_after) for run in page])
        records = {key: RunRecord.parse(value) for key, value in stored.items()}
        parts = store.get_many([part.key for record in records.values() for part in record.parts])
        for number, run_id, state, run_after in page:
            record = records.get(run_key(run_after))
            if record is None:
                changes = _changes_in_event(session, number)
            else:
                changes = [change for part in record.parts for change in parts.get(part.key, ())]
            if glob is not None:
                changes = [change for change in changes if _is_named(change, glob)]
            if changes or glob is None:
                yield LedgerRun(run_id, str(state), plain(run_after), changes, record or RunRecord())


def name_of(change: Details) -> str:
    """Return the name of a change's file, table or model, or else its new value."""
    return str(next((change[field] for field in (*_NAMES, "value") if field in change), ""))


def _is_named(change: Details, glob: str) -> bool:
    """Return whether a glob names a change's file, table or model, whole or from any folder down."""
    names = [str(change[field]) for field in _NAMES if field in change]
    # The plain name too, in case it holds a bracket.
    return any(
        f"/{name}".endswith(f"/{glob}") or fnmatchcase(name, glob) or fnmatchcase(name, f"*/{glob}")
        for name in names
    )


def _may_have(session: Session, store: SessionStore, glob: str) -> Callable[[datetime], bool]:
    """Return a test of a ``run_after`` that each run with a change that a glob names passes, and few others."""
    parts = parts_holding(session, [store.asset_id], re.split(r"[*?]|\[.*\]", glob, flags=re.DOTALL))
    times = set(runs_having(session, store.asset_id, {key for _, key in parts}).values())
    # A run of format 1 may have no record, and its changes in its event.
    recorded = set(store.keys(RUN_PREFIX))
    return lambda run_after: run_after in times or run_key(run_after) not in recorded


def _changes_in_event(session: Session, run: int) -> list[Details]:
    """Return the changes of a run of format 1, for as long as its event lasts."""
    query = select(AssetEvent.extra).join(association_table, association_table.c.event_id == AssetEvent.id)
    extras = session.scalars(query.where(association_table.c.dag_run_id == run))
    return [change for extra in extras for change in format1_changes(extra) or ()]
