from airflow.dag_processing.collection import update_dag_parsing_results_in_db
from airflow.models.dag import DagModel

from airflow_lakeflow_triggers import TumblingWindow
from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.stored import windows_asset
from airflow_lakeflow_triggers.windows.record import Outcome, Stretch, WindowRecord
from tests.internals.windows import CHAIN, HOUR, START, pass_gate, shown, source, work
from tests.metadata import BUNDLE


def test_windows_are_counted_by_state(metadata):
    metadata.deploy(source("hourly", 4, "max_concurrency=2"))
    work(metadata, "hourly", 2, failing=[1])
    entry = shown(metadata, "hourly")
    assert (entry["state"], entry["counts"]) == (
        "failing",
        {"success": 1, "failed": 1, "running": 1, "pending": 1},
    )


def test_failures_far_apart_are_both_shown_and_what_is_left_out_is_counted(metadata):
    metadata.deploy(source("hourly", 120))
    work(metadata, "hourly", 1)
    grid, end = TumblingWindow(START, HOUR).grid, START + 120 * HOUR
    failures = [Stretch(*grid.window(each), Outcome.FAILED) for each in (2, 118)]
    record = WindowRecord(reached=end).with_outcomes([Stretch(START, end, Outcome.SUCCESS), *failures])
    with metadata.session() as session:
        SessionStore.named(session, windows_asset("hourly")).set("record", record.model_dump(mode="json"))
    windows = shown(metadata, "hourly")["windows"]
    assert [each["start"] for each in windows if each["state"] == "failed"] == [
        each.start.isoformat() for each in failures
    ]
    assert len(windows) + sum(each["left_out_before"] for each in windows) == 120


def test_misspelt_or_paused_upstream_is_named(metadata):
    metadata.deploy(source("up", 2), "up", paused=True)
    metadata.deploy(
        source("typo", 2, "depends_on=WindowDependency('upp')")
        + source("held", 2, "depends_on=WindowDependency('up')")
    )
    metadata.schedule(2)
    assert shown(metadata, "typo")["state"] == "stopped"
    assert shown(metadata, "typo")["reason"].startswith('There is no DAG "upp"')
    assert shown(metadata, "held")["reason"].endswith("(pending, and that DAG is paused).")


def test_dag_that_has_finished_says_so(metadata):
    metadata.deploy(source("chain", 1, CHAIN))
    metadata.schedule()
    pass_gate(metadata, "chain", 0)
    work(metadata, "chain", 1)
    entry = shown(metadata, "chain")
    assert entry["reason"] == "Its last window has run."
    assert "waiting" not in entry["source"]


def test_removed_dag_is_gone_once_its_file_imports_again(metadata):
    metadata.deploy(source("removed", 1) + source("kept", 1))
    with metadata.session() as session:
        session.get(DagModel, "removed").is_stale = True
    with metadata.session() as session:
        file = (BUNDLE, "dags.py")
        update_dag_parsing_results_in_db(
            BUNDLE, None, [], {file: "SyntaxError"}, 0, set(), session, files_parsed={file}
        )
    assert shown(metadata, "kept")["reason"] == "Its DAG has an import error."
    metadata.deploy(source("kept", 1))
    assert (shown(metadata, "removed"), shown(metadata, "kept")["state"]) == (None, "ok")
