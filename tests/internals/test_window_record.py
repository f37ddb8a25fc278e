from argparse import Namespace

import pytest
from airflow.api.common.delete_dag import delete_dag
from airflow.api_fastapi.core_api.datamodels.dag_run import DagRunMutableStates
from airflow.api_fastapi.core_api.services.public.dag_run import patch_dag_run_state
from airflow.models.asset import AssetAliasModel
from airflow.models.asset_state_store import AssetStateStoreModel
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.types import DagRunType
from sqlalchemy import delete, select

from airflow_lakeflow_triggers import TumblingWindow
from airflow_lakeflow_triggers.cli import rerun
from airflow_lakeflow_triggers.internals.window_record import RecordKeeper
from tests.internals.windows import (
    CHAIN,
    HOUR,
    START,
    backfill,
    by_hour,
    delete_runs,
    executing,
    pass_gate,
    shown,
    source,
    start_by_hand,
    states,
    work,
)


def run_again(dag_id, first, stop, failed=False):
    start, end = ((START + each * HOUR).isoformat() for each in (first, stop))
    rerun.run(Namespace(dag_id=dag_id, start=start, end=end, failed=failed, dry_run=False, output=None))


def as_gates_see_it(metadata, dag_id):
    with metadata.session() as session:
        record = RecordKeeper(session, dag_id, TumblingWindow(START, HOUR).grid).stored()
    return [
        ((start - START) // HOUR, (end - START) // HOUR, outcome) for start, end, outcome in record.stretches
    ]


def test_cleaned_windows_keep_their_outcome_and_a_daily_window_still_counts_them(any_metadata):
    metadata = any_metadata
    metadata.deploy(source("hourly", 4))
    assert work(metadata, "hourly", 5, failing=[1]) == [0, 1, 2, 3]
    metadata.clean()
    metadata.deploy(source("hourly", 4) + source("whole", 4, "depends_on=WindowDependency('hourly')", "4h"))
    assert list(by_hour(metadata, "hourly")) == [3]
    assert states(metadata, "hourly") == ["success", "failed", "success", "success"]
    assert as_gates_see_it(metadata, "hourly") == [(0, 1, "success"), (1, 2, "failed"), (2, 4, "success")]
    assert work(metadata, "hourly", 2) == []
    assert shown(metadata, "whole")["reason"] == "Waiting for hourly 2026-01-01T01:00:00+00:00 (failed)."

    run_again("hourly", 0, 4, failed=True)
    assert work(metadata, "hourly", 2) == [1]
    metadata.parse()
    assert shown(metadata, "whole")["reason"] == "Waiting for a slot."
    assert as_gates_see_it(metadata, "hourly") == [(0, 4, "success")]
    with metadata.session() as session:
        assert set(session.scalars(select(AssetStateStoreModel.key))) == {"grid", "record"}


@pytest.mark.parametrize("tables", [(), ("task_instance",), ("trigger",)])
def test_windows_that_are_cleaned_while_they_wait_each_run_once(any_metadata, tables):
    metadata = any_metadata
    metadata.deploy(source("chain", 4, CHAIN))
    metadata.schedule(4)
    pass_gate(metadata, "chain", 0)
    assert work(metadata, "chain", 1, failing=[0]) == [0]
    metadata.clean(*tables)
    metadata.parse()
    metadata.schedule(3)
    assert states(metadata, "chain") == ["failed", "waiting", "waiting", "waiting"]

    run_again("chain", 0, 1)
    metadata.schedule()
    pass_gate(metadata, "chain", 0)
    assert work(metadata, "chain", 8) == [0, 1, 2, 3]
    assert states(metadata, "chain") == ["success"] * 4


@pytest.mark.parametrize("kept", ["cleared", "started by an operator"])
def test_nothing_runs_again_when_cleaning_keeps_only_an_odd_run(any_metadata, kept):
    metadata = any_metadata
    metadata.deploy(source("hourly", 3))
    work(metadata, "hourly", 4)
    if kept == "cleared":
        metadata.clear(by_hour(metadata, "hourly")[0])
    else:
        start_by_hand(metadata, "hourly", 1.5, DagRunType.OPERATOR_TRIGGERED)
    work(metadata, "hourly", 1)
    metadata.clean()
    assert len(metadata.runs("hourly")) == 1
    metadata.deploy(source("hourly", 4))
    assert work(metadata, "hourly", 3) == [3]


def test_window_whose_running_task_is_cleaned_is_no_success_until_that_has_run(metadata):
    metadata.deploy(source("hourly", 1))
    metadata.schedule()
    with metadata.session() as session:
        by_hour(metadata, "hourly")[0].get_task_instance("work", session=session).set_state(
            "running", session=session
        )
    metadata.clean()
    assert metadata.tasks(by_hour(metadata, "hourly")[0]) == {}
    assert work(metadata, "hourly", 3) == [0]


def test_rerun_runs_a_window_whose_tasks_were_cleaned(metadata):
    metadata.deploy(source("hourly", 2))
    work(metadata, "hourly", 3)
    metadata.clean()
    run_again("hourly", 0, 2)
    assert work(metadata, "hourly", 2) == [0, 1]


def test_backfill_ahead_is_neither_repeated_nor_skipped_to_once_it_is_cleaned(metadata):
    metadata.deploy(source("hourly", 1))
    work(metadata, "hourly", 2)
    metadata.deploy(source("hourly", 5))
    backfill("hourly", 2, 3)
    metadata.scheduler._scheduler_use_job_schedule = False
    assert work(metadata, "hourly", 2) == [2, 3]
    metadata.clean()
    metadata.parse()
    metadata.scheduler._scheduler_use_job_schedule = True
    assert work(metadata, "hourly", 3) == [1, 4]


def test_run_marked_by_hand_in_a_paused_dag_is_recorded_even_if_it_is_deleted_at_once(metadata):
    metadata.deploy(source("hourly", 3))
    work(metadata, "hourly", 4, failing=[1])
    metadata.pause("hourly")
    runs = by_hour(metadata, "hourly")
    for hour, state in ((0, DagRunMutableStates.FAILED), (1, DagRunMutableStates.SUCCESS)):
        with metadata.session() as session:
            dag = SerializedDagModel.get_dag("hourly", session=session)
            patch_dag_run_state(
                dag=dag, dag_run=session.get(DagRun, runs[hour].id), state=state, session=session
            )
    delete_runs(metadata, runs[0], runs[1])
    assert states(metadata, "hourly") == ["failed", "success", "success"]
    metadata.parse()
    assert as_gates_see_it(metadata, "hourly") == [(0, 1, "failed"), (1, 3, "success")]


def test_cleared_window_that_is_deleted_before_it_ends_still_runs_again(metadata):
    metadata.deploy(source("hourly", 2))
    work(metadata, "hourly", 3)
    metadata.clear(by_hour(metadata, "hourly")[0])
    metadata.schedule()
    delete_runs(metadata, by_hour(metadata, "hourly")[0])
    metadata.parse()
    assert work(metadata, "hourly", 2) == [0]


def test_runs_from_before_there_was_a_record_enter_it_at_the_next_parse(metadata):
    metadata.deploy(source("hourly", 4))
    work(metadata, "hourly", 5, failing=[2])
    delete_runs(metadata, by_hour(metadata, "hourly")[0])
    metadata.pause("hourly")
    with metadata.session() as session:
        session.execute(delete(AssetAliasModel))
    metadata.tend_assets()
    assert as_gates_see_it(metadata, "hourly") == []

    metadata.parse()
    metadata.clean()
    metadata.pause("hourly", False)
    assert work(metadata, "hourly", 2) == []
    assert states(metadata, "hourly") == ["gap", "success", "failed", "success"]


def test_plain_dag_has_a_record_too_and_a_new_dag_beside_it_loads(metadata):
    plain = """
from airflow_lakeflow_triggers.timetables import TumblingWindowTimetable
with DAG("hourly", schedule=TumblingWindowTimetable("2026-01-01", "1h", "2026-01-01T02:00")):
    task(lambda: None, task_id="work")()
"""
    metadata.deploy(plain)
    work(metadata, "hourly", 3)
    metadata.clean()
    metadata.deploy(plain + source("new", 1))
    assert states(metadata, "hourly") == ["success"] * 2
    assert work(metadata, "new", 2) == [0]


def test_deleted_dag_starts_afresh_and_the_state_of_one_that_is_gone_is_swept(metadata):
    metadata.deploy(source("hourly", 2) + source("gone", 1))
    work(metadata, "hourly", 3)
    delete_dag("hourly")
    delete_dag("gone")
    metadata.deploy(source("hourly", 2) + source("new", 1))
    assert work(metadata, "hourly", 3) == [0, 1]
    metadata.tend_assets()
    assert as_gates_see_it(metadata, "gone") == []


def test_shorter_windows_count_the_time_that_longer_ones_ran(metadata):
    metadata.deploy(source("resized", 4, size="2h"))
    work(metadata, "resized", 3)
    metadata.deploy(source("resized", 5))
    assert work(metadata, "resized", 2) == [4]
    assert states(metadata, "resized") == ["success"] * 5


def test_longer_window_is_not_a_success_for_its_first_hour_alone(metadata):
    metadata.deploy(source("resized", 2))
    work(metadata, "resized", 3, failing=[1])
    metadata.deploy(source("resized", 2, size="2h"))
    assert states(metadata, "resized") == ["failed"]
    run_again("resized", 0, 2, failed=True)
    assert work(metadata, "resized", 2) == [0]
    assert by_hour(metadata, "resized")[0].data_interval_end == START + 2 * HOUR
    metadata.parse()
    metadata.parse()
    assert as_gates_see_it(metadata, "resized") == [(0, 2, "success")]


@pytest.mark.parametrize("changed", [source("moved", 4, size="2h"), source("moved", 3.5, start=0.5)])
def test_window_that_has_run_in_part_stops_its_dag_until_it_is_rerun(metadata, changed):
    metadata.deploy(source("moved", 1))
    work(metadata, "moved", 2)
    metadata.deploy(changed)
    assert work(metadata, "moved", 2) == []
    assert shown(metadata, "moved")["state"] == "stopped"
    assert "has run only until 2026-01-01T01:00:00Z" in shown(metadata, "moved")["reason"]

    run_again("moved", 0, 1)
    metadata.parse()
    work(metadata, "moved", 4)
    assert set(states(metadata, "moved")) == {"success"}
    assert executing(metadata, "moved") == []
