"""
A window DAG's runs, read and restarted from the command line and the status page.

Airflow's own commands work on the metadata database too. Its REST API could not clear a range in one
transaction, and a later window would then pass its gate on an earlier one's old success.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Any

from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskinstance import TaskInstance, clear_task_instances
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunTriggeredByType, DagRunType
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.calendars.zones import plain, utc_now
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.windows import find_resize, read_definition, waiting_gates
from airflow_lakeflow_triggers.specs.windows import TumblingWindow

MOST_WINDOWS = 500_000


@dataclass(frozen=True)
class Row:
    """
    One window.

    :param state: Its run's state; ``waiting`` at its gate; ``pending`` if the scheduler has yet to reach it;
        or ``gap`` if the scheduler has passed it and it has no run.
    """

    window: Window
    state: str
    run_id: str | None

    def to_json(self) -> dict[str, Any]:
        """Return the window and its state as plain JSON."""
        return {
            "start": self.window.start.isoformat(),
            "end": self.window.end.isoformat(),
            "state": self.state,
        }


class WindowRuns:
    """The runs of one window DAG."""

    def __init__(self, session: Session, dag_id: str) -> None:
        definition = read_definition(session, dag_id)
        if definition.window is None:
            raise DefinitionError(definition.problem)
        self.dag_id = dag_id
        self.spec: TumblingWindow = definition.window
        self._session = session
        self._upstreams = cache(partial(WindowRuns, session))

    @property
    def problem(self) -> str | None:
        """Why the scheduler creates no more of its windows."""
        return find_resize(self._session, self.dag_id, self.spec)

    def between(self, start: datetime | None, end: datetime | None) -> list[Row]:
        """Return the due windows that overlap a range, oldest first."""
        now = utc_now()
        wanted = self.spec.grid.overlapping(Window(start or self.spec.start, end or now))
        return self.rows(range(wanted.start, min(wanted.stop, self.spec.due_by(now).stop)))

    def rows(self, indexes: range) -> list[Row]:
        """Return some windows, by number."""
        if len(indexes) > MOST_WINDOWS:
            raise DefinitionError(
                f"that is more than {MOST_WINDOWS:,} windows. Narrow it with --from and --to."
            )
        if not (windows := list(map(self.spec.grid.window, indexes))):
            return []
        waiting = set(self._session.scalars(select(TaskInstance.run_id).where(*waiting_gates(self.dag_id))))
        query = select(DagRun.logical_date, DagRun.state, DagRun.run_id).where(
            DagRun.dag_id == self.dag_id, DagRun.logical_date.between(windows[0].start, windows[-1].start)
        )
        runs = {
            date: ("waiting" if run in waiting else str(state), run)
            for date, state, run in self._session.execute(query)
        }
        reached = self._bound(func.max, DagRun.run_type == DagRunType.SCHEDULED)
        return [
            Row(
                window,
                *runs.get(window.start, ("gap" if reached and window.start < reached else "pending", None)),
            )
            for window in windows
        ]

    def on_record(self) -> range:
        """Return the numbers of the windows from the oldest that has a run to the newest. Older ones may be cleaned."""
        oldest, newest = self._bound(func.min), self._bound(func.max)
        if oldest is None or newest is None:
            return range(self.spec.grid.first, self.spec.grid.first)
        return self.spec.grid.overlapping(Window(oldest, newest + timedelta.resolution))

    def _bound(self, extreme: Any, *conditions: Any) -> datetime | None:
        date = self._session.scalar(
            select(extreme(DagRun.logical_date)).where(DagRun.dag_id == self.dag_id, *conditions)
        )
        return date and plain(date)

    def describe(self, row: Row) -> dict[str, Any]:
        """Return a window as plain JSON, with the oldest unfinished window of each thing that it waits for."""
        blockers: list[dict[str, Any]] = []
        for need in self.spec.depends_on if row.state == "waiting" else ():
            try:
                upstream = self._upstreams(need.dag_id) if need.dag_id else self
                needed = upstream.rows(upstream.spec.grid.overlapping(need.range_for(row.window)))
            except DefinitionError as error:
                blockers.append({"dag_id": need.dag_id, "start": None, "end": None, "state": str(error)})
                continue
            blockers += [
                {"dag_id": upstream.dag_id, **each.to_json()} for each in needed if each.state != "success"
            ][:1]
        return {**row.to_json(), "run_id": row.run_id, "blockers": blockers}

    def clear(self, run_ids: Sequence[str]) -> None:
        """Queue runs again, with the DAG's latest definition."""
        for run_id in run_ids:
            run = self._session.scalars(select(DagRun).filter_by(dag_id=self.dag_id, run_id=run_id)).one()
            tasks = run.get_task_instances(session=self._session)
            clear_task_instances(list(tasks), self._session, run_on_latest_version=True)

    def create(self, windows: Sequence[Window]) -> None:
        """Queue runs for windows that have none."""
        dag = SerializedDagModel.get_dag(self.dag_id, session=self._session)
        assert dag is not None
        for window in windows:
            dag.create_dagrun(
                run_id=f"rerun__{window.start.isoformat()}",
                logical_date=window.start,
                data_interval=window,
                run_after=self.spec.due_at(window),
                run_type=DagRunType.MANUAL,
                triggered_by=DagRunTriggeredByType.CLI,
                state=DagRunState.QUEUED,
                session=self._session,
            )
