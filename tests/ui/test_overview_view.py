"""The headline tells the truth, and `status` agrees with it."""

import json
from argparse import Namespace
from datetime import timedelta

import pytest
from airflow.dag_processing.collection import update_dag_parsing_results_in_db
from airflow.models.dagrun import DagRun
from sqlalchemy import update

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.cli import status
from airflow_lakeflow_triggers.watching import health
from tests.internals.triggerer import deploy, end
from tests.metadata import BUNDLE
from tests.support import write


@pytest.fixture
def watch(site, triggerer, folder, monkeypatch):
    """Deploy DAGs, and wait for a field of the first one's report."""
    monkeypatch.setattr(health, "_RECOUNT", timedelta(0))
    folder.mkdir()

    def watch(trigger="files()", field="last_good_poll", **options):
        deploy(triggerer, folder, trigger, **options)
        site.beat()
        triggerer.until(lambda: report(triggerer).get(field))

    return watch


def report(triggerer):
    return triggerer.store(triggerer.asset("orders")).get("health") or {}


def headline(site, user="admin"):
    return site.text(user=user, part="h1")


def exit_code(dag_id=None):
    try:
        status.run(Namespace(dag_id=dag_id, output=None))
    except SystemExit as stop:
        return stop.code
    return 0


def break_file(metadata, name):
    with metadata.session() as session:
        file = (BUNDLE, name)
        errors = {file: "Traceback\nSyntaxError: <oops>"}
        update_dag_parsing_results_in_db(BUNDLE, None, [], errors, 0, set(), session, files_parsed={file})


def test_stopped_component_is_named(site, watch, capsys):
    watch()
    assert (headline(site), exit_code()) == ("Nothing needs attention", 0)
    site.beat(["Triggerer", "DagProcessor"])
    assert (headline(site), exit_code()) == ("No scheduler.", 1)
    assert "No scheduler is running" in capsys.readouterr().out
    site.beat(["Scheduler"])
    assert (
        headline(site) == "No triggerer. No DAG processor. 1 of 1 DAG needs attention: orders (not watched)"
    )


@pytest.mark.parametrize("failing", [{0}, {0, 1, 2, 3, 4}], ids=["the oldest", "all"])
def test_failed_runs_count_until_they_are_cleared_or_a_week_old(site, watch, triggerer, folder, failing):
    for name in "abcde":
        write(folder / name)
    watch("files(per_file=True)")
    end(site.metadata, triggerer.runs("orders", 4)[-1])  # That makes room for the fifth.
    runs = triggerer.runs("orders", 5)
    with site.metadata.session() as session:
        for number, run in enumerate(runs):
            session.get_one(DagRun, run.id).set_state("failed" if number in failing else "success")
    assert (headline(site), exit_code()) == ("1 of 1 DAG needs attention: orders (failed runs)", 1)
    assert site.text("dags/orders", show="failed").count(str(folder)) == len(failing) + 1

    site.metadata.clear(runs[0])
    with site.metadata.session() as session:
        session.execute(
            update(DagRun).filter_by(state="failed").values(end_date=utc_now() - timedelta(days=8))
        )
    assert headline(site) == "Nothing needs attention"


def test_overdue_data_counts_until_it_comes_though_its_alarm_stays_failed(
    site, watch, triggerer, folder, monkeypatch
):
    watch("files(expect='1h')")
    state = triggerer.store(triggerer.asset("orders"))
    expected = state.get("expected")
    for due in expected["triggers"].values():
        due["at"] = "2020-01-01T00:00:00Z"
    state.set("expected", expected)
    triggerer.watchers.clear()
    [alarm] = triggerer.runs("orders", 1)
    end(site.metadata, alarm, "failed")
    assert headline(site).endswith("orders (overdue data)")
    write(folder / "a")
    triggerer.runs("orders", 2)
    assert headline(site) == "Nothing needs attention"
    assert "has not come" in site.text("dags/orders")


def test_misspelt_folder_is_a_warning(site, watch, folder):
    watch("files('<b>')", "missing")
    assert (headline(site), exit_code()) == ("1 of 1 DAG needs attention: orders (source not found)", 0)
    assert f"{folder}<b> to be created" in site.text()


def test_unmatched_arrival_is_named_until_a_wanted_one_follows(site, watch, triggerer, folder):
    watch("files(pattern='*.csv')")
    write(folder / "a.CSV")
    triggerer.until(lambda: report(triggerer)["unmatched"])
    assert "No filter matched what arrived last: a.CSV." in site.text(show="unmatched")
    write(folder / "b.csv")
    triggerer.runs("orders", 1)
    assert headline(site) == "Nothing needs attention"
    assert "1 unmatched" in site.text()


def test_error_names_the_connection_and_the_remedy(site, watch, capsys):
    watch("SqlChange(conn_id='shop', query='SELECT 1')", "error")
    assert exit_code("orders") == 1
    for said in (site.text(), capsys.readouterr().out):
        assert 'Check the connection "shop".' in said


def test_new_file_that_does_not_import_is_shown_to_those_who_may_know(site, watch, capsys):
    watch()
    break_file(site.metadata, "new.py")
    assert (headline(site), exit_code(), exit_code("orders")) == ("Import error.", 1, 0)
    for said in (site.text(), capsys.readouterr().out):
        assert "new.py does not import" in said
        assert "SyntaxError: <oops>" in said
    assert headline(site, "reader") == "Nothing needs attention"


def test_traceback_is_only_for_those_who_may_read_the_whole_file(site, watch):
    watch(dag_ids=("orders", "secret"))
    break_file(site.metadata, "dags.py")
    assert "SyntaxError" in site.text()
    assert headline(site, "reader") == "1 of 1 DAG needs attention: orders (import error)"
    assert "SyntaxError" not in site.text(user="reader")
    site.metadata.pause("orders")
    assert (headline(site, "reader"), exit_code("orders")) == ("Import error.", 0)


def test_status_names_what_is_held_and_until_when(site, watch, folder, capsys):
    write(folder / "a.csv")
    watch("files(quiet_period='1h')", "held")
    capsys.readouterr()
    status.run(Namespace(dag_id=None, output=True))
    [hold] = json.loads(capsys.readouterr().out)["watchers"][0]["holds"]
    assert exit_code() == 0
    assert f"1 waiting for the quiet period until {hold['until']}: a.csv" in capsys.readouterr().out
