"""A source that hangs, or has too much, costs the others nothing."""

import threading
from datetime import timedelta

import pytest

from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.sources import files
from airflow_lakeflow_triggers.triggers.threads import launch
from airflow_lakeflow_triggers.watching import follower, tracker
from tests.watching.world import Folder, World


class Hanging(Folder):
    def __init__(self):
        super().__init__()
        self.answers, self.looks = threading.Event(), 0

    def walk(self, skip):
        self.looks += 1
        self.answers.wait(60)
        return super().walk(skip)


def test_hung_look_shows_within_a_minute_gathers_no_threads_and_holds_up_no_other_place(monkeypatch):
    monkeypatch.setattr(tracker, "_PROMPT_SECONDS", 1)
    hanging, healthy = Hanging(), Folder()
    specs = [FileArrival("sftp:///in", conn_id=name) for name in ("hanging", "healthy")]
    world = World(specs, launch=launch, time_limit=timedelta(seconds=100))
    world.connections.store = lambda url, conn_id: hanging if conn_id == "hanging" else healthy
    healthy.put("a")
    assert world.names(59) == [["a"]]
    assert "no answer for over 40 s" in world.health["error"]
    world.wait(1000)
    assert (hanging.looks, len(world.alarms)) == (2, 1)
    hanging.put("b")
    hanging.answers.set()
    followers = next(iter(world.watchers.values()))._running[0].tracker.followers
    for future in followers[specs[0].places[0]]._stuck._calls:
        future.result(30)
    assert world.names(100) == [["b"]]
    assert world.health["error"] is None


@pytest.fixture
def little_room(monkeypatch):
    monkeypatch.setattr(files, "MOST_HELD", 20)
    monkeypatch.setattr(follower, "_READ_AHEAD", 10)


@pytest.mark.parametrize("options", [{}, {"quiet_period": 30, "cooldown": 600}, {"marker": "_SUCCESS"}])
def test_large_backlog_is_held_a_piece_at_a_time_and_given_whole(little_room, options):
    folder = Folder()
    for number in range(300):
        folder.put(f"{number:03}.csv", -1)
    folder.put("_SUCCESS")
    world = World(FileArrival("s3://lake/in", suffix=".csv", max_changes=5, **options), 1, 1, folder)
    most = 0
    while len(world.runs) < 60 and world.seconds < 500:
        world.wait(1)
        most = max(most, next(iter(world.watchers.values()))._running[0].tracker.held)
        if len(world.runs) == 30:
            world.restart()
    assert [change["path"][-7:-4] for run in world.runs for change in run] == [f"{n:03}" for n in range(300)]
    assert most <= 20


def test_files_beyond_those_held_still_restart_the_quiet_period(little_room):
    folder = Folder()
    world = World(FileArrival("s3://lake/in", quiet_period=30, max_changes=10), folder=folder)
    for number in range(100):
        folder.put(str(number), world.seconds)
        assert world.wait(2) == []
    assert sum(map(len, world.wait(100))) == 100
