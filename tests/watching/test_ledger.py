"""Conditions with & and |."""

from datetime import UTC, datetime

import pytest
from airflow.sdk import Asset

from airflow_lakeflow_triggers import Cron, FileArrival, TableUpdate
from airflow_lakeflow_triggers.watching.ledger import Summary
from tests.support import append_rows, write
from tests.watching.world import Folder, World

URL, HOUR = "s3://lake/in", 3600


def named(*names, **options):
    return [FileArrival(URL, pattern=f"{name}*", **options) for name in names]


def awaited(world):
    summary = Summary.read(world.ledger)
    return summary.condition.awaited(summary.pending)


def arrive(world, folder, *names):
    for name in names:
        folder.put(name, world.seconds)
        world.wait()


@pytest.fixture
def folder():
    return Folder()


def test_run_starts_once_three_different_files_have_come_and_gets_them_all(folder):
    a, b, c = named(*"abc")
    world = World(a & b & c, folder=folder)
    arrive(world, folder, "a1", "c1", "a2")
    assert (world.runs, awaited(world)) == ([], [b.describe()])
    world.restart()
    folder.put("b1", world.seconds)
    assert world.names() == [["a1", "a2", "b1", "c1"]]
    arrive(world, folder, "b2")
    assert (len(world.runs), awaited(world)) == (1, [a.describe(), c.describe()])


def test_one_file_can_satisfy_two_parts_and_is_given_once(folder):
    world = World(FileArrival(URL, prefix="a") & FileArrival(URL, suffix=".csv"), folder=folder)
    folder.put("a.csv")
    assert world.names() == [["a.csv"]]


def test_alternative_that_holds_leaves_what_waits_for_another(folder):
    a, b, c = named(*"abc")
    world = World((a & b) | c, folder=folder)
    arrive(world, folder, "a", "c", "b")
    assert [[change["path"][-1] for change in run] for run in world.runs] == [["c"], ["a", "b"]]


def test_file_and_table(tmp_path):
    world = World(FileArrival(tmp_path / "in") & TableUpdate(tmp_path / "t"))
    append_rows(tmp_path / "t")
    assert world.wait(100) == []
    write(tmp_path / "in" / "a")
    assert [len(run) for run in world.wait()] == [2]


def test_file_and_asset(folder):
    world = World(Asset("rates") & FileArrival(URL), folder=folder)
    for _ in range(2):
        world.deliver([], ["asset name rates"])
    folder.put("a")
    assert world.names() == [["a"]]
    folder.put("b")
    assert (world.wait(100), awaited(world)) == ([], ["When the asset rates is updated"])


def test_run_is_at_six_or_as_soon_after_as_the_data_has_come(folder):
    folder.epoch = datetime(2027, 1, 1, tzinfo=UTC)
    world = World(
        Cron("0 0 6 * * ?") & FileArrival(URL, poll_interval=600), folder=folder, epoch=folder.epoch
    )
    for hour in (2, 3, 32):
        world.wait(hour * HOUR - world.seconds - 1)
        folder.put(str(hour), world.seconds)
    world.wait(HOUR)
    assert [
        (round(at / HOUR, 2), len(run)) for at, run in zip(world.started_at, world.runs, strict=True)
    ] == [(6, 2), (32, 1)]


def test_what_has_gathered_is_shared_out_within_each_triggers_limit(folder):
    [a], [b] = named("a", max_changes=2), named("b")
    world = World(a & b, folder=folder)
    arrive(world, folder, "a1", "a2", "a3")
    folder.put("b")
    assert world.names() == [["a1", "a2", "b"], ["a3"]]


@pytest.mark.parametrize("kept", ["a", "b"])
def test_change_that_waits_is_not_lost_when_the_condition_loses_a_part(folder, kept):
    parts = dict(zip("ab", named(*"ab"), strict=True))
    world = World(parts["a"] & parts["b"], folder=folder)
    arrive(world, folder, "a")
    world.restart(parts[kept])
    assert world.names() == [["a"]]


def test_change_that_waits_still_counts_when_its_filter_is_edited(folder):
    a, b = named(*"ab")
    world = World(a & b, folder=folder)
    arrive(world, folder, "a")
    world.restart(b & FileArrival(URL, prefix="a"))
    folder.put("b")
    assert world.names() == [["a", "b"]]


def test_batch_is_cut_where_the_database_limits_what_a_task_can_return(folder):
    for number in range(1000):
        folder.put(f"{number:0162}")
    world = World(FileArrival(URL), folder=folder, most_characters=150_000)
    sizes = [len(run) for run in world.wait()]
    assert (len(sizes), sum(sizes)) == (2, 1000)


def test_batch_too_large_for_one_run_goes_whole_when_it_is_the_last_part_to_come():
    folder = Folder()
    orders = FileArrival("s3://lake/in", prefix="orders", marker="_SUCCESS", max_changes=2)
    world = World(orders & FileArrival("s3://lake/in", prefix="prices"), run_seconds=100, folder=folder)
    folder.put("prices")
    world.wait()
    for name in ("orders-1", "orders-2", "orders-3", "orders-4", "orders-5", "_SUCCESS"):
        folder.put(name, 10)
    assert world.names(1000) == [["orders-1", "orders-2", "prices"], ["orders-3", "orders-4"], ["orders-5"]]


def test_run_starts_when_the_rest_of_a_large_batch_turns_out_to_have_gone():
    folder = Folder()
    orders = FileArrival("s3://lake/in", prefix="orders", max_changes=2)
    world = World(orders & FileArrival("s3://lake/in", prefix="prices"), folder=folder)
    folder.put("prices")
    world.wait()
    for number in range(3):
        folder.put(f"orders-{number}", 10)
    while not any(key.startswith("batch/") for key in world.store.values):
        world.seconds += 1
        [(asset, watcher)] = world.watchers.items()
        messages = watcher.step().messages
    world.deliver([(asset, message) for message in messages])
    del folder.files["orders-2"]
    world.restart()
    world.wait(200)
    assert [len(run) for run in world.runs] == [3]
