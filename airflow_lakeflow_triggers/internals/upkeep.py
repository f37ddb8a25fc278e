"""
What the scheduler does for ledgers and sensors when a run starts or ends.

Changes are kept as long as their run. ``db clean`` knows nothing of them, so the end of each run sweeps a
bounded stretch of its DAG's state, and the next goes on from there.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from airflow.models.asset import AssetModel, TaskInletAssetReference
from airflow.models.dagrun import DagRun
from airflow.utils.state import TaskInstanceState
from airflow.utils.types import DagRunType
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.zones import plain, utc_now
from airflow_lakeflow_triggers.internals.asset_state import SessionStore, most_characters
from airflow_lakeflow_triggers.internals.assets import GROUP
from airflow_lakeflow_triggers.internals.guard import guarded
from airflow_lakeflow_triggers.stored import asset_name, ledger_asset
from airflow_lakeflow_triggers.watching import ledger, memory
from airflow_lakeflow_triggers.watching.batches import LAYER_PREFIX, RECEIPT_KEY

_KEYS_PER_SWEEP = 200
# Far longer than a sensor takes between saving a layer and the receipt that names it.
_ORPHANED_AFTER = timedelta(days=1)

_swept_until: dict[tuple[int, str], str] = {}


def prepare(run: DagRun, *, has_ledger: bool) -> None:
    """Keep the user's tasks out of an alarm's run, and tell sensors how much they may return."""
    session = Session.object_session(run)
    if session is None:
        return
    if has_ledger and run.run_type == DagRunType.ASSET_TRIGGERED:
        with guarded(session, run.dag_id, "prepare this DAG's runs"):
            _hold_back_tasks_of_an_alarm(session, run)
    limit = most_characters(session)
    if limit and (sensors := _stores(session, run.dag_id)[1]):
        with guarded(session, run.dag_id, "prepare this DAG's sensors"):
            for store in sensors:
                if store.get(memory.LIMIT_KEY) != limit:
                    store.set(memory.LIMIT_KEY, limit)


def sweep(run: DagRun) -> None:
    """Delete some of what is kept for runs of this one's DAG that no longer exist."""
    session = Session.object_session(run)
    if session is None:
        return
    ledgers, sensors = _stores(session, run.dag_id)
    if ledgers or sensors:
        with guarded(session, run.dag_id, "delete the changes of runs that are gone"):
            for store in ledgers:
                _sweep_ledger(session, run.dag_id, store)
            for store in sensors:
                _sweep_sensor(session, run.dag_id, store)


def _stores(session: Session, dag_id: str) -> tuple[list[SessionStore], list[SessionStore]]:
    """Return the state of a DAG's ledger, if it has one, and that of each of its sensors."""
    inlets = select(AssetModel.name, AssetModel.id).join(
        TaskInletAssetReference, TaskInletAssetReference.asset_id == AssetModel.id
    )
    found = dict(
        session.execute(
            inlets.where(TaskInletAssetReference.dag_id == dag_id, AssetModel.group == GROUP)
        ).all()
    )
    sensor = f"{asset_name(dag_id, 'sensor')}/"
    return (
        [SessionStore(session, asset_id) for name, asset_id in found.items() if name == ledger_asset(dag_id)],
        [SessionStore(session, asset_id) for name, asset_id in found.items() if name.startswith(sensor)],
    )


def _hold_back_tasks_of_an_alarm(session: Session, run: DagRun) -> None:
    store = SessionStore.named(session, ledger_asset(run.dag_id))
    record = store and ledger.RunRecord.read(store, plain(run.run_after))
    if not (record and record.alarm):
        return
    run.note = record.alarm[:1000]
    for task in run.get_task_instances(session=session):
        # Whatever their trigger rules. An imported job's last task only sends its notifications.
        if task.operator not in ("ChangesOperator", "EndOperator"):
            task.set_state(TaskInstanceState.UPSTREAM_FAILED, session=session)


def _next_stretch(store: SessionStore, prefix: str) -> Sequence[tuple[str, datetime]]:
    found = store.written(prefix, _swept_until.pop((store.asset_id, prefix), ""), _KEYS_PER_SWEEP)
    if len(found) == _KEYS_PER_SWEEP:
        _swept_until[store.asset_id, prefix] = found[-1][0]
    return found


def _sweep_ledger(session: Session, dag_id: str, store: SessionStore) -> None:
    times = dict(ledger.runs_among([key for key, _ in _next_stretch(store, ledger.RUN_PREFIX)]))
    query = select(DagRun.run_after).where(DagRun.dag_id == dag_id, DagRun.run_after.in_(times.values()))
    existing = set(map(plain, session.scalars(query)))
    for key, run_after in times.items():
        if run_after not in existing:
            ledger.forget_run(store, key)


def _sweep_sensor(session: Session, dag_id: str, store: SessionStore) -> None:
    runs = {key: memory.run_of(key) for key, _ in _next_stretch(store, memory.GIVEN_PREFIX)}
    query = select(DagRun.run_id).where(DagRun.dag_id == dag_id, DagRun.run_id.in_(set(runs.values())))
    existing = set(session.scalars(query))
    garbage = [key for key, run_id in runs.items() if run_id not in existing]

    if old := _next_stretch(store, memory.FORMAT1_RUN_PREFIX):
        # These keys do not say whose they are, but each was written after its run was created.
        oldest_run = session.scalar(select(func.min(DagRun.created_at)).where(DagRun.dag_id == dag_id))
        garbage += [key for key, written in old if oldest_run and written < oldest_run]

    stale = [
        key for key, written in _next_stretch(store, LAYER_PREFIX) if written < utc_now() - _ORPHANED_AFTER
    ]
    if stale:
        needed = {key for each in store.keys(f"{RECEIPT_KEY}/") for key in memory.layer_keys(store.get(each))}
        garbage += [key for key in stale if key not in needed]
    for key in garbage:
        store.delete(key)
