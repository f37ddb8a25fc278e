import pytest
from airflow.api.common.delete_dag import delete_dag
from airflow.models.dagrun import DagRun
from airflow.utils.types import DagRunType
from sqlalchemy import delete, update

from tests.internals.windows import by_hour, start_by_hand, work

CATCHING_UP = """
    with LakeflowDag("clock", Cron("0 0 * * * ?", backfill_from="2026-01-01")):
        task(lambda: None, task_id="work")()
"""


@pytest.mark.parametrize("kept", ["cleared", "started by an operator"])
def test_clock_that_catches_up_repeats_nothing_when_cleaning_keeps_only_an_odd_run(any_metadata, kept):
    metadata = any_metadata
    metadata.deploy(CATCHING_UP)
    assert work(metadata, "clock", 5) == [0, 1, 2]
    if kept == "cleared":
        metadata.clear(by_hour(metadata, "clock")[0])
    else:
        start_by_hand(metadata, "clock", 0.5, DagRunType.OPERATOR_TRIGGERED)
    metadata.parse()
    assert work(metadata, "clock", 1) == [0]
    metadata.clean()
    metadata.parse()
    assert work(metadata, "clock", 2) == [3]


def test_clock_beside_data_repeats_nothing_when_cleaning_keeps_only_a_data_run(metadata):
    def finish_next():
        metadata.schedule()
        [run] = metadata.runs("clock", "running")
        metadata.finish(run)
        return run.logical_date.hour

    metadata.deploy(
        CATCHING_UP.replace("Cron(", '[FileArrival("/in"), Cron(').replace('01")', '01")], max_active_runs=1')
    )
    assert finish_next() == 0
    metadata.pause("clock")
    with metadata.session() as session:
        session.execute(update(DagRun).values(state="success"))
    start_by_hand(metadata, "clock", 0.5, DagRunType.ASSET_TRIGGERED)
    with metadata.session() as session:
        session.execute(update(DagRun).where(DagRun.run_type != "scheduled").values(state="success"))
        session.execute(delete(DagRun).where(DagRun.run_type == "scheduled"))
    metadata.pause("clock", False)
    metadata.parse()
    metadata.schedule()
    assert finish_next() == 1


def test_deleted_dag_catches_up_afresh(metadata):
    metadata.deploy(CATCHING_UP)
    work(metadata, "clock", 5)
    delete_dag("clock")
    metadata.parse()
    assert work(metadata, "clock", 3) == [0, 1]


def test_run_with_no_data_interval_at_a_planned_time_is_passed_over(metadata):
    metadata.deploy(CATCHING_UP)
    start_by_hand(metadata, "clock", 0)
    with metadata.session() as session:
        session.execute(update(DagRun).values(data_interval_start=None, data_interval_end=None))
    assert work(metadata, "clock", 3) == [0, 1]
