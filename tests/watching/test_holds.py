"""A watcher's report names what it holds, says why and until when, and stays small."""

import json
from datetime import datetime

import pytest

from airflow_lakeflow_triggers import FileArrival
from tests.watching.world import Folder, World


def world_with(names, run_seconds=0, **options):
    folder = Folder()
    world = World(FileArrival("/in", **options), run_seconds=run_seconds, folder=folder)
    world.wait()
    for name in names:
        folder.put(name, 10)
    return world, folder


def seconds_until(world, hold):
    return (datetime.fromisoformat(hold["until"]) - world.now()).total_seconds()


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"marker": "_SUCCESS"}, "the marker _SUCCESS"), ({"min_count": 5}, "3 more of 5 files")],
)
def test_files_that_wait_for_other_files_are_named_and_have_no_time(options, reason):
    world, _ = world_with(["b.csv", "a.csv"], **options)
    world.wait(40)
    assert world.health["holds"] == [
        {"waiting_for": reason, "count": 2, "names": ["a.csv", "b.csv"], "until": None, "in_ledger": False}
    ]


def test_quiet_period_ends_when_the_report_says():
    world, _ = world_with(["a.csv"], quiet_period=600)
    world.wait(40)
    [hold] = world.health["holds"]
    assert world.names(seconds_until(world, hold) - 1) == []
    assert world.names(3) == [["a.csv"]]
    assert world.health["holds"] == []


def test_cooldown_has_a_time_once_the_run_before_has_ended():
    world, folder = world_with(["a.csv"], run_seconds=100, cooldown=600)
    world.wait()
    folder.put("b.csv", 20)
    world.wait(40)
    assert [(each["waiting_for"], each["until"]) for each in world.health["holds"]] == [
        ("the cooldown", None)
    ]
    world.wait(200)
    assert world.names(seconds_until(world, world.health["holds"][0]) - 1) == []
    assert world.names(3) == [["b.csv"]]


def test_unmatched_arrivals_are_named_newest_first_across_a_restart():
    world, folder = world_with(["a.CSV"], pattern="*.csv")
    world.wait(100)
    world.restart()
    folder.put("b.txt", 100)
    world.wait(40)
    assert (world.health["unmatched"], world.health["unmatched_names"]) == (2, ["b.txt", "a.CSV"])


def test_report_stays_small_and_valid_whatever_the_names():
    names = [f"{'x' * 900}\udcff{number}.{kind}" for number in range(1000) for kind in ("csv", "txt")]
    world, _ = world_with(names, pattern="*.csv", quiet_period=600)
    world.wait(40)
    assert (world.health["holds"][0]["count"], world.health["unmatched"]) == (1000, 1000)
    assert len(json.dumps(world.health)) < 30_000
