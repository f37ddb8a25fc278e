"""What keeps the scheduler from starting a DAG's runs."""

from typing import Any

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.errors import ParseImportError
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.types import DagRunType
from sqlalchemy import exists, or_, select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.internals import guard

OUR_TIMETABLES = "airflow_lakeflow_triggers.timetables."


def scheduling_faults(session: Session) -> dict[str, str]:
    """
    Return what the scheduler cannot do now, by DAG.

    Until a DAG has a scheduled run, Airflow asks its timetable without a session, and only logs what that
    raises. So where it has planned no first run, the same question is put again here.
    """
    has_run = exists().where(
        DagRun.dag_id == DagModel.dag_id, DagRun.run_type.in_((DagRunType.SCHEDULED, DagRunType.BACKFILL_JOB))
    )
    unplanned = select(DagModel.dag_id).where(
        DagModel.timetable_type.startswith(OUR_TIMETABLES, autoescape=True),
        DagModel.timetable_periodic,
        DagModel.next_dagrun.is_(None),
        ~DagModel.is_stale,
        ~has_run,
    )
    faults = {}
    for dag_id in session.scalars(unplanned).all():
        try:
            dag: Any = SerializedDagModel.get_dag(dag_id, session=session)
            if dag:
                dag.timetable.next_dagrun_info_v2(last_dagrun_info=None, restriction=dag._time_restriction)
        except Exception as error:
            faults[dag_id] = f"The scheduler cannot plan its first run: {guard.describe_fault(error)}"
    return faults | guard.faults(session)


def has_import_error(session: Session, dag: DagModel) -> bool:
    """Return whether a DAG's file fails to import. Airflow leaves the flag set on a DAG that has left its file."""
    if not dag.has_import_errors:
        return False
    its_file = or_(
        ParseImportError.filename == dag.relative_fileloc,
        ParseImportError.source_reference == dag.relative_fileloc,
    )
    return bool(
        session.scalar(select(exists().where(its_file, ParseImportError.bundle_name == dag.bundle_name)))
    )
