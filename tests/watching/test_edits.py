"""State follows what is watched, whatever becomes of the triggers around it."""

import json
import sqlite3
from contextlib import closing

import pytest

from airflow_lakeflow_triggers import FileArrival, SqlChange, TableUpdate
from tests.support import append_rows, write
from tests.watching.world import Folder, World, watching


def test_trigger_put_ahead_of_another_on_its_folder_loses_and_repeats_nothing(tmp_path):
    csv, xml = FileArrival(tmp_path, pattern="*.csv", quiet_period=60), FileArrival(tmp_path, pattern="*.xml")
    world = World(csv)
    write(tmp_path / "given.csv")
    write(tmp_path / "old.xml")
    assert world.names(100) == [["given.csv"]]
    write(tmp_path / "held.csv")
    assert world.wait() == []
    world.restart([xml, csv])
    write(tmp_path / "new.xml")
    assert world.names(100) == [["new.xml"], ["held.csv"]]
    world.restart([csv, xml])
    assert world.wait(100) == []


def test_file_that_two_triggers_match_goes_to_one_run(tmp_path):
    world = World([FileArrival(tmp_path, pattern="*.csv"), FileArrival(tmp_path, prefix="a")], 4)
    for name in ("a.csv", "a.txt", "b.csv"):
        write(tmp_path / name)
    assert world.names(100) == [["a.csv", "b.csv"], ["a.txt"]]


def test_table_keeps_its_place_when_the_trigger_before_it_is_removed(tmp_path):
    first, second = TableUpdate(tmp_path / "a"), TableUpdate(tmp_path / "b", quiet_period=60)
    world = World([first, second])
    for name in "aaab":
        append_rows(tmp_path / name)
    world.wait(100)
    append_rows(tmp_path / "b")
    assert world.wait() == []
    world.restart(second)
    assert [[change["version"] for change in run] for run in world.wait(100)] == [[1]]
    assert [each["location"] for each in world.store.get("receipt")["cursors"]] == [str(tmp_path / "b")]


def test_databases_that_differ_only_in_their_connection_each_keep_their_watermark(tmp_path, monkeypatch):
    def insert(name, number):
        with closing(sqlite3.connect(tmp_path / name, isolation_level=None)) as session:
            session.execute("CREATE TABLE IF NOT EXISTS t (id)")
            session.execute("INSERT INTO t VALUES (?)", [number])
        monkeypatch.setenv(
            f"AIRFLOW_CONN_{name.upper()}", json.dumps({"conn_type": "sqlite", "host": str(tmp_path / name)})
        )

    insert("eu", 5)
    insert("us", 900)
    eu, us = (SqlChange(name, table="t", column="id") for name in ("eu", "us"))
    world = World([eu, us])
    world.wait()
    world.restart([us, eu])
    assert world.wait(100) == []
    insert("us", 901)
    world.restart(us)
    assert [[(change["previous"], change["value"]) for change in run] for run in world.wait()] == [
        [(900, 901)]
    ]


def test_bucket_keeps_its_cursor_under_another_connection():
    folder = Folder()
    folder.put("given")
    world = World(FileArrival("s3://lake/in", conn_id="old"), folder=folder)
    assert world.names() == [["given"]]
    folder.put("moved in", -9000)
    world.restart(FileArrival("s3://lake/in", conn_id="new"))
    assert world.names(100) == [["moved in"]]


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        ({}, {"ignore": []}, "sub/.old"),
        ({"ignore": "archive"}, {}, "archive/old"),
        ({"ignore_empty": True}, {}, "old"),
        ({"recursive": False}, {}, "sub/old"),
        ({"pattern": "*.csv"}, {}, "old"),
    ],
)
def test_wider_filter_fires_no_old_file(tmp_path, before, after, name):
    world = watching(tmp_path, **before)
    write(tmp_path / name, "")
    assert world.wait(100) == []
    world.restart(FileArrival(tmp_path, **after))
    assert world.wait(100) == []
    write(tmp_path / f"{name}er", "")
    world.restart()
    assert [len(run) for run in world.wait(100)] == [1]


def test_arrivals_that_no_filter_matches_are_counted(tmp_path):
    write(tmp_path / "baseline.txt", age=3600)
    world = watching(tmp_path, pattern="*.csv")
    write(tmp_path / "a.CSV")
    world.wait(100)
    world.restart()
    world.wait(100)
    assert world.health["unmatched"] == 1


def test_watcher_whose_state_is_cleared_starts_afresh_by_itself():
    folder = Folder()
    world = World(FileArrival("s3://lake/in"), folder=folder)
    folder.put("given")
    assert world.names(1000) == [["given"]]
    world.store.values.clear()
    assert world.wait(70) == []
    assert world.store.get("receipt")
    folder.put("new", world.seconds)
    assert world.names() == [["new"]]


def test_imported_job_starts_from_when_it_first_runs():
    folder = Folder()
    world = World(FileArrival("s3://lake/in"), folder=folder, looks_back=False)
    world.seconds = 420
    folder.put("handled by the old product", 400)
    folder.put("new", 420)
    assert world.names() == [["new"]]
