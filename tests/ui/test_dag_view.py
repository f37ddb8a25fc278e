import re

from airflow.models.dagrun import DagRun
from sqlalchemy import delete, update

from airflow_lakeflow_triggers import TumblingWindow
from airflow_lakeflow_triggers.internals import firings
from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.stored import windows_asset
from airflow_lakeflow_triggers.windows.record import Outcome, Stretch, WindowRecord
from tests.internals.triggerer import deploy
from tests.internals.windows import HOUR, START, source, work
from tests.support import write


def link(response, label):
    return re.search(rf'href="/lakeflow/([^"#]*)[^"]*" *>{label}<', response.text)[1].replace("&amp;", "&")


def follow(site, response, label):
    return site.client.get(f"/lakeflow/{link(response, label)}", headers={"user": "admin"})


def test_every_firing_is_in_the_chart_and_on_some_page(site, triggerer, folder, monkeypatch):
    monkeypatch.setattr(firings, "_PER_PAGE", 2)
    for name in "abc":
        write(folder / f"{name}.csv")
    deploy(triggerer, folder, "files(per_file=True)")
    triggerer.runs("orders", 3)
    newest = site.get("dags/orders", chart="month")
    assert site.words(newest, "figcaption").startswith("3 runs")
    listed = site.words(newest, "tbody") + site.words(follow(site, newest, "Older"), "tbody")
    assert re.findall(r"/(\w)\.csv", listed) == ["c", "b", "a"]


def test_any_window_of_a_long_history_can_be_reached(site):
    count, failed = 30_000, (2, 29_998)
    site.metadata.deploy(source("hourly", count // 60, size="1m"))
    work(site.metadata, "hourly", 1)
    grid = TumblingWindow(START, HOUR / 60).grid
    end = grid.window(count).start
    failures = [Stretch(*grid.window(each), Outcome.FAILED) for each in failed]
    record = WindowRecord(reached=end).with_outcomes([Stretch(START, end, Outcome.SUCCESS), *failures])
    with site.metadata.session() as session:
        session.execute(update(DagRun).values(state="success"))
        session.execute(delete(DagRun).filter_by(logical_date=failures[0].start))
        SessionStore.named(session, windows_asset("hourly")).set("record", record.model_dump(mode="json"))
    assert "2 windows failed." in site.text()
    assert "29,998 success" in site.text()
    said = site.text("dags/hourly", show="failed", part="tbody")
    assert re.findall(r"failed (\S+)", said) == [each.start.isoformat() for each in failures]
    first = follow(site, site.get("dags/hourly"), "First")
    assert site.words(first, "tbody").startswith(f"success {START.isoformat()}")
    assert site.words(follow(site, first, "Later"), "tbody").startswith(
        f"success {grid.window(50).start.isoformat()}"
    )


def test_blocker_has_its_true_state_but_not_for_one_who_may_not_read_it(site):
    site.metadata.deploy(source("up", 1) + source("orders", 1, "depends_on=WindowDependency('up')"))
    work(site.metadata, "up", 2, failing=[0])
    assert f"up {START.isoformat()} (failed)" in site.text("dags/orders")
    for path in ("", "dags/orders"):
        assert f"up {START.isoformat()} (not done)" in site.text(path, "reader")
        assert "failed" not in site.text(path, "reader")
