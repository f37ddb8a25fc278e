"""Keeps the journal that a ``JobCompletion`` reads. The scheduler calls this, and the API when a person marks a run."""

from typing import TYPE_CHECKING

from airflow.listeners import hookimpl

if TYPE_CHECKING:
    from airflow.models.dagrun import DagRun


@hookimpl
def on_dag_run_success(dag_run: DagRun, msg: str) -> None:
    """Record a success."""
    _record(dag_run)


@hookimpl
def on_dag_run_failed(dag_run: DagRun, msg: str) -> None:
    """Record a failure."""
    _record(dag_run)


def _record(dag_run: DagRun) -> None:
    # Every Airflow process loads listeners, and a worker must not pay for the ORM.
    from airflow_lakeflow_triggers.internals.endings import record_ending

    record_ending(dag_run)
