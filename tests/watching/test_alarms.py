"""Nothing fails silently."""

from datetime import UTC, datetime

import pytest

from airflow_lakeflow_triggers import Cron, FileArrival, TableUpdate
from tests.support import append_rows, write
from tests.watching.world import Folder, World

HOUR, URL = 3600, "s3://lake/in"


def test_watcher_that_keeps_failing_raises_one_alarm_until_it_has_recovered(tmp_path):
    broken = write(tmp_path / "in")
    world = World(FileArrival(broken))
    world.wait(10 * 60)
    world.restart()
    world.wait(4 * 60)
    assert world.alarms == []
    world.wait(3 * 60)
    world.restart()
    world.wait(HOUR)
    [reason] = world.alarms
    assert "Watch the folder that holds the file" in reason
    broken.unlink()
    world.wait(100)
    write(broken)
    world.wait(20 * 60)
    assert (len(world.alarms), world.runs) == (2, [])


def test_damaged_state_raises_the_alarm_too(tmp_path):
    world = World(FileArrival(tmp_path))
    world.wait()
    world.store.set("receipt", {"version": 99})
    world.wait(20 * 60)
    [reason] = world.alarms
    assert "newer release" in reason


def test_data_that_stops_coming_raises_one_alarm_until_some_comes():
    folder = Folder()
    world = World(FileArrival(URL, expect="1 hour", poll_interval=600), folder=folder)
    for name in "ab":
        world.wait(HOUR / 2)
        folder.put(name, world.seconds)
    world.wait(HOUR)
    assert world.alarms == []
    world.restart()
    world.wait(HOUR)
    assert "has not come" in world.health["overdue"]
    world.restart()
    world.wait(5 * HOUR)
    assert len(world.alarms) == 1
    folder.put("c", world.seconds)
    world.wait(HOUR / 2)
    assert world.health["overdue"] is None
    world.wait(HOUR)
    assert len(world.alarms) == 2


@pytest.mark.parametrize(
    ("arrivals", "missed"),
    [
        ([5, 29, 53], []),
        ([5, 53], ["01-02 06:00"]),
        ([7, 53], ["01-01 06:00", "01-02 06:00"]),
        ([7, 29, 53], ["01-01 06:00"]),
        ([], ["01-01 06:00"]),
    ],
)
def test_daily_file_is_due_by_the_clock(arrivals, missed):
    folder = Folder()
    folder.epoch = datetime(2027, 1, 1, tzinfo=UTC)
    world = World(
        FileArrival(URL, expect=Cron("0 0 6 * * ?"), poll_interval=1200), folder=folder, epoch=folder.epoch
    )
    for hour in arrivals:
        world.wait(hour * HOUR - world.seconds)
        folder.put(str(hour), world.seconds)
    world.wait(55 * HOUR - world.seconds)
    assert [reason.partition("due by 2027-")[2][:11] for reason in world.alarms] == missed


def test_commits_to_only_one_of_two_tables_do_not_meet_an_expectation(tmp_path):
    world = World(TableUpdate([tmp_path / "a", tmp_path / "b"], expect=100))
    for _ in range(3):
        append_rows(tmp_path / "a")
        world.wait(50)
    assert len(world.alarms) == 1
