import json
import shutil

import pytest

from airflow_lakeflow_triggers import FileArrival, TableUpdate
from airflow_lakeflow_triggers.sources.stores.local import LocalStore
from tests.support import append_rows, write
from tests.watching.world import World, watching


def test_file_left_for_many_polls_fires_once(tmp_path):
    world = watching(tmp_path)
    write(tmp_path / "a")
    assert world.names(100) == [["a"]]
    write(tmp_path / "b")
    assert world.names(100) == [["b"]]


def test_idle_watcher_asks_nothing_of_airflow_but_a_check_and_a_report_each_minute(tmp_path):
    world = watching(tmp_path)
    before = world.store.requests
    world.wait(200)
    assert world.store.requests - before <= 6


def test_restart_fires_only_what_is_new(tmp_path):
    world = watching(tmp_path)
    write(tmp_path / "a")
    world.wait()
    write(tmp_path / "b", age=86400)
    world.restart()
    assert world.names() == [["b"]]


def test_first_poll_fires_the_last_five_minutes_even_if_it_comes_hours_late(tmp_path):
    write(tmp_path / "old", age=400)
    write(tmp_path / "recent", age=200)
    world = World(FileArrival(tmp_path))
    world.seconds += 7200
    world.restart()
    assert world.names() == [["recent"]]


def test_missing_folder_is_waited_for(tmp_path):
    world = watching(tmp_path / "in")
    assert world.health["error"] is None
    write(tmp_path / "in" / "a", age=86400)
    assert world.names() == [["a"]]


def test_batch_dropped_by_a_pause_is_sent_again(tmp_path):
    world = watching(tmp_path)
    world.paused = True
    write(tmp_path / "a")
    assert world.wait(20) == []
    assert (world.health["held"], world.health["waiting_for"]) == (1, "the scheduler")
    world.paused = False
    assert world.names(60) == [["a"]]


@pytest.mark.parametrize("max_active_runs", [1, 16])
def test_quiet_period_restarts_with_each_change(tmp_path, max_active_runs):
    world = watching(tmp_path, max_active_runs, quiet_period=60)
    for name, pause in (("a", 30), ("b", 20), ("c", 60)):
        write(tmp_path / name)
        assert world.wait(pause) == []
    assert world.names(7) == [["a", "b", "c"]]


def test_cooldown_counts_from_the_end_of_the_run_and_survives_a_restart(tmp_path):
    world = watching(tmp_path, run_seconds=100, cooldown=120)
    write(tmp_path / "a")
    assert world.names() == [["a"]]
    write(tmp_path / "b")
    world.wait(150)
    assert world.health["waiting_for"] == "the cooldown"
    world.restart()
    assert world.names(100) == [["b"]]
    assert 220 <= world.started_at[1] - world.started_at[0] <= 226


def test_rest_of_a_backlog_follows_at_once_even_after_a_crash(tmp_path):
    world = watching(tmp_path, run_seconds=5, max_changes=2, min_count=5, quiet_period=20, cooldown=600)
    for name in "abcde":
        write(tmp_path / name)
    while not world.runs:
        world.wait(1)
    world.restart()
    world.wait(15)
    assert [len(run) for run in world.runs] == [2, 2, 1]


def test_one_run_per_file_keeps_to_the_free_slots(tmp_path):
    world = watching(tmp_path, max_active_runs=16, run_seconds=30, per_file=True)
    for number in range(2000):
        write(tmp_path / str(number))
    assert len(world.wait(20)) == 16
    world.run_seconds = 0
    world.wait(300)
    assert sorted(change["path"] for [change] in world.runs) == sorted(map(str, tmp_path.iterdir()))


def test_failing_polls_are_shown_change_nothing_and_heal(tmp_path):
    class Flaky(LocalStore):
        failures = 0

        def walk(self, skip):
            yield from list(super().walk(skip))[:1]
            if Flaky.failures:
                Flaky.failures -= 1
                raise OSError("cut off at https://user:hunter2@host/in?sig=hunter2")
            yield from list(super().walk(skip))[1:]

    spec = FileArrival(tmp_path, events=["created", "deleted"])
    for name in "abc":
        write(tmp_path / name, age=3600)
    world = World(spec, folder=Flaky(spec.url))
    world.wait()
    Flaky.failures = 3
    assert world.wait(20) == []
    assert world.health["error"] == f"{tmp_path}: OSError: cut off at https://***@host/in?***"
    write(tmp_path / "d")
    assert world.kinds(60) == [[("created", "d")]]
    assert world.health["error"] is None
    assert "cut off" in world.health["last_error"]


