"""
A window DAG's runs, read and restarted from the command line and the status page.

Airflow's own commands work on the metadata database too. Its REST API could not clear a range in one
transaction, and a later window would then pass its gate on an earlier one's old success.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property, partial
from typing import Any

from airflow.models.dag_version import DagVersion
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskinstance import TaskInstance, clear_task_instances
from airflow.serialization.definitions.dag import SerializedDAG
from airflow.utils.state import DagRunState, TaskInstanceState
from airflow.utils.types import DagRunTriggeredByType, DagRunType
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import DefinitionError, LakeflowError
from airflow_lakeflow_triggers.internals.window_definitions import (
    check_definitions,
    find_halt,
    read_definition,
    read_progress,
)
from airflow_lakeflow_triggers.internals.window_record import RecordKeeper
from airflow_lakeflow_triggers.internals.window_slots import gates
from airflow_lakeflow_triggers.specs.windows import TumblingWindow
from airflow_lakeflow_triggers.windows.published import HALTS
from airflow_lakeflow_triggers.windows.record import Outcome

MOST_WINDOWS = 500_000

_WINDOWS_PER_QUERY = 500


@dataclass(frozen=True)
class Row:
    """
    One window.

    :param state: Its run's state, even if that is deleted; ``waiting`` at its gate; ``pending`` if the
        scheduler has yet to reach it; or ``gap`` if the scheduler has passed it and it has not run.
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
    """
    The runs of one window DAG.

    :param hidden: The DAGs of which the one who asks may know only that this one waits for them.
    """

    def __init__(self, session: Session, dag_id: str, hidden: Collection[str] = ()) -> None:
        definition = read_definition(session, dag_id)
        if definition.window is None:
            raise DefinitionError(definition.problem)
        self.dag_id = dag_id
        self.spec: TumblingWindow = definition.window
        self._session = session
        self._hidden = hidden
        self._record = RecordKeeper(session, dag_id, self.spec.grid).current()
        self._progress = read_progress(session, dag_id, self.spec, self._record)
        self._upstreams = cache(partial(WindowRuns, session))

    @cached_property
    def problem(self) -> str | None:
        """Why the scheduler creates no more of its windows."""
        for dag_id, each in check_definitions(self._session, self.dag_id, self.spec).items():
            if each.problem:
                return f'the DAG "{dag_id}" cannot be waited for.' if dag_id in self._hidden else each.problem
        return None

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
        at_gates = select(TaskInstance.run_id).where(gates(self.dag_id, TaskInstanceState.DEFERRED))
        waiting = set(self._session.scalars(at_gates))
        query = select(DagRun.logical_date, DagRun.state, DagRun.run_id).where(
            DagRun.dag_id == self.dag_id, DagRun.logical_date.between(windows[0].start, windows[-1].start)
        )
        runs = {
            date: ("waiting" if state == DagRunState.RUNNING and run_id in waiting else str(state), run_id)
            for date, state, run_id in self._session.execute(query)
        }
        rows = []
        for window in windows:
            state, run_id = runs.get(window.start, (None, None))
            if state is None or (state == "success" and self._record.is_partly_done(window)):
                state = self._recorded_state(window)
            rows.append(Row(window, state, run_id))
        return rows

    def _recorded_state(self, window: Window) -> str:
        if self._record.has_succeeded(window):
            return "success"
        if Outcome.FAILED in self._record.outcomes(window):
            return "failed"
        reached = self._record.reached
        return "gap" if reached and window.start < reached else "pending"

    def on_record(self) -> range:
        """Return the numbers of the windows from the oldest that has had a run to the newest."""
        grid, stretches = self.spec.grid, self._record.stretches
        if not stretches:
            return range(grid.first, grid.first)
        return grid.overlapping(Window(stretches[0].start, stretches[-1].end))

    def without_success(self, indexes: range) -> Iterator[Row]:
        """Yield those of some windows that have not succeeded, oldest first. The others cost nothing."""
        if not indexes:
            return
        grid, reached = self.spec.grid, indexes.start
        span = Window(grid.window(indexes.start).start, grid.window(indexes[-1]).end)
        for doubtful in map(grid.overlapping, self._record.without_success(span)):
            reached = max(reached, doubtful.start)
            while reached < doubtful.stop:
                some = range(reached, min(reached + _WINDOWS_PER_QUERY, indexes.stop))
                yield from (row for row in self.rows(some) if row.state != "success")
                reached = some.stop

    def describe(self, row: Row) -> dict[str, Any]:
        """Return a window as plain JSON, with the oldest unfinished window of each thing that it waits for."""
        needs = self.spec.needs(row.window) if row.state == "waiting" else []
        blockers = [self._describe_blocker(dag_id, needed) for dag_id, needed in needs]
        return {**row.to_json(), "run_id": row.run_id, "blockers": list(filter(None, blockers))}

    def _describe_blocker(self, dag_id: str | None, needed: Window) -> dict[str, Any] | None:
        try:
            upstream = self._upstreams(dag_id) if dag_id else self
        except LakeflowError as error:
            reason = "it cannot be waited for" if dag_id in self._hidden else str(error)
            return {"dag_id": dag_id, "start": None, "end": None, "state": "unknown", "reason": reason}
        blocker = upstream._progress.blocker(needed)
        if blocker is None:
            return None
        [row] = upstream.rows(upstream.spec.grid.overlapping(blocker.window))
        described = {"dag_id": upstream.dag_id, **row.to_json()}
        if dag_id in self._hidden:
            return {**described, "state": "not done"}
        halt = find_halt(self._session, dag_id) if dag_id else None
        return {**described, "reason": f"that DAG {HALTS[halt]}"} if halt else described

    def rerun(self, rows: Sequence[Row], by: DagRunTriggeredByType = DagRunTriggeredByType.CLI) -> None:
        """Queue some windows at once. Their gates then keep them in order."""
        self.clear([row for row in rows if row.run_id])
        self.create([row.window for row in rows if not row.run_id], by)

    def clear(self, rows: Sequence[Row]) -> None:
        """Queue the runs of windows again, with the DAG's latest definition."""
        for row in rows:
            query = select(DagRun).filter_by(dag_id=self.dag_id, run_id=row.run_id)
            run = self._session.scalars(query).one()
            run.data_interval_start, run.data_interval_end = row.window  # Windows may have had another size.
            run.dag = self._dag
            restore_tasks(self._session, run)
            tasks = run.get_task_instances(session=self._session)
            clear_task_instances(list(tasks), self._session, run_on_latest_version=True)

    @cached_property
    def _dag(self) -> SerializedDAG:
        dag = SerializedDagModel.get_dag(self.dag_id, session=self._session)
        assert dag is not None
        return dag

    def create(
        self, windows: Sequence[Window], by: DagRunTriggeredByType = DagRunTriggeredByType.CLI
    ) -> None:
        """Queue runs for windows that have none."""
        for window in windows:
            self._dag.create_dagrun(
                run_id=f"rerun__{window.start.isoformat()}",
                logical_date=window.start,
                data_interval=window,
                run_after=self.spec.due_at(window),
                run_type=DagRunType.MANUAL,
                triggered_by=by,
                state=DagRunState.QUEUED,
                session=self._session,
            )


def restore_tasks(session: Session, run: DagRun) -> bool:
    """Give a run back the tasks that cleaning the database has deleted from it. Return whether there were any."""
    before = len(run.get_task_instances(session=session))
    version = DagVersion.get_latest_version(run.dag_id, session=session)
    assert version is not None
    run.verify_integrity(session=session, dag_version_id=version.id)
    return len(run.get_task_instances(session=session)) > before
