"""
What the scheduler does about ``max_concurrency`` that gates cannot do for themselves.

A trigger cannot give up its run's place, and a run that has no gate to pass takes a slot without asking.
"""

from functools import cached_property
from typing import Any

from airflow.models.backfill import Backfill, BackfillDagRun
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.models.trigger import Trigger
from airflow.triggers.base import TaskSuccessEvent
from airflow.utils.state import DagRunState, TaskInstanceState
from sqlalchemy import ColumnElement, and_, exists, func, select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.calendars.zones import plain, utc_now
from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.internals.window_definitions import read_definition, read_progress
from airflow_lakeflow_triggers.internals.window_record import RecordKeeper
from airflow_lakeflow_triggers.specs.windows import TumblingWindow
from airflow_lakeflow_triggers.stored import windows_asset
from airflow_lakeflow_triggers.windows import pace
from airflow_lakeflow_triggers.windows.slots import claimed_runs, passing_now

_GATES_TRIED = 4


def gates(dag_id: str, state: TaskInstanceState) -> ColumnElement[bool]:
    """Return the condition that picks a DAG's gates in one state."""
    return and_(
        TaskInstance.dag_id == dag_id, TaskInstance.operator == "GateOperator", TaskInstance.state == state
    )


def window_of(spec: TumblingWindow, run: DagRun) -> Window:
    """Return the window that a run works on."""
    return spec.window_of_run(run.logical_date and plain(run.logical_date), plain(run.run_after))


