"""The journal of finished runs, as the real scheduler and the real API's code write it."""

from datetime import timedelta

from airflow.api_fastapi.core_api.datamodels.dag_run import DagRunMutableStates
from airflow.api_fastapi.core_api.services.public.dag_run import patch_dag_run_state
from airflow.models.dagbag import DBDagBag
from airflow.models.dagrun import DagRun
from airflow.models.xcom import XComModel
from airflow.sdk import timezone
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunTriggeredByType, DagRunType

from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.internals.dag_runs import SKIPPED_KEY, START_TASK, UNMET_KEY
from airflow_lakeflow_triggers.internals.guard import faults
from airflow_lakeflow_triggers.internals.overview import overview
from airflow_lakeflow_triggers.sources.journal import Journal
from airflow_lakeflow_triggers.stored import completions_asset

UPSTREAM = f"""
with DAG("up"):
    EmptyOperator(task_id="{START_TASK}", pool_slots=1, on_success_callback=print)
"""
BOTH = f"""{UPSTREAM}
with LakeflowDag("down", JobCompletion("up")):
    EmptyOperator(task_id="work")
"""


def start(metadata, run_id):
    with metadata.session() as session:
        DBDagBag().get_latest_version_of_dag("up", session=session).create_dagrun(
            run_id=run_id,
            run_after=timezone.utcnow() - timedelta(minutes=1),
            run_type=DagRunType.MANUAL,
            triggered_by=DagRunTriggeredByType.TEST,
            state=DagRunState.QUEUED,
            session=session,
        )
    metadata.schedule()
    return metadata.runs("up")[-1]


def finish(metadata, run, state="success"):
    metadata.finish(run, state)
    metadata.schedule(2)
    return run


def mark(metadata, run, state):
    with metadata.session() as session:
        dag = DBDagBag().get_latest_version_of_dag("up", session=session)
        run = session.get_one(DagRun, run.id)
        patch_dag_run_state(dag=dag, dag_run=run, state=DagRunMutableStates(state), session=session)


def entries(metadata):
    with metadata.session() as session:
        store = SessionStore.named(session, completions_asset("up"))
        return store and [(each.run_id, each.state) for _, each in Journal(store).read_from(0)]


def test_each_ending_is_kept_once_through_pauses_clears_and_cleaning(any_metadata):
    metadata = any_metadata
    metadata.deploy(BOTH)
    metadata.pause("down")
    finish(metadata, start(metadata, "a"))
    failed = finish(metadata, start(metadata, "b"), "failed")
    metadata.clear(failed)
    metadata.schedule()
    finish(metadata, failed)
    metadata.clean("dag_run")
    metadata.tend_assets()
    finish(metadata, start(metadata, "c"))
    assert entries(metadata) == [("a", "success"), ("b", "failed"), ("b", "success"), ("c", "success")]


def test_dag_that_nobody_waits_for_has_no_journal(metadata):
    metadata.deploy(BOTH)
    metadata.deploy(BOTH.replace('JobCompletion("up")', 'JobCompletion("other")'))
    finish(metadata, start(metadata, "a"))
    assert not entries(metadata)


def test_state_that_a_person_gives_a_run_counts_once_however_old_the_run(metadata):
    metadata.deploy(BOTH)
    mark(metadata, old := start(metadata, "a"), "failed")
    with metadata.session() as session:
        session.get_one(DagRun, old.id).end_date -= timedelta(days=3)
    for _ in range(2):
        mark(metadata, old, "success")
    finish(metadata, start(metadata, "b"))
    assert entries(metadata) == [("a", "failed"), ("a", "success"), ("b", "success")]


def test_ending_that_cannot_be_written_stops_nothing_shows_and_is_written_with_the_next(
    metadata, monkeypatch
):
    metadata.deploy(BOTH)
    finish(metadata, start(metadata, "a"))
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "add", lambda *_: 1 / 0)
        finish(metadata, start(metadata, "b"))
    with metadata.session() as session:
        assert "cannot tell the DAGs that wait" in faults(session)["up"]
    assert len(metadata.runs("up", "success")) == 2
    finish(metadata, start(metadata, "c"))
    assert [run_id for run_id, _ in entries(metadata)] == ["a", "b", "c"]


def test_run_without_room_has_failed_and_one_whose_condition_was_unmet_never_was(metadata):
    metadata.deploy(BOTH)
    for key in (SKIPPED_KEY, UNMET_KEY):
        run = start(metadata, key)
        with metadata.session() as session:
            XComModel.set(key, True, dag_id="up", task_id=START_TASK, run_id=key, session=session)
        finish(metadata, run, "skipped")
    assert entries(metadata) == [(SKIPPED_KEY, "failed")]


def test_status_names_an_upstream_that_is_no_dag(metadata):
    def reason():
        with metadata.session() as session:
            [watcher] = overview(session, ["down"])["watchers"]
        return watcher["reason"]

    metadata.deploy(BOTH.replace('JobCompletion("up")', 'JobCompletion(["up", "upp"])'))
    assert reason().startswith('It waits for "upp", which is not a DAG here')
    metadata.deploy(BOTH)
    assert "not a DAG" not in reason()
