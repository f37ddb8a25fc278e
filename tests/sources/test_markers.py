import os
import time

import pytest

from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.sources.stores.base import Store
from airflow_lakeflow_triggers.sources.stores.local import LocalStore
from tests.support import write
from tests.watching.world import Folder, World, watching

URL = "s3://lake/in"


def test_marker_releases_its_own_folder_and_is_used_up(tmp_path):
    world = watching(tmp_path, marker="_SUCCESS")
    for name in ("day=1/a", "day=1/hour=2/b", "day=10/c"):
        write(tmp_path / name)
    assert world.wait(100) == []
    write(tmp_path / "day=1/_SUCCESS", "")
    assert world.names() == [["a", "b"]]
    write(tmp_path / "day=1/late")
    world.restart()
    assert world.wait(100) == []
    write(tmp_path / "_SUCCESS", "")
    assert world.names() == [["c", "late"]]


def test_marker_that_came_unseen_leaves_the_next_batchs_files(tmp_path, monkeypatch):
    monkeypatch.setattr(LocalStore, "arrived_ns", Store.arrived_ns)  # No test can age a file's ctime.
    world = watching(tmp_path, marker="_SUCCESS")
    for name, age in {"first": 100, "_SUCCESS": 90, "second": 10}.items():
        write(tmp_path / name, age=age)
    world.restart()
    assert world.names(100) == [["first"]]
    write(tmp_path / "_SUCCESS")
    assert world.names() == [["second"]]


def test_marker_that_was_moved_in_unseen_with_an_old_time_releases_its_files(tmp_path):
    world = watching(tmp_path, marker="_SUCCESS")
    write(tmp_path / "a")
    write(tmp_path / "_SUCCESS", age=86400)
    world.restart()
    assert world.names() == [["a"]]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("age", [0, 600])
def test_rest_of_a_batch_follows_when_its_first_run_deletes_the_marker(tmp_path, restart, age):
    world = watching(tmp_path, run_seconds=100, marker="_SUCCESS", max_changes=2)
    for name in ("1/a", "1/b", "1/c", "2/unfinished"):
        write(tmp_path / name)
    write(tmp_path / "1/_SUCCESS", age=age)
    assert world.names() == [["a", "b"]]
    (tmp_path / "1/_SUCCESS").unlink()
    world.wait()
    if restart:
        world.restart()
    assert world.names(300) == [["c"]]
    write(tmp_path / "1/late")
    world.restart()
    assert world.wait(300) == []


def test_flag_file_in_another_folder_releases_everything(tmp_path):
    world = watching(tmp_path, pattern="*.csv", marker="control/.ready")
    write(tmp_path / "data/a.csv")
    write(tmp_path / "control/.ready", "")
    assert world.names() == [["a.csv"]]


def test_marker_releases_its_files_promptly_while_the_next_batch_streams_in(tmp_path):
    world = watching(tmp_path, marker="_SUCCESS")
    write(tmp_path / "first")
    write(tmp_path / "_SUCCESS")
    time.sleep(0.02)  # The kernel's clock for files ticks this coarsely.
    for number in range(30):
        write(tmp_path / f"next-{number}")
        world.wait(0.9)
    assert [len(run) for run in world.runs] == [1]
    assert world.started_at[0] < 10 + 8
    assert world.health["waiting_for"] == "the marker _SUCCESS"


def test_file_moved_in_after_the_marker_is_the_next_batchs_whatever_its_time(tmp_path):
    staged = write(tmp_path / "staged", age=3600)
    world = watching(tmp_path / "in", marker="_SUCCESS")
    write(tmp_path / "in" / "first")
    write(tmp_path / "in" / "_SUCCESS")
    os.utime(tmp_path / "in" / "_SUCCESS")
    time.sleep(0.02)
    staged.rename(tmp_path / "in" / "second")
    assert world.names(100) == [["first"]]


def test_folder_whose_owner_is_changed_after_its_marker_is_still_one_batch(tmp_path):
    world = watching(tmp_path, marker="_SUCCESS")
    files = [write(tmp_path / name) for name in ("a", "b", "_SUCCESS")]
    for file in reversed(files):
        time.sleep(0.02)
        file.chmod(0o600)
    assert world.names() == [["a", "b"]]


def test_quiet_period_takes_in_the_files_that_follow_the_marker_within_it():
    folder = Folder()
    world = World(FileArrival(URL, marker="_SUCCESS", quiet_period=30), folder=folder)
    for name in ("a", "_SUCCESS", "b", "c"):
        folder.put(name, world.seconds)
        assert world.wait(20) == []
    assert world.names(20) == [["a", "b", "c"]]
    folder.put("next", world.seconds)
    assert world.wait(300) == []


