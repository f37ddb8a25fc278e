"""The ledger, in a real scheduler's transactions."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from airflow.assets.manager import AssetManager
from airflow.models.asset import AssetDagRunQueue, AssetEvent, AssetModel, DagScheduleAssetReference
from airflow.models.dagrun import DagRun
from airflow.models.trigger import Trigger
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowFailException
from sqlalchemy import delete, func, select, update

from airflow_lakeflow_triggers.internals import guard, intake, upkeep
from airflow_lakeflow_triggers.internals.ledger_runs import ledger_runs
from airflow_lakeflow_triggers.internals.overview import overview
from airflow_lakeflow_triggers.sensors import FileArrivalSensor
from airflow_lakeflow_triggers.watching import watcher
from airflow_lakeflow_triggers.watching.ledger import Ledger
from tests.internals.triggerer import deploy, end
from tests.support import format1, write

LEDGER = "lakeflow/orders/ledger"


def queued(metadata):
    with metadata.session() as session:
        return session.scalar(select(func.count()).select_from(AssetDagRunQueue))


def status(metadata, dag_id="orders"):
    with metadata.session() as session:
        return overview(session, [dag_id])["watchers"]


def test_run_gets_its_changes_after_db_clean_has_deleted_its_event(triggerer, folder):
    write(folder / "a")
    deploy(triggerer, folder)
    [run] = triggerer.runs("orders", 1)
    end(triggerer.metadata, run, "failed")
    triggerer.metadata.clean("asset_event")
    triggerer.metadata.clear(run)
    assert triggerer.names(run) == ["a"]
    assert queued(triggerer.metadata) == 0


def test_run_that_cannot_find_its_changes_fails(triggerer, folder):
    write(folder / "a")
    deploy(triggerer, folder)
    [run] = triggerer.runs("orders", 1)
    ledger = triggerer.store(LEDGER)
    ledger.delete(*ledger.keys("run/"))
    with pytest.raises(AirflowFailException, match="its changes are not in the state"):
        triggerer.changes(run)


def test_changes_are_swept_once_their_run_is_gone(triggerer, folder, monkeypatch):
    monkeypatch.setattr(upkeep, "_KEYS_PER_SWEEP", 2)
    for name in "abcd":
        write(folder / name)
    deploy(triggerer, folder, "files(per_file=True)")
    runs = triggerer.runs("orders", 4)
    with triggerer.metadata.session() as session:
        session.execute(delete(DagRun).where(DagRun.id.in_([runs[1].id, runs[2].id])))
    for run in (runs[0], runs[3]):
        end(triggerer.metadata, run)
    assert [len(triggerer.store(LEDGER).keys(prefix)) for prefix in ("run/", "changes/")] == [2, 2]
    assert [triggerer.names(runs[0]), triggerer.names(runs[3])] == [["a"], ["d"]]


def test_sensors_memory_is_in_small_parts_and_swept_with_its_runs(triggerer, folder):
    sensor = f"FileArrivalSensor(task_id='wait', url={str(folder)!r}, settle=0)"
    deploy(triggerer, folder, "files('-go', per_file=True)", tasks=sensor)
    for name in "ab":
        write(folder.with_name("in-go") / name)
    runs, store = triggerer.runs("orders", 2), triggerer.store("lakeflow/orders/sensor/wait")
    task = FileArrivalSensor(task_id="wait", url=str(folder), settle=0, dag=DAG("orders"))
    for run in runs:
        for number in range(500):
            write(folder / f"{run.id}-{number}")
        assert len(task.poke({"run_id": run.run_id}).xcom_value) == 500
    assert max(len(json.dumps(store.get(key))) for key in store.keys("")) < 65_535
    with triggerer.metadata.session() as session:
        session.execute(delete(DagRun).where(DagRun.id == runs[0].id))
    end(triggerer.metadata, runs[1])
    assert {key.split("/", 3)[3] for key in store.keys("given/")} == {runs[1].run_id}
    assert len(task.poke({"run_id": runs[1].run_id}).xcom_value) == 500


def test_file_that_lands_while_a_new_dag_is_paused_fires_when_it_is_unpaused(triggerer, folder):
    deploy(triggerer, folder, paused=True)
    with triggerer.metadata.session() as session:
        session.execute(
            update(DagScheduleAssetReference).values(created_at=datetime.now(UTC) - timedelta(hours=1))
        )
    write(folder / "before the DAG", age=4000)
    write(folder / "while paused", age=3000)
    triggerer.metadata.pause("orders", False)
    triggerer.metadata.parse()
    assert triggerer.names(*triggerer.runs("orders", 1)) == ["while paused"]

    store = triggerer.store(triggerer.asset("orders"))
    triggerer.metadata.clean("asset_event")
    for key in store.keys(""):
        store.delete(key)
    triggerer.watchers.clear()
    write(folder / "after a clear")
    assert triggerer.names(triggerer.runs("orders", 2)[1]) == ["after a clear"]


def test_imported_job_counts_from_when_it_is_live_though_no_triggerer_runs_it_yet(triggerer, folder):
    job = {
        "trigger": {"file_arrival": {"url": str(folder)}},
        "tasks": [{"task_key": "t", "spark_python_task": {"python_file": "t.py"}}],
    }
    file = write(folder.with_name("job.yml"), json.dumps({"resources": {"jobs": {"orders": job}}}))
    triggerer.metadata.deploy(f"globals().update(load_jobs({str(file)!r}))", paused=True)
    with triggerer.metadata.session() as session:
        session.execute(
            update(DagScheduleAssetReference).values(created_at=datetime.now(UTC) - timedelta(hours=1))
        )
    triggerer.metadata.pause("orders", False)
    triggerer.metadata.parse()
    with triggerer.metadata.session() as session:
        session.execute(update(Trigger).values(created_date=datetime.now(UTC) - timedelta(minutes=10)))
    write(folder / "while paused", age=700)
    write(folder / "while live", age=500)
    assert triggerer.names(*triggerer.runs("orders", 1)) == ["while live"]


def test_watcher_is_heard_after_an_edit_to_a_dag_that_has_never_run(triggerer, folder):
    deploy(triggerer, folder, "files(pattern='*.csv')")
    triggerer.until(lambda: triggerer.store(triggerer.asset("orders")).get("receipt"))
    deploy(triggerer, folder, "[files(pattern='*.xml'), files(pattern='*.csv')]")
    write(folder / "a.xml")
    assert triggerer.names(*triggerer.runs("orders", 1)) == ["a.xml"]


def test_stray_key_in_a_watchers_state_stops_nothing(triggerer, folder):
    deploy(triggerer, folder)
    for key in ("layer/note", "batch/note", "batch/1/x", "layer/"):
        triggerer.store(triggerer.asset("orders")).set(key, "by hand")
    triggerer.store(LEDGER).set("run/note", "by hand")
    write(folder / "a")
    [run] = triggerer.runs("orders", 1)
    end(triggerer.metadata, run)
    assert triggerer.names(run) == ["a"]
    with triggerer.metadata.session() as session:
        assert guard.faults(session) == {}


def test_fault_while_taking_changes_stops_that_dag_alone_shows_and_loses_nothing(
    triggerer, folder, monkeypatch
):
    start_runs = Ledger.start_runs

    def faulty(ledger, condition):
        runs = start_runs(ledger, condition)
        if runs and "/orders/" in str(condition):
            ledger._store._session.execute(select(func.no_such_function()))
        return runs

    write(folder / "a")
    deploy(triggerer, folder, dag_ids=("orders", "other"))
    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "start_runs", faulty)
        triggerer.runs("other", 1)
        [entry] = triggerer.until(
            lambda: [
                each
                for each in status(triggerer.metadata)
                if each["state"] == "stopped" and "scheduler" in each["reason"]
            ]
        )
    assert "cannot take this DAG's changes" in entry["reason"]
    assert (
        triggerer.metadata.runs("orders"),
        triggerer.store(LEDGER).keys("run/"),
        queued(triggerer.metadata),
    ) == ([], [], 0)
    triggerer.watchers.clear()
    assert triggerer.names(*triggerer.runs("orders", 1)) == ["a"]
    assert "scheduler" not in status(triggerer.metadata)[0]["reason"]


@pytest.mark.parametrize("hook", ["_hold_back_tasks_of_an_alarm", "_sweep_ledger"])
def test_fault_at_the_start_or_end_of_a_run_shows_and_stops_no_run(triggerer, folder, monkeypatch, hook):
    monkeypatch.setattr(upkeep, hook, lambda session, *_: session.execute(select(func.no_such_function())))
    write(folder / "a")
    deploy(triggerer, folder)
    end(triggerer.metadata, *triggerer.runs("orders", 1))
    assert len(triggerer.metadata.runs("orders", "success")) == 1
    assert "The scheduler cannot" in status(triggerer.metadata)[0]["reason"]


def test_alarm_is_one_failed_run_that_runs_none_of_the_users_tasks(triggerer, folder, monkeypatch):
    monkeypatch.setattr(watcher, "ALARM_AFTER", timedelta(0))
    write(folder)
    deploy(
        triggerer,
        folder,
        tasks="EmptyOperator(task_id='work') >> EmptyOperator(task_id='tidy', trigger_rule='all_done')",
    )
    [run] = triggerer.runs("orders", 1)
    with pytest.raises(AirflowFailException, match="Watch the folder that holds the file"):
        triggerer.changes(run)
    end(triggerer.metadata, run, "failed")
    assert triggerer.metadata.tasks(run) == {
        "changes": "failed",
        "work": "upstream_failed",
        "tidy": "upstream_failed",
    }
    triggerer.watchers.clear()
    for _ in range(3):
        triggerer.until(lambda: True)
    assert [each.state for each in triggerer.metadata.runs("orders")] == ["failed"]


@pytest.mark.parametrize("asset", ["Asset('rates')", "(Asset.ref(name='rates') | Asset('other'))"])
def test_ordinary_asset_waits_in_the_ledger_and_not_in_the_queue(triggerer, folder, asset):
    deploy(
        triggerer,
        folder,
        f"files() & {asset}",
        tasks="EmptyOperator(task_id='work', outlets=[Asset('rates')])",
    )
    with triggerer.metadata.session() as session:
        rates = session.scalars(select(AssetModel).filter_by(name="rates")).one()
        AssetManager.register_asset_change(asset=rates.to_serialized(), session=session)
    triggerer.until(lambda: triggerer.store(triggerer.asset("orders")).get("receipt"))
    assert (triggerer.metadata.runs("orders"), queued(triggerer.metadata)) == ([], 0)
    assert status(triggerer.metadata)[0]["awaited"] == [f"When files are created or modified in {folder}"]
    write(folder / "a")
    [run] = triggerer.runs("orders", 1)
    assert triggerer.names(run) == ["a"]
    with triggerer.metadata.session() as session:
        assert "rates" in [
            event.asset.name for event in session.get_one(DagRun, run.id).consumed_asset_events
        ]


def test_thousand_long_paths_make_small_events_and_runs_that_the_database_can_sort(triggerer, folder):
    for number in range(1000):
        write(folder / f"{number:0162}")
    deploy(triggerer, folder)
    runs = triggerer.runs("orders", 1)
    batches = list(map(triggerer.changes, runs))
    assert sum(map(len, batches)) == 1000
    with triggerer.metadata.session() as session:
        assert max(len(json.dumps(extra)) for extra in session.scalars(select(AssetEvent.extra))) < 500
        assert max(len(json.dumps(batch)) for batch in batches) <= (intake.most_characters(session) or 10**6)


def runs_named(metadata, glob):
    with metadata.session() as session:
        return [run.run_id for run in ledger_runs(session, "orders", glob=glob)]


def test_failed_run_of_format_1_keeps_its_changes_and_an_event_in_flight_is_dropped(triggerer, folder):
    payload = format1("serialised")["event"]
    deploy(triggerer, folder)
    asset, metadata = triggerer.asset("orders"), triggerer.metadata
    triggerer.store(asset).set("receipt", {**payload["receipt"], "layers": [], "tail": ""})
    triggerer.send(asset, payload)
    metadata.schedule()
    assert (metadata.runs("orders"), queued(metadata)) == ([], 0)
    with metadata.session() as session:
        run, succeeded = (
            DagRun("orders", state, run_type="asset_triggered", state=state, run_after=datetime.now(UTC))
            for state in ("failed", "success")
        )
        for each in (run, succeeded):
            each.consumed_asset_events.extend(session.scalars(select(AssetEvent)))
            session.add(each)
    assert triggerer.changes(run) == payload["changes"]
    triggerer.until(lambda: triggerer.store(asset).get("receipt")["version"] == 2)
    assert runs_named(metadata, payload["changes"][0]["path"]) == ["failed", "success"]
    metadata.clean("asset_event")
    assert triggerer.changes(run) == payload["changes"]
    assert runs_named(metadata, payload["changes"][0]["path"]) == ["failed"]
