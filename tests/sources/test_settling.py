"""Only whole files fire."""

import fcntl
from itertools import count

import pytest

from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.sources.stores import writers
from tests.support import write
from tests.watching.world import Folder, World, watching


@pytest.mark.skipif(not hasattr(fcntl, "F_SETLEASE"), reason="only Linux shows who has a file open")
@pytest.mark.parametrize("pause", [1.5, 3, 8, 600])
def test_file_fires_once_its_writer_has_closed_it(tmp_path, pause):
    world = watching(tmp_path)
    with (tmp_path / "a").open("w") as file:
        for _ in range(3):
            file.write("x")
            file.flush()
            assert world.wait(pause) == []
    assert [[change["size"] for change in run] for run in world.wait(100)] == [[3]]


def test_upload_that_is_created_empty_and_then_flushed_fires_once_it_has_settled():
    folder = Folder(atomic=False)
    world = World(FileArrival("abfss://in@shop.dfs.core.windows.net/in"), folder=folder)
    for size in (0, 10, 20):
        folder.put("a", world.seconds, size)
        assert world.wait(25) == []
    assert world.health["waiting_for"] == "files that are still being written"
    assert [[change["size"] for change in run] for run in world.wait(100)] == [[20]]


@pytest.mark.parametrize(("settle", "seconds"), [(None, 30), (120, 120), (3, 3)])
def test_file_on_a_network_mount_waits_to_settle(tmp_path, monkeypatch, settle, seconds):
    monkeypatch.setattr(writers, "_is_local_by_device", {tmp_path.stat().st_dev: False})
    world = World(FileArrival(tmp_path, settle=settle))
    write(tmp_path / "a")
    world.wait(200)
    assert len(world.runs) == 1
    assert seconds <= world.started_at[0] <= seconds + 2


def test_held_file_that_is_being_written_again_is_left_for_a_later_run(tmp_path):
    world = watching(tmp_path, run_seconds=100)
    write(tmp_path / "first")
    world.wait()
    write(tmp_path / "a")
    write(tmp_path / "b")
    world.wait()
    with (tmp_path / "a").open("w"):
        assert world.names(300) == [["b"]]
    assert world.kinds() == [[("created", "a")]]


def test_file_that_is_written_again_while_it_queues_for_a_run_waits_until_it_is_whole():
    folder = Folder(atomic=False)
    world = World(FileArrival("sftp://host/in", per_file=True), run_seconds=100, folder=folder)
    folder.put("a")
    folder.put("b", 1)
    assert world.names(50) == [["a"]]
    for size in range(2, 12):
        folder.put("b", world.seconds, size)
        assert world.wait(20) == []
    assert [[(each["kind"], each["size"]) for each in run] for run in world.wait(300)] == [[("created", 11)]]


@pytest.mark.parametrize(
    "name",
    [
        "x.csv._COPYING_",
        "x.csv.filepart",
        "_started_1",
        "_committed_1",
        "x.csv.crdownload",
        ".x.csv.Ab12",
        "x.csv.partial",
        "~$x.xlsx",
        "x.csv_.gstmp",
    ],
)
def test_temporary_file_of_a_common_tool_fires_nothing(tmp_path, name):
    world = watching(tmp_path)
    write(tmp_path / name)
    assert world.wait(100) == []
    (tmp_path / name).rename(tmp_path / "x.csv")
    assert world.names() == [["x.csv"]]


def test_file_settles_though_some_of_the_looks_meanwhile_fail():
    folder, looks = Folder(atomic=False), count(1)

    def walk(skip):
        if next(looks) % 4 == 0:
            raise ConnectionResetError
        return iter(folder.files.items())

    folder.walk = walk
    folder.put("a")
    assert World(FileArrival("sftp://host/in"), folder=folder).names(60) == [["a"]]