def test_watcher_that_first_starts_half_way_through_a_batch_gives_all_of_it():
    folder = Folder()
    for name, seconds in {"1/done": -9000, "1/_SUCCESS": -8000, "2/early": -7000}.items():
        folder.put(name, seconds)
    world = World(FileArrival(URL, marker="_SUCCESS"), folder=folder)
    assert world.wait(100) == []
    world.restart()
    folder.put("2/late", 100)
    folder.put("2/_SUCCESS", 101)
    assert world.names() == [["early", "late"]]


def test_since_makes_old_files_the_baseline_even_without_their_marker():
    folder = Folder()
    folder.put("old", -9000)
    world = World(FileArrival(URL, marker="_SUCCESS", since=folder.epoch), folder=folder)
    folder.put("new", 1)
    folder.put("_SUCCESS", 2)
    assert world.names() == [["new"]]


def test_marker_waits_for_a_file_of_its_batch_that_is_still_open(tmp_path):
    world = watching(tmp_path, marker="_SUCCESS")
    write(tmp_path / "a")
    with (tmp_path / "b").open("w") as file:
        write(tmp_path / "_SUCCESS")
        assert world.wait(60) == []
        file.write("the rest")
    assert world.names() == [["a", "b"]]


def test_marker_vouches_for_files_that_would_otherwise_wait_to_settle():
    folder = Folder(atomic=False)
    world = World(FileArrival("sftp://host/in", marker="_SUCCESS"), folder=folder)
    world.wait()
    for seconds, name in enumerate(("a", "b", "_SUCCESS", "next")):
        folder.put(name, seconds)
    assert world.names() == [["a", "b"]]


@pytest.mark.parametrize(("marker", "flag"), [("{name}.done", "in/b.csv.done"), ("{stem}.ok", "in/b.ok")])
def test_marker_for_each_file_releases_that_file_alone(tmp_path, marker, flag):
    world = watching(tmp_path, marker=marker)
    for name in ("in/a.csv", "in/b.csv", "other/b.csv"):
        write(tmp_path / name)
    assert world.wait(60) == []
    write(tmp_path / flag, "")
    assert [[change["path"] for change in run] for run in world.wait(60)] == [[str(tmp_path / "in/b.csv")]]
    write(tmp_path / "in/b.csv", "again")
    assert world.wait(60) == []


def test_files_that_a_job_tidies_away_wait_for_no_marker_and_are_new_when_they_come_again():
    folder = Folder()
    world = World(FileArrival(URL, marker="_SUCCESS", events="created"), folder=folder)
    for _ in range(2):
        folder.put("a", world.seconds)
        folder.put("_SUCCESS", world.seconds)
        assert world.kinds(100) == [[("created", "a")]]
        folder.files.clear()
        world.wait(100)
        assert (world.health["held"], world.health["waiting_for"]) == (0, None)


def test_trigger_for_deletions_does_not_use_up_a_file_that_waits_for_anothers_marker():
    folder = Folder()
    triggers = [FileArrival(URL, marker="_SUCCESS"), FileArrival(URL, events="deleted")]
    world = World(triggers, folder=folder)
    folder.put("a", 1)
    assert world.wait(100) == []
    folder.put("_SUCCESS", 100)
    assert world.kinds() == [[("created", "a")]]


def test_marker_that_two_triggers_share_lasts_until_both_have_used_it():
    folder = Folder(atomic=False)
    quick = FileArrival(URL, marker="_SUCCESS", suffix=".csv")
    slow = FileArrival(URL, marker="_SUCCESS", suffix=".xml", quiet_period=120)
    world = World([quick, slow], folder=folder)
    for name in ("a.csv", "a.xml", "_SUCCESS"):
        folder.put(name)
    assert world.names(30) == [["a.csv"]]
    folder.put("next.csv", 30)
    assert world.wait(30) == []
    world.restart()
    assert world.names(300) == [["a.xml"]]


def test_held_file_that_a_second_marker_releases_again_outlasts_a_restart():
    folder = Folder()
    world = World(FileArrival(URL, marker="_SUCCESS", cooldown=1000), folder=folder)
    for name in ("first", "a", "a"):
        folder.put(name, world.seconds)
        folder.put("_SUCCESS", world.seconds)
        world.wait(100)
    world.restart()
    assert world.names(2000) == [["a"]]