class SlotKeeper:
    """The slots of one window DAG, within the scheduler's session."""

    def __init__(self, session: Session, dag_id: str, spec: TumblingWindow) -> None:
        self._session = session
        self._dag_id = dag_id
        self._spec = spec
        self._running = and_(DagRun.dag_id == dag_id, DagRun.state == DagRunState.RUNNING)

    def admit(self, run: DagRun) -> None:
        """Send a run that has just started back to the queue, if it has no gate ahead of it and no slot is free."""
        if not self._spec.depends_on:
            if run.backfill:
                # Airflow counts a backfill apart, and would start again at every pass what is sent back.
                run.backfill.max_active_runs = min(run.backfill.max_active_runs, self._limit)
        elif not self._count(DagRun.id == run.id, self._has_gate(TaskInstanceState.SUCCESS)):
            return
        if self._count_executing() > self._limit:
            run.set_state(DagRunState.QUEUED)
            run.last_scheduling_decision = utc_now()  # This puts it behind other DAGs' queued runs.

    def readmit(self) -> None:
        """Give a free slot to a run that is past its gate and was sent back, before a waiting gate takes it."""
        sent_back = select(DagRun).filter_by(dag_id=self._dag_id, state=DagRunState.QUEUED, backfill_id=None)
        sent_back = sent_back.where(self._has_gate(TaskInstanceState.SUCCESS)).order_by(DagRun.logical_date)
        run = self._session.scalar(sent_back.limit(1))
        if run and self._count_executing() < self._limit:
            run.set_state(DagRunState.RUNNING)
            self._session.flush()

    def hand_over(self, succeeded: Window) -> None:
        """
        Give the slot of a window that has just succeeded to the oldest that waited only for it.

        That window's gate would find the same a second or two later, which is most of the time that a backfill
        of short windows takes. It cannot be passing by itself, as it cannot see this success until it commits.
        """
        if self._count_executing() >= self._limit:
            return
        waiting = select(TaskInstance, DagRun).join(TaskInstance.dag_run)
        waiting = waiting.where(self._running, gates(self._dag_id, TaskInstanceState.DEFERRED))
        for gate, run in self._session.execute(
            waiting.order_by(DagRun.logical_date).limit(_GATES_TRIED)
        ).all():
            needs = self._spec.needs(window_of(self._spec, run))
            was_blocked = any(dag_id is None and span.overlaps(succeeded) for dag_id, span in needs)
            if was_blocked and all(self._has_succeeded(dag_id, span) for dag_id, span in needs):
                self._pass(gate, run)
                return

    def rebalance(self) -> None:
        """Mend what a change of the DAG, a clear or a backfill has done to the order of its runs."""
        if not self._spec.depends_on:
            self._requeue_waiting()
        elif self._spec.is_self_dependent:
            self._unblock()

    @cached_property
    def _limit(self) -> int:
        if self._spec.depends_on:
            return self._spec.max_concurrency
        # The same on a LakeflowDag. A plain DAG has its own.
        return self._session.get_one(DagModel, self._dag_id).max_active_runs or self._spec.max_concurrency

    def _has_gate(self, state: TaskInstanceState) -> ColumnElement[bool]:
        return exists().where(gates(self._dag_id, state), TaskInstance.run_id == DagRun.run_id)

    def _count(self, *conditions: ColumnElement[bool]) -> int:
        query = select(func.count()).select_from(DagRun).where(self._running, *conditions)
        return self._session.scalar(query) or 0

    def _count_executing(self) -> int:
        if not self._spec.depends_on:
            return self._count()
        store = SessionStore.named(self._session, windows_asset(self._dag_id))
        claimed = DagRun.run_id.in_(claimed_runs(store) if store else ())
        is_passing = and_(claimed, self._has_gate(TaskInstanceState.DEFERRED))
        return self._count(self._has_gate(TaskInstanceState.SUCCESS) | is_passing)

    def _has_succeeded(self, other_id: str | None, span: Window) -> bool:
        dag_id = other_id or self._dag_id
        spec = read_definition(self._session, other_id).window if other_id else self._spec
        if spec is None:
            return False
        record = RecordKeeper(self._session, dag_id, spec.grid).stored()
        return read_progress(self._session, dag_id, spec, record).blocker(span) is None

    def _pass(self, gate: TaskInstance, run: DagRun) -> None:
        Trigger.submit_event(gate.trigger_id, TaskSuccessEvent(xcoms=passing_now()), session=self._session)
        # A run has its DAG once this pass of the scheduler has been by, and would wait for the next.
        if run.dag:
            ready = run.task_instance_scheduling_decisions(session=self._session).schedulable_tis
            run.schedule_tis(ready, session=self._session)

    def _requeue_waiting(self) -> None:
        """Hold the runs that waited at a gate which the DAG no longer has. They would all execute at once."""
        excess = self._count() - self._limit
        if excess > 0:
            waiting = select(DagRun).where(self._running, self._has_gate(TaskInstanceState.DEFERRED))
            for run in self._session.scalars(waiting.order_by(DagRun.logical_date.desc()).limit(excess)):
                run.set_state(DagRunState.QUEUED)
                run.last_scheduling_decision = None  # Such runs start oldest first.

    def _unblock(self) -> None:
        """
        Find a place for a queued window when later windows, waiting for it, hold them all.

        That happens in a backwards backfill, and when a window is cleared in a full one.
        """
        running = self._oldest_by_backfill(DagRunState.RUNNING)
        for backfill_id, (oldest_queued, _) in self._oldest_by_backfill(DagRunState.QUEUED).items():
            oldest_running, active = running.get(backfill_id, (None, 0))
            if oldest_running is None or oldest_running < oldest_queued:
                continue
            if backfill_id is not None:
                self._turn_backfill_forwards(backfill_id, active)
            elif active >= pace.most_active(self._spec):
                starved = select(DagRun).filter_by(dag_id=self._dag_id, logical_date=oldest_queued)
                run = self._session.scalars(starved).one()
                run.set_state(DagRunState.RUNNING)
                self._session.flush()
                self.admit(run)

    def _oldest_by_backfill(self, state: DagRunState) -> dict[int | None, tuple[Any, int]]:
        """Return the oldest date and the number of the runs in a state, for each backfill and for none."""
        query = (
            select(DagRun.backfill_id, func.min(DagRun.logical_date), func.count())
            .where(DagRun.dag_id == self._dag_id, DagRun.state == state, DagRun.logical_date.is_not(None))
            .group_by(DagRun.backfill_id)
        )
        return {backfill_id: (date, count) for backfill_id, date, count in self._session.execute(query)}

    def _turn_backfill_forwards(self, backfill_id: int, active: int) -> None:
        backfill = self._session.get_one(Backfill, backfill_id)
        if active < backfill.max_active_runs:
            return
        members = (
            select(BackfillDagRun).filter_by(backfill_id=backfill_id).order_by(BackfillDagRun.logical_date)
        )
        for ordinal, member in enumerate(self._session.scalars(members), 1):
            member.sort_ordinal = ordinal
        # Safe to raise: the gates, and not this limit, bound how many windows execute.
        backfill.max_active_runs = active + 2
