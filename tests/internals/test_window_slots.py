from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import clear_task_instances

from tests.internals.windows import (
    CHAIN,
    HOUR,
    START,
    backfill,
    by_hour,
    executing,
    pass_gate,
    source,
    start_by_hand,
    work,
)


def test_success_hands_its_slot_to_the_next_window_at_a_bounded_pace(any_metadata):
    metadata = any_metadata
    metadata.deploy(source("chain", 20, CHAIN))
    metadata.schedule(9)
    assert list(by_hour(metadata, "chain", "running")) == list(range(7))
    pass_gate(metadata, "chain", 0)
    assert work(metadata, "chain", 3) == [0, 1, 2]


def test_limit_holds_when_dependencies_are_removed_from_a_full_pipeline(any_metadata):
    metadata = any_metadata
    metadata.deploy(source("chain", 7, f"max_concurrency=2, {CHAIN}"))
    metadata.schedule(7)
    metadata.deploy(source("chain", 7, "max_concurrency=2"))
    metadata.schedule(2)
    assert executing(metadata, "chain") == [0, 1]
    assert work(metadata, "chain", 9) == list(range(7))


def test_backfill_and_scheduled_windows_share_the_limit(metadata):
    metadata.deploy(source("hourly", 6, "max_concurrency=2"))
    backfill("hourly", 3, 5)
    metadata.schedule(3)
    assert len(executing(metadata, "hourly")) == 2
    assert sorted(work(metadata, "hourly", 9)) == list(range(6))


def test_task_cleared_without_its_gate_waits_for_the_next_slot(metadata):
    metadata.deploy(source("chain", 3, f"max_concurrency=1, {CHAIN}"))
    metadata.schedule(2)
    pass_gate(metadata, "chain", 0)
    work(metadata, "chain", 1)
    with metadata.session() as session:
        run = session.get(DagRun, by_hour(metadata, "chain")[0].id)
        clear_task_instances([run.get_task_instance("work", session=session)], session)
    metadata.schedule(2)
    assert executing(metadata, "chain") == [1]
    assert work(metadata, "chain", 3) == [1, 0]
    assert metadata.tasks(by_hour(metadata, "chain")[2])["gate"] == "deferred"


def test_backwards_backfill_of_a_chain_reaches_its_first_window(metadata):
    metadata.deploy(source("chain", 5, CHAIN))
    backfill("chain", 0, 4, reverse=True, max_active_runs=2)
    metadata.schedule(3)
    assert metadata.tasks(by_hour(metadata, "chain")[0])["gate"] == "deferred"


def test_manual_run_gets_the_last_window_to_close_before_its_date(metadata):
    metadata.deploy(source("hourly", 1))
    start_by_hand(metadata, "hourly", 5.5)
    metadata.schedule()
    run = by_hour(metadata, "hourly")[5]
    assert (run.data_interval_start, run.data_interval_end) == (START + 4 * HOUR, START + 5 * HOUR)
