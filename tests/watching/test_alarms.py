"""Nothing fails silently."""

from concurrent.futures import Future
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
        ([7, 8, 53], ["01-01 06:00", "01-02 06:00"]),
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


def test_thursdays_late_file_does_not_count_for_friday():
    folder = Folder()
    folder.epoch = datetime(2027, 1, 7, tzinfo=UTC)
    weekdays = FileArrival(URL, expect=Cron("0 0 6 ? * MON-FRI"), poll_interval=1200)
    world = World(weekdays, folder=folder, epoch=folder.epoch)
    world.wait(7 * HOUR)
    folder.put("late", world.seconds)
    world.wait(24 * HOUR)
    assert len(world.alarms) == 2


def test_commits_to_only_one_of_two_tables_do_not_meet_an_expectation(tmp_path):
    world = World(TableUpdate([tmp_path / "a", tmp_path / "b"], expect=100))
    for _ in range(3):
        append_rows(tmp_path / "a")
        world.wait(50)
    assert len(world.alarms) == 1


@pytest.mark.parametrize(("atomic", "marker"), [(False, None), (True, "_SUCCESS")])
def test_data_that_came_while_nothing_watched_is_not_overdue(atomic, marker):
    folder = Folder(atomic=atomic)
    world = World(FileArrival(URL, expect="1 hour", marker=marker), folder=folder)
    world.wait()
    for name in filter(None, ("a", marker)):
        folder.put(name, HOUR / 2)
    world.seconds += HOUR
    world.restart()
    assert world.names(300) == [["a"]]
    assert world.alarms == []


def test_tables_that_fail_together_raise_one_alarm_and_a_later_failure_its_own(tmp_path):
    world = World(TableUpdate([tmp_path / name for name in "abcd"]))
    for name in "abc":
        write(tmp_path / name)
        world.wait(60)
    world.wait(20 * 60)
    (tmp_path / "a").unlink()
    world.restart()
    world.wait(20 * 60)
    assert len(world.alarms) == 1
    write(tmp_path / "d")
    world.wait(20 * 60)
    assert len(world.alarms) == 2


def test_watcher_that_fails_after_each_slow_look_raises_the_alarm(monkeypatch):
    monkeypatch.setattr("airflow_lakeflow_triggers.watching.tracker._PROMPT_SECONDS", 0)
    begun = []

    def launch_slowly(look):
        begun.append((Future(), look))
        return begun[-1][0]

    def wait(seconds):
        for _ in range(seconds // 10):
            world.wait(10)
            while begun:
                future, look = begun.pop()
                future.set_result(look())

    def count_runs():
        raise RuntimeError("no such DAG")

    folder = Folder()
    world = World(FileArrival(URL), folder=folder, launch=launch_slowly)
    wait(200)
    folder.put("a", 200)
    world.active_runs = count_runs
    world.restart()
    wait(20 * 60)
    [reason] = world.alarms
    assert "no such DAG" in reason


@pytest.mark.parametrize("before", [{"suffix": ".csv"}, {"expect": Cron("0 0 6 * * ?")}])
def test_edit_does_not_forget_that_the_days_data_has_come(before):
    folder = Folder()
    folder.epoch = datetime(2027, 1, 1, tzinfo=UTC)
    world = World(FileArrival(URL, poll_interval=1200, **before), folder=folder, epoch=folder.epoch)
    folder.put("a.csv", 1)
    world.wait(HOUR)
    world.restart(FileArrival(URL, poll_interval=1200, suffix=".csv", expect=Cron("0 0 6 * * ?")))
    world.wait(30 * HOUR)
    assert [reason.partition("due by 2027-")[2][:11] for reason in world.alarms] == ["01-02 06:00"]
