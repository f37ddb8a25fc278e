"""A fault in anything that runs inside the scheduler stops at most its own DAG, and shows in `status`."""

from argparse import Namespace
from datetime import timedelta

import pytest
from sqlalchemy import text

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.cli import status
from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.internals.past_runs import History
from airflow_lakeflow_triggers.internals.window_record import RecordKeeper
from airflow_lakeflow_triggers.internals.window_slots import SlotKeeper
from airflow_lakeflow_triggers.specs.clock import Cron
from airflow_lakeflow_triggers.stored import windows_asset
from airflow_lakeflow_triggers.timetables import base
from tests.internals.windows import CHAIN, executing, pass_gate, shown, source, states, work

OTHER = """
with DAG("other", schedule="@daily", start_date=datetime(2026, 1, 1), end_date=datetime(2026, 1, 2), catchup=True):
    EmptyOperator(task_id="work")
"""
HOURLY = 'Cron("0 0 * * * ?", backfill_from="2026-01-01")'


def on_a_clock(trigger):
    return f'with LakeflowDag("faulty", {trigger}):\n    EmptyOperator(task_id="work")\n'


def run_bad_sql(self, *_):
    session = self.session if isinstance(self, History) else self._session
    session.execute(text("SELECT * FROM nowhere"))


@pytest.fixture(autouse=True)
def _clock_behind(monkeypatch):
    # SQLite's clock counts whole seconds, so a continuous run that is due now would not be created yet.
    monkeypatch.setattr(base, "now", lambda: utc_now() - timedelta(minutes=1))


@pytest.mark.parametrize(
    ("dag", "owner", "method", "purpose"),
    [
        (source("faulty", 2), RecordKeeper, "has_finished", "create its next run"),
        (source("faulty", 2), History, "first_free", "plan its next run"),
        (source("faulty", 2), SlotKeeper, "admit", "start a window"),
        (on_a_clock(HOURLY), History, "first_free", "plan its next run"),
        (on_a_clock("Continuous()"), History, "latest", "plan its next run"),
    ],
    ids=["create", "plan", "start", "clock", "continuous"],
)
def test_other_dags_go_on_and_the_faulty_one_heals(any_metadata, dag, owner, method, purpose):
    metadata = any_metadata
    metadata.deploy(dag + OTHER)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, method, run_bad_sql)
        work(metadata, "faulty", 3)
        metadata.parse()
    assert len(metadata.runs("other", "success")) == 2
    assert shown(metadata, "faulty")["reason"].startswith(f"The scheduler cannot {purpose}: ")

    for run in metadata.runs("faulty"):
        metadata.clear(run)
    metadata.parse()
    work(metadata, "faulty", 3)
    assert (shown(metadata, "faulty") or {"state": "ok"})["state"] == "ok"
    assert len(metadata.runs("faulty")) >= 2


@pytest.mark.parametrize(
    ("owner", "method", "next_up"), [(SlotKeeper, "hand_over", []), (RecordKeeper, "note", [1])]
)
def test_fault_when_a_window_ends_leaves_its_success_and_the_next_gate(any_metadata, owner, method, next_up):
    metadata = any_metadata
    metadata.deploy(source("chain", 2, CHAIN) + OTHER)
    metadata.schedule(2)
    pass_gate(metadata, "chain", 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, method, run_bad_sql)
        work(metadata, "chain", 1)
    metadata.schedule()
    assert executing(metadata, "chain") == next_up
    assert states(metadata, "chain") == ["success", "running" if next_up else "waiting"]
    assert len(metadata.runs("other", "success")) == 2
    assert "The scheduler cannot" in shown(metadata, "chain")["reason"]


def test_fault_before_the_first_run_is_shown_though_no_session_could_keep_it(metadata, monkeypatch, capsys):
    monkeypatch.setattr(Cron, "next_after", lambda *_: 1 / 0)
    metadata.deploy(on_a_clock(HOURLY) + OTHER)
    metadata.schedule(3)
    assert len(metadata.runs("other", "success")) == 2
    with pytest.raises(SystemExit, match="1"):
        status.run(Namespace(dag_id="faulty", output=None))
    assert "cannot plan its first run: ZeroDivisionError" in capsys.readouterr().out


def test_damaged_record_stops_its_dag_and_is_rebuilt_once_it_is_deleted(metadata):
    metadata.deploy(source("faulty", 3, "max_concurrency=1") + OTHER)
    assert work(metadata, "faulty", 1) == [0]
    with metadata.session() as session:
        SessionStore.named(session, windows_asset("faulty")).set("record", "note")
    assert work(metadata, "faulty", 2) == []
    assert shown(metadata, "faulty")["state"] == "stopped"
    assert "is damaged" in shown(metadata, "faulty")["reason"]

    with metadata.session() as session:
        SessionStore.named(session, windows_asset("faulty")).delete("record")
    metadata.parse()
    assert work(metadata, "faulty", 4) == [1, 2]


@pytest.mark.servers
def test_times_that_mysql_cannot_hold_leave_the_file_whole(mysql_metadata):
    mysql_metadata.deploy(f"""
far = LakeflowDag("far", Cron("0 0 0 1 1 ? 2099"))
far_windows = LakeflowDag("far_windows", TumblingWindow("2099-01-01", "1d"))
ancient = LakeflowDag("ancient", TumblingWindow("1960-01-01", "1 year"))
{OTHER}""")
    mysql_metadata.schedule(3)
    assert len(mysql_metadata.runs("other", "success")) == 2
    assert (mysql_metadata.dag("far").next_dagrun, shown(mysql_metadata, "far")) == (None, None)
    assert shown(mysql_metadata, "far_windows")["state"] == "ok"
    assert "holds no time before 1970" in shown(mysql_metadata, "ancient")["reason"]
