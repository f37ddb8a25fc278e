"""Tells ledgers and sensors, inside the scheduler, that a run has started or ended."""

from typing import TYPE_CHECKING

from airflow.listeners import hookimpl

if TYPE_CHECKING:
    from airflow.models.dagrun import DagRun


@hookimpl
def on_dag_run_running(dag_run: DagRun, msg: str) -> None:
    """Prepare the run."""
    from airflow_lakeflow_triggers.internals.upkeep import prepare
    from airflow_lakeflow_triggers.timetables.data_arrival import DataArrivalTimetable

    prepare(dag_run, has_ledger=bool(dag_run.dag and isinstance(dag_run.dag.timetable, DataArrivalTimetable)))


@hookimpl
def on_dag_run_success(dag_run: DagRun, msg: str) -> None:
    """Sweep the DAG's state."""
    from airflow_lakeflow_triggers.internals.upkeep import sweep

    sweep(dag_run)


@hookimpl
def on_dag_run_failed(dag_run: DagRun, msg: str) -> None:
    """Do as after a success."""
    on_dag_run_success(dag_run, msg)
