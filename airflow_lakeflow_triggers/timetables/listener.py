"""Tells window DAGs that a run has started or ended."""

from typing import TYPE_CHECKING

from airflow.listeners import hookimpl

if TYPE_CHECKING:
    from airflow.models.dagrun import DagRun

    from airflow_lakeflow_triggers.specs.windows import TumblingWindow


@hookimpl
def on_dag_run_running(dag_run: DagRun, msg: str) -> None:
    """Pass the start on."""
    if spec := _windows_of(dag_run):
        from airflow_lakeflow_triggers.internals.window_events import run_started

        run_started(dag_run, spec)


@hookimpl
def on_dag_run_success(dag_run: DagRun, msg: str) -> None:
    """Pass the success on."""
    _ended(dag_run, msg)


@hookimpl
def on_dag_run_failed(dag_run: DagRun, msg: str) -> None:
    """Pass the failure on."""
    _ended(dag_run, msg)


def _ended(run: DagRun, cause: str) -> None:
    if spec := _windows_of(run):
        from airflow_lakeflow_triggers.internals.window_events import run_ended

        run_ended(run, spec, cause)


def _windows_of(run: DagRun) -> TumblingWindow | None:
    from airflow_lakeflow_triggers.timetables.tumbling import TumblingWindowTimetable

    timetable = run.dag and run.dag.timetable
    return timetable.spec if isinstance(timetable, TumblingWindowTimetable) else None
