"""
What the scheduler does for window DAGs that their gates cannot do for themselves.

A trigger cannot read another DAG's definition, and cannot give up its run's slot.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import cache, partial
from typing import Any

from airflow.models.backfill import Backfill, BackfillDagRun
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskinstance import TaskInstance
from airflow.models.trigger import Trigger
from airflow.triggers.base import TaskSuccessEvent
from airflow.utils.state import DagRunState, TaskInstanceState
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.calendars.zones import plain
from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.internals.history import History
from airflow_lakeflow_triggers.specs.windows import TumblingWindow, find_cycle
from airflow_lakeflow_triggers.stored import windows_asset
from airflow_lakeflow_triggers.windows.dependencies import GRID_KEY, Published, first_unfinished, passing_now

WINDOW_TIMETABLE = "airflow_lakeflow_triggers.timetables.tumbling.TumblingWindowTimetable"
_GATES_TRIED = 4


def read_definition(session: Session, dag_id: str) -> Published:
    """Return a DAG's windows, or why it has none."""
    serialized = SerializedDagModel.get(dag_id, session=session)
    if serialized is None or not serialized.data:
        return Published(problem=f'there is no DAG "{dag_id}". Correct the name, or deploy that DAG.')
    timetable = serialized.data["dag"].get("timetable", {})
    if timetable.get("__type") != WINDOW_TIMETABLE:
        return Published(
            problem=f'the DAG "{dag_id}" does not run on a TumblingWindow, so it has no windows.'
        )
    return Published(window=TumblingWindow.model_validate(timetable["__var"]["window"]))


def find_resize(session: Session, dag_id: str, spec: TumblingWindow) -> str | None:
    """Describe a change of size that would let an earlier, shorter run stand for a whole window."""
    history = History(session, dag_id)
    if not (latest := history.latest()):
        return None
    reached = latest[0].end
    window = spec.grid.window(index := spec.grid.index_at(reached))
    if window.start == reached or not spec.grid.exists(index) or not history.has_scheduled(window.start):
        return None
    return (
        f'the size of "{dag_id}" has changed, and the window {window} has run only until '
        f"{reached:%Y-%m-%dT%H:%M:%SZ}. Make that its start, or delete that window's runs to run it whole."
    )


def publish(session: Session, dag_id: str, spec: TumblingWindow) -> bool:
    """Store the windows of a DAG and of its upstreams where gates can read them. Return whether all are sound."""
    read = cache(partial(read_definition, session))

    def definition(each: str) -> Published:
        return Published(window=spec) if each == dag_id else read(each)

    def upstreams_of(each: str) -> list[str]:
        window = definition(each).window
        return window.upstream_ids if window else []

    sound = True
    for each in (dag_id, *spec.upstream_ids):
        window = definition(each).window
        problem = find_cycle(each, upstreams_of) or (window and find_resize(session, each, window))
        published = Published(problem=problem) if problem else definition(each)
        sound = sound and not published.problem
        store = SessionStore.named(session, windows_asset(each))
        if store and store.get(GRID_KEY) != (document := published.model_dump(mode="json")):
            store.set(GRID_KEY, document)
    return sound


