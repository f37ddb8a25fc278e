"""
Writes a DAG's finished runs to its journal, in the transaction that finishes them.

Only a DAG that a ``JobCompletion`` waits for has one. Each call also adds any run that an earlier call missed.
"""

from datetime import timedelta
from itertools import takewhile

from airflow.models.asset import AssetModel, TaskInletAssetReference
from airflow.models.dagrun import DagRun
from airflow.models.xcom import XComModel
from airflow.utils.sqlalchemy import with_row_locks
from airflow.utils.state import DagRunState, State
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.zones import plain, utc_now
from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.internals.dag_runs import HELPER_PREFIX, SKIPPED_KEY, UNMET_KEY
from airflow_lakeflow_triggers.internals.guard import guarded
from airflow_lakeflow_triggers.sources.journal import Ending, Journal
from airflow_lakeflow_triggers.stored import completions_asset

# Two schedulers' clocks differ, and they may commit in another order than their runs ended.
_DISORDER = timedelta(minutes=1)
# Runs whose condition was unmet are never entries, so any number may follow the newest entry.
_MOST_AT_ONCE = 500


def record_ending(dag_run: DagRun) -> None:
    """Add a run that has just succeeded or failed to its DAG's journal, if that has one."""
    session = Session.object_session(dag_run)
    if session is None:
        return
    with guarded(session, dag_run.dag_id, "tell the DAGs that wait for this one"):
        if (asset_id := _lock_journal(session, dag_run.dag_id)) is None:
            return
        journal = Journal(SessionStore(session, asset_id))
        newest = next(journal.newest_first(), None)
        start = (newest.at if newest else utc_now()) - _DISORDER
        # Further back than that, as the entries are only nearly in order.
        known = set(takewhile(lambda each: each.at >= start - _DISORDER, journal.newest_first()))
        recent = _endings(session, dag_run.dag_id, DagRun.end_date >= start)
        journal.add([each for each in recent if each not in known])

        # A run that ended long ago keeps that time when a person gives it another state.
        for marked in _endings(session, dag_run.dag_id, DagRun.id == dag_run.id, DagRun.end_date < start):
            last = next((each for each in journal.newest_first() if each.run_id == marked.run_id), None)
            if last is None or last.state != marked.state:
                journal.add([marked._replace(at=utc_now())])


def _lock_journal(session: Session, dag_id: str) -> int | None:
    is_wanted = (
        select(TaskInletAssetReference).where(TaskInletAssetReference.asset_id == AssetModel.id).exists()
    )
    asset_id = session.scalar(
        select(AssetModel.id).where(AssetModel.name == completions_asset(dag_id), is_wanted)
    )
    if asset_id is not None:
        session.execute(with_row_locks(select(AssetModel.id).where(AssetModel.id == asset_id), session))
    return asset_id


def _endings(session: Session, dag_id: str, *conditions: ColumnElement[bool]) -> list[Ending]:
    runs = session.execute(
        select(DagRun.run_id, DagRun.state, DagRun.end_date)
        .where(DagRun.dag_id == dag_id, DagRun.state.in_(State.finished_dr_states), *conditions)
        .order_by(DagRun.end_date.desc(), DagRun.id.desc())
        .limit(_MOST_AT_ONCE)
    ).all()
    marks = select(XComModel.run_id, XComModel.key).where(
        XComModel.dag_id == dag_id,
        XComModel.run_id.in_([run.run_id for run in runs]),
        XComModel.task_id.startswith(HELPER_PREFIX),
        XComModel.key.in_([SKIPPED_KEY, UNMET_KEY]),
    )
    skipped = dict(session.execute(marks).all()) if runs else {}
    endings = []
    # Both kinds of skipped run show as successes. Lakeflow fails one that had no room, and never starts the other.
    for run_id, state, ended_at in reversed(runs):
        assert ended_at is not None
        has_succeeded = state == DagRunState.SUCCESS and run_id not in skipped
        if skipped.get(run_id) != UNMET_KEY:
            endings.append(Ending(run_id, "success" if has_succeeded else "failed", plain(ended_at)))
    return endings
