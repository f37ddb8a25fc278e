"""Window DAGs on a real metadata database. Window n is hour n of 2026."""

from datetime import timedelta

from airflow.models.backfill import ReprocessBehavior, _create_backfill
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunTriggeredByType, DagRunType
from sqlalchemy import delete

from airflow_lakeflow_triggers.internals.overview import entries_of, overview
from airflow_lakeflow_triggers.internals.window_runs import WindowRuns
from tests.support import at

START, HOUR = at("2026-01-01"), timedelta(hours=1)
CHAIN = "depends_on=WindowDependency()"


def source(dag_id, hours, options="", size="1h", start=0):
    first, last = ((START + each * HOUR).isoformat() for each in (start, hours))
    return (
        f"with LakeflowDag({dag_id!r}, TumblingWindow({first!r}, {size!r}, {last!r}, {options})):\n"
        "    task(lambda: None, task_id='work')()\n"
    )


def hour_of(run):
    return (run.logical_date - START) // HOUR


def by_hour(metadata, dag_id, *states):
    return {hour_of(run): run for run in metadata.runs(dag_id, *states)}


def executing(metadata, dag_id):
    """The hours whose own task is scheduled."""
    running = metadata.runs(dag_id, "running")
    return sorted(hour_of(run) for run in running if metadata.tasks(run).get("work") == "scheduled")


def pass_gate(metadata, dag_id, hour):
    metadata.finish(by_hour(metadata, dag_id)[hour], task_ids=["gate"])


def work(metadata, dag_id, passes, failing=()):
    """Run the scheduler, finish each task that it schedules, and return the hours that were worked on."""
    worked = []
    for _ in range(passes):
        metadata.schedule()
        for hour in executing(metadata, dag_id):
            metadata.finish(by_hour(metadata, dag_id)[hour], "failed" if hour in failing else "success")
            worked.append(hour)
    metadata.schedule()
    return worked


def states(metadata, dag_id):
    with metadata.session() as session:
        return [row.state for row in WindowRuns(session, dag_id).between(None, None)]


def shown(metadata, dag_id):
    """What `status` says of a DAG."""
    with metadata.session() as session:
        return next(iter(entries_of(overview(session, [dag_id]))), None)


def delete_runs(metadata, *runs):
    with metadata.session() as session:
        session.execute(delete(DagRun).where(DagRun.id.in_(run.id for run in runs)))


def start_by_hand(metadata, dag_id, hour, run_type=DagRunType.MANUAL):
    with metadata.session() as session:
        SerializedDagModel.get_dag(dag_id, session=session).create_dagrun(
            run_id=f"by_hand_{hour}",
            logical_date=START + hour * HOUR,
            data_interval=(START, START),
            run_after=START,
            run_type=run_type,
            triggered_by=DagRunTriggeredByType.CLI,
            state=DagRunState.QUEUED,
            session=session,
        )


def backfill(dag_id, first, last, reverse=False, max_active_runs=10):
    _create_backfill(
        dag_id=dag_id,
        from_date=START + first * HOUR,
        to_date=START + last * HOUR,
        max_active_runs=max_active_runs,
        reverse=reverse,
        dag_run_conf=None,
        triggering_user_name=None,
        reprocess_behavior=ReprocessBehavior.NONE,
        run_on_latest_version=True,
    )