def hand_over(session: Session, dag_id: str, spec: TumblingWindow, succeeded: Window) -> None:
    """
    Give the slot of a window that has just succeeded to the oldest that waited only for it.

    That window's gate would find the same a second or two later, which is most of the time that a backfill
    of short windows takes. It cannot be passing by itself, as it cannot see this success until it commits.
    """
    session.flush()  # Or the queries below would not see the success.
    if _count_executing(session, dag_id) >= spec.max_concurrency:
        return  # One was cleared below its gate, and so ran without a slot.
    gates = select(TaskInstance, DagRun).join(TaskInstance.dag_run).where(*waiting_gates(dag_id))
    for gate, run in session.execute(gates.order_by(DagRun.logical_date).limit(_GATES_TRIED)).all():
        window = spec.window_of_run(run.logical_date and plain(run.logical_date), plain(run.run_after))
        needs = [(each.dag_id, each.range_for(window)) for each in spec.depends_on]
        if not any(
            other is None and span.start < succeeded.end and succeeded.start < span.end
            for other, span in needs
        ):
            continue
        if all(
            _has_succeeded(session, other or dag_id, None if other else spec, span) for other, span in needs
        ):
            Trigger.submit_event(gate.trigger_id, TaskSuccessEvent(xcoms=passing_now()), session=session)
            # A run has its DAG once this pass of the scheduler has been by, and would wait for the next.
            if run.dag:
                ready = run.task_instance_scheduling_decisions(session=session).schedulable_tis
                run.schedule_tis(ready, session=session)
            return


def waiting_gates(dag_id: str) -> tuple[ColumnElement[bool], ...]:
    """Return the conditions that pick a DAG's deferred gates."""
    return _gates(dag_id, TaskInstanceState.DEFERRED)


def _gates(dag_id: str, state: TaskInstanceState) -> tuple[ColumnElement[bool], ...]:
    return TaskInstance.dag_id == dag_id, TaskInstance.operator == "GateOperator", TaskInstance.state == state


def _count_executing(session: Session, dag_id: str) -> int:
    passed = (*_gates(dag_id, TaskInstanceState.SUCCESS), DagRun.state == DagRunState.RUNNING)
    gates = select(func.count()).select_from(TaskInstance).join(TaskInstance.dag_run)
    return session.scalar(gates.where(*passed)) or 0


def _has_succeeded(session: Session, dag_id: str, spec: TumblingWindow | None, span: Window) -> bool:
    def count(dates: Sequence[datetime]) -> int:
        done = (DagRun.dag_id == dag_id, DagRun.state == DagRunState.SUCCESS, DagRun.logical_date.in_(dates))
        return session.scalar(select(func.count()).select_from(DagRun).where(*done)) or 0

    upstream = spec or read_definition(session, dag_id).window
    return upstream is not None and first_unfinished(upstream, span, count) is None


def unblock(session: Session, dag_id: str, max_active_runs: int) -> None:
    """
    Find a slot for a queued window of a self-dependent DAG when later windows, waiting for it, hold them all.

    That happens in a backwards backfill, and when a window is cleared in a full one.
    """
    oldest = select(DagRun.backfill_id, func.min(DagRun.logical_date), func.count()).group_by(
        DagRun.backfill_id
    )
    oldest = oldest.where(DagRun.dag_id == dag_id, DagRun.logical_date.is_not(None))
    running: dict[int | None, Any] = {
        row[0]: row[1:] for row in session.execute(oldest.where(DagRun.state == DagRunState.RUNNING))
    }
    for backfill_id, date, _ in session.execute(oldest.where(DagRun.state == DagRunState.QUEUED)).all():
        if backfill_id not in running or running[backfill_id][0] < date:
            continue
        active = running[backfill_id][1]
        if backfill_id is not None:
            _turn_backfill_forwards(session, backfill_id, active)
        elif active >= max_active_runs:
            starved = select(DagRun).where(DagRun.dag_id == dag_id, DagRun.logical_date == date)
            session.scalars(starved).one().set_state(DagRunState.RUNNING)


def _turn_backfill_forwards(session: Session, backfill_id: int, active: int) -> None:
    backfill = session.get_one(Backfill, backfill_id)
    if active < backfill.max_active_runs:
        return
    members = select(BackfillDagRun).where(BackfillDagRun.backfill_id == backfill_id)
    for ordinal, member in enumerate(session.scalars(members.order_by(BackfillDagRun.logical_date)), 1):
        member.sort_ordinal = ordinal
    # Safe to raise: the gates, and not this limit, bound how many windows execute.
    backfill.max_active_runs = active + 2