def test_changing_a_filter_or_a_timer_keeps_held_changes_and_refires_nothing(tmp_path):
    world = watching(tmp_path, pattern="*.csv")
    write(tmp_path / "fired.csv")
    write(tmp_path / "unwanted.txt")
    assert world.names() == [["fired.csv"]]
    world.restart(FileArrival(tmp_path, pattern="*.csv", quiet_period=3600))
    write(tmp_path / "held.csv")
    assert world.wait(100) == []
    world.restart(FileArrival(tmp_path))
    assert world.names() == [["held.csv"]]


def test_held_changes_to_one_file_become_their_net_effect(tmp_path):
    for name in ("edited", "replaced"):
        write(tmp_path / name, age=3600)
    world = watching(tmp_path, events=["created", "modified", "deleted"], quiet_period=60)
    for name in ("grown", "brief", "edited"):
        write(tmp_path / name)
    (tmp_path / "replaced").unlink()
    world.wait()
    write(tmp_path / "grown", "longer")
    write(tmp_path / "replaced")
    for name in ("brief", "edited"):
        (tmp_path / name).unlink()
    [run] = world.kinds(100)
    assert sorted(run) == [
        ("created", "grown"),
        ("created", "replaced"),
        ("deleted", "edited"),
        ("deleted", "replaced"),
    ]
    assert [change["size"] for change in world.runs[0] if change["path"].endswith("grown")] == [6]


def test_job_that_removes_its_input_sees_the_same_name_created_again(tmp_path):
    world = watching(tmp_path, events="created")
    for _ in range(2):
        write(tmp_path / "a")
        assert world.kinds() == [[("created", "a")]]
        write(tmp_path / "a", "overwritten")
        assert world.wait() == []
        (tmp_path / "a").unlink()
        assert world.wait() == []


def test_minimum_count_holds_files(tmp_path):
    world = watching(tmp_path, min_count=2)
    write(tmp_path / "a")
    assert world.wait(100) == []
    assert world.health["waiting_for"] == "1 more of 2 files"
    write(tmp_path / "b")
    assert world.names() == [["a", "b"]]


def test_change_seen_before_a_busy_dag_could_commit_the_baseline_survives_a_restart(tmp_path):
    write(tmp_path / "baseline", age=86400)
    world = World(FileArrival(tmp_path), run_seconds=600)
    world.started_at.append(0)
    world.wait()
    write(tmp_path / "moved in", age=86400)
    world.wait()
    world.restart()
    assert world.names(1000) == [["moved in"]]
    assert world.store.get("baseline") is None


def test_coalescing_takes_any_backlog_as_one_run(tmp_path):
    world = watching(tmp_path, coalesce=True, max_changes=2)
    for number in range(50):
        write(tmp_path / str(number), age=100 - number)
    assert world.names(100) == [["49"]]


@pytest.mark.parametrize(("condition", "runs"), [("ALL_UPDATED", ["aab"]), ("ANY_UPDATED", ["a", "a", "b"])])
def test_condition_on_two_tables(tmp_path, condition, runs):
    world = World(TableUpdate([tmp_path / "a", tmp_path / "b"], condition=condition))
    for name in "aab":
        append_rows(tmp_path / name)
        world.wait(70)
        world.restart()
    assert ["".join(change["table"][-1] for change in run) for run in world.runs] == runs


def test_compaction_behind_a_held_commit_does_not_lose_it(tmp_path):
    from deltalake import DeltaTable

    world = World(TableUpdate([tmp_path / "a", tmp_path / "b"]))
    append_rows(tmp_path / "a")
    append_rows(tmp_path / "a")
    DeltaTable(tmp_path / "a").optimize.compact()
    world.wait(200)
    world.restart()
    append_rows(tmp_path / "b")
    assert [[change["version"] for change in run] for run in world.wait()] == [[0, 1, 0]]


def test_one_broken_table_does_not_stop_another(tmp_path):
    write(tmp_path / "a/_delta_log/00000000000000000000.json", "not JSON")
    append_rows(tmp_path / "b")
    world = World(TableUpdate([tmp_path / "a", tmp_path / "b"], condition="ANY_UPDATED"))
    assert len(world.wait()) == 1
    assert "is not a Delta commit" in world.health["error"]


def test_coalescing_keeps_a_break_in_history_that_a_commit_follows(tmp_path):
    world = World(TableUpdate(tmp_path / "t", coalesce=True, quiet_period=60))
    append_rows(tmp_path / "t")
    world.wait(100)
    shutil.rmtree(tmp_path / "t")
    for _ in range(2):
        append_rows(tmp_path / "t", 1, 2)
        assert world.wait() == []
    [[change]] = world.wait(100)
    assert (change["operation"], change["version"], change["coalesced"]) == ("TABLE RECREATED", 1, 2)


def test_runs_changes_fit_max_characters(tmp_path):
    world = watching(tmp_path, max_characters=1000)
    for number in range(30):
        write(tmp_path / str(number))
    runs = world.wait(100)
    assert sum(map(len, runs)) == 30
    assert 700 < max(len(json.dumps(run)) for run in runs) <= 1000
