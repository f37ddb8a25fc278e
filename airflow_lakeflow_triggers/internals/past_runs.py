"""
What has become of a DAG's runs, for its timetable.

Airflow tells a timetable only the dates of the latest run. That cannot show a gap behind a backfill, how
many runs are unfinished, or whether the last one failed. The run that it passes is an ORM object, so its
session can.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any, Literal, NamedTuple

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.timetables.base import DagRunInfo, TimeRestriction
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunType
from pydantic import BaseModel
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.zones import plain
from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.internals.guard import guarded
from airflow_lakeflow_triggers.internals.kept_state import kept_state
from airflow_lakeflow_triggers.stored import asset_name

UNFINISHED = (DagRunState.QUEUED, DagRunState.RUNNING)

_PAGE = 500
_REACHED_KEY = "reached"


class PastRun(NamedTuple):
    """A scheduled run."""

    start: datetime
    end: datetime
    state: str
    created_at: datetime
    finished_at: datetime | None
    was_cleared: bool


class _Reached(BaseModel):
    version: Literal[1] = 1
    time: datetime | None = None


class History:
    """The runs of one DAG, read in the transaction of whoever is asking its timetable."""

    def __init__(self, session: Session, dag_id: str) -> None:
        self.session = session
        self.dag_id = dag_id
        self._clock_asset = asset_name(dag_id, "clock")
        self._scheduled: tuple[ColumnElement[bool], ...] = (
            DagRun.dag_id == dag_id,
            DagRun.run_type == DagRunType.SCHEDULED,
        )

    @classmethod
    def of(cls, row: Any) -> History | None:
        """Return the history behind a run or a DAG, if that came from the database."""
        session = Session.object_session(row) if isinstance(row, DagRun | DagModel) else None
        return cls(session, row.dag_id) if session else None

    def guarded(self, purpose: str) -> AbstractContextManager[object]:
        """Return the guard for a block that works on this DAG."""
        return guarded(self.session, self.dag_id, purpose)

    def latest(self, limit: int = 1) -> list[PastRun]:
        """Return the newest scheduled runs, newest first."""
        query = select(
            DagRun.logical_date,
            DagRun.data_interval_end,
            DagRun.state,
            DagRun.created_at,
            DagRun.end_date,
            DagRun.clear_number,
        ).where(*self._scheduled, DagRun.logical_date.is_not(None))
        rows = self.session.execute(query.order_by(DagRun.logical_date.desc()).limit(limit))
        return [
            PastRun(plain(start), plain(end or start), state, created or start, ended, clears > 0)
            for start, end, state, created, ended, clears in rows
            if start
        ]

    def last_caught_up(self) -> datetime | None:
        """
        Return the latest time that has had a scheduled run, even one that has been deleted.

        Cleaning the database keeps only the run that started last, which may be a backfill, or an old run that
        was cleared. A run that was never cleared started in its turn, and so is believed.
        """
        remembered = self.remembered_time()
        newest = next(iter(self.latest()), None)
        if newest is None or (remembered and newest.was_cleared and newest.end < remembered):
            return remembered
        if newest.end != remembered:
            store = kept_state(self.session, self._clock_asset)
            store.set(_REACHED_KEY, _Reached(time=newest.end).model_dump(mode="json"))
        return newest.end

    def remembered_time(self) -> datetime | None:
        """Return what :meth:`last_caught_up` last found."""
        store = SessionStore.named(self.session, self._clock_asset)
        if store is None or self.is_blank():
            return None
        return _Reached.model_validate(store.get(_REACHED_KEY) or {}).time

    def is_blank(self) -> bool:
        """Return whether the DAG is new, or was deleted. Cleaning the database always leaves a run that says no."""
        kept = select(DagRun.id).where(DagRun.dag_id == self.dag_id, DagRun.run_type != DagRunType.MANUAL)
        return self.session.scalar(kept.limit(1)) is None

    def restriction(self) -> TimeRestriction:
        """Return the dates between which the DAG may run."""
        dag: Any = SerializedDagModel.get_dag(self.dag_id, session=self.session)
        restriction: TimeRestriction = dag._time_restriction
        return restriction

    def count_unfinished(self) -> int:
        """Count the scheduled runs that are queued or running."""
        query = select(func.count()).select_from(DagRun).where(*self._scheduled, DagRun.state.in_(UNFINISHED))
        return self.session.scalar(query) or 0

    def first_free(self, dates: Iterator[datetime]) -> datetime | None:
        """Return the first of some ascending logical dates that has no run of any type."""
        taken: set[datetime | None] = set()
        for date in dates:
            if date not in taken:
                query = select(DagRun.logical_date).where(
                    DagRun.dag_id == self.dag_id, DagRun.logical_date >= date
                )
                taken = set(self.session.scalars(query.order_by(DagRun.logical_date).limit(_PAGE)))
            if date not in taken:
                return date
        return None

    def planned(self) -> datetime | None:
        """Return the logical date that the scheduler was about to run, unless the DAG is paused."""
        query = select(DagModel.next_dagrun).where(DagModel.dag_id == self.dag_id, ~DagModel.is_paused)
        date = self.session.scalar(query)
        return date and plain(date)

    def replan(self, run: DagRunInfo | None) -> None:
        """Replace the run that the scheduler will create next. After ``None`` it asks again at the next parse."""
        dag = self.session.get_one(DagModel, self.dag_id)
        dag.next_dagrun = run.logical_date if run else None
        dag.next_dagrun_data_interval = run.data_interval if run else None
        dag.next_dagrun_create_after = run.run_after if run else None
