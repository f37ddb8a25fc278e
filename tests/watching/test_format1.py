"""Watchers and sensors go on from the state that the first release saved, with no step from the user."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
from airflow_lakeflow_triggers.specs.data import load_trigger
from airflow_lakeflow_triggers.watching.sensing import Sensing
from tests.support import format1
from tests.watching.world import Folder, MemoryStore, World

WATCHERS, SENSORS = format1("watchers"), format1("sensors")
EPOCH = datetime(2027, 1, 1, tzinfo=UTC)


def upgraded(name, folder=None):
    case = WATCHERS[name]
    specs = [load_trigger({"kind": kind, "spec": spec}) for kind, spec in case["triggers"]]
    if "files" in case:
        folder = Folder(case["files"])
        folder.epoch = EPOCH
    world = World(specs, folder=folder, state=case["state"], epoch=EPOCH)
    world.seconds = 86_400
    return world, folder


@pytest.mark.parametrize("busy", [False, True])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("layers", [["held.csv"]]),
        ("uncommitted baseline", [["moved_in.csv"]]),
        ("half-marked batch", []),
        ("half-given batch", [["b.csv"], ["c.csv"]]),
        ("two triggers on a folder", [["held.csv"], ["held.xml"]]),
    ],
)
def test_folder_gives_what_was_held_and_nothing_again(name, expected, busy):
    world, _ = upgraded(name)
    if busy:
        world.run_seconds, world.started_at = 50, [world.seconds]
        assert world.wait(20) == []
        world.restart()
    assert world.names(300) == expected
    world.restart()
    assert world.wait(300) == []
    receipt = world.store.get("receipt")
    assert receipt["version"] == 2
    named = {layer["name"] for cursor in receipt["cursors"] for layer in cursor["layers"]}
    assert {key.rpartition("/")[0] for key in world.store.keys("layer/")} == named


def test_half_marked_batch_is_finished_by_its_marker():
    world, folder = upgraded("half-marked batch")
    world.wait(100)
    folder.put("2/c.csv", world.seconds)
    folder.put("2/_SUCCESS", world.seconds)
    assert world.names() == [["b.csv", "c.csv"]]


def test_state_that_is_cleared_after_the_upgrade_does_not_come_back_from_a_twin():
    world, _ = upgraded("two triggers on a folder")
    world.wait(300)
    world.store.values.clear()
    world.restart()
    assert world.wait(300) == []


def test_each_table_goes_on_from_its_own_triggers_cursor():
    logs = WATCHERS["two tables"]["logs"]
    world, _ = upgraded("two tables", lambda url: Folder(**logs[url.removesuffix("/_delta_log")]))
    given = [(change["table"], change["version"]) for run in world.wait(300) for change in run]
    assert given == [("s3://lake/a", 2), ("s3://lake/b", 2)]


def test_each_database_goes_on_from_its_own_watermark(tmp_path, monkeypatch):
    for name, values in {"eu": [5], "us": [900, 901]}.items():
        with closing(sqlite3.connect(tmp_path / name, isolation_level=None)) as session:
            session.execute("CREATE TABLE t (id)")
            session.executemany("INSERT INTO t VALUES (?)", [[each] for each in values])
        monkeypatch.setenv(
            f"AIRFLOW_CONN_{name.upper()}", json.dumps({"conn_type": "sqlite", "host": str(tmp_path / name)})
        )
    world, _ = upgraded("two databases")
    assert [[(change["previous"], change["value"]) for change in run] for run in world.wait(300)] == [
        [(900, 901)]
    ]


def sensing(case, store, **options):
    connections = AirflowConnections()
    connections.store = lambda url, conn_id: Folder(case["files"])
    return Sensing(FileArrival(**{**case["spec"], **options}), connections, store)


def take(case, store, run, **options):
    sensor = sensing(case, store, **options)
    return [Path(change["path"]).name for change in sensor.take(run)] if sensor.look_fully() else None


def test_sensor_takes_only_what_is_new_and_recalls_what_earlier_runs_took():
    case = SENSORS["runs"]
    store = MemoryStore(case["state"])
    for expected in (["third.csv"], None):
        assert {run: sensing(case, store).recall(run) for run in case["given"]} == case["given"]
        assert take(case, store, f"next {expected}") == expected
    assert not store.values.keys() & {key for key in case["state"] if key.startswith("layer/")}


def test_sensor_still_has_the_files_that_a_marker_released_ahead():
    case = SENSORS["marker"]
    store = MemoryStore(case["state"])
    assert take(case, store, "second", pattern="*") == ["b.xml"]
