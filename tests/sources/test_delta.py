import json
import os
import shutil
from threading import Barrier

import pytest
from deltalake import DeltaTable

from airflow_lakeflow_triggers import TableUpdate
from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
from airflow_lakeflow_triggers.sources import delta
from airflow_lakeflow_triggers.sources.base import BEGINNING
from airflow_lakeflow_triggers.watching.sensing import Sensing
from tests.support import append_rows, write
from tests.watching.world import Folder, World


def commits(world, seconds=10):
    return [[(change["version"], change["operation"]) for change in run] for run in world.wait(seconds)]


def commit_file(table, version):
    return table / "_delta_log" / f"{version:020}.json"


def test_public_logs_give_the_expected_commits(corpus):
    expected = json.loads((corpus / "delta-logs" / "expected.json").read_text())
    for name, facts in expected.items():
        spec = TableUpdate(corpus / "delta-logs" / name)
        sensing = Sensing(spec, AirflowConnections(), purpose="probe")
        sensing.look_fully()
        assert [change["version"] for change in sensing.take()] == facts["change_data"], name


def test_compaction_vacuum_and_properties_do_not_fire(tmp_path):
    append_rows(tmp_path)
    world = World(TableUpdate(tmp_path))
    world.wait()
    append_rows(tmp_path)
    table = DeltaTable(tmp_path)
    table.optimize.compact()
    table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
    table.alter.set_table_properties({"delta.appendOnly": "false"})
    assert commits(world, 100) == [[(1, "WRITE")]]


def test_first_poll_goes_by_the_commits_own_times(tmp_path):
    for version in range(9):
        lines = [{"commitInfo": {"timestamp": 86_400_000 * version}}, {"add": {"dataChange": True}}]
        write(commit_file(tmp_path, version), "\n".join(map(json.dumps, lines)))
    assert commits(World(TableUpdate(tmp_path, since="1970-01-07"))) == [[(7, None), (8, None)]]


def test_recreated_table_fires_once_whatever_its_version(tmp_path):
    table = tmp_path / "t"
    world = World(TableUpdate(table))
    append_rows(table)
    append_rows(table)
    world.wait()
    for versions in (2, 1, 3):
        shutil.rmtree(table)
        assert world.wait() == []
        assert "log has vanished" in world.health["error"]
        for _ in range(versions):
            append_rows(table)
        assert commits(world, 100) == [[(versions - 1, "TABLE RECREATED")]]
    assert "Read it whole" in world.runs[-1][0]["note"]


def test_log_cleaned_past_the_cursor_fires_once_and_cleaned_up_to_it_is_nothing_special(tmp_path):
    append_rows(tmp_path)
    world = World(TableUpdate(tmp_path))
    world.wait()
    for _ in range(3):
        append_rows(tmp_path)
    DeltaTable(tmp_path).create_checkpoint()
    for version in range(3):
        commit_file(tmp_path, version).unlink()
    assert commits(world, 100) == [[(3, "LOG CLEANED")]]
    append_rows(tmp_path)
    commit_file(tmp_path, 3).unlink()
    assert commits(world, 100) == [[(4, "WRITE")]]


def test_log_that_no_longer_reaches_back_to_since_is_a_break(tmp_path):
    for _ in range(3):
        append_rows(tmp_path)
    commit_file(tmp_path, 0).unlink()
    assert commits(World(TableUpdate(tmp_path, since="2020-01-01"))) == [[(2, "LOG CLEANED")]]


def test_copy_of_the_same_table_is_not_a_change(tmp_path):
    append_rows(tmp_path)
    world = World(TableUpdate(tmp_path))
    world.wait()
    os.utime(commit_file(tmp_path, 0), (1, 1))
    assert world.wait(100) == []


def test_long_history_is_read_in_pieces_and_fires_together(tmp_path, monkeypatch):
    monkeypatch.setattr(delta, "COMMITS_PER_POLL", 2)
    for _ in range(7):
        append_rows(tmp_path)
    assert commits(World(TableUpdate(tmp_path))) == [[(version, "WRITE") for version in range(7)]]


@pytest.mark.parametrize("per_second", [10**3, 10**6, 10**9])
def test_commit_timed_in_a_finer_unit_fires_with_its_true_time(tmp_path, per_second):
    lines = [{"commitInfo": {"timestamp": 1_799_056_800 * per_second}}, {"add": {"dataChange": True}}]
    write(commit_file(tmp_path, 0), "\n".join(map(json.dumps, lines)))
    [[change]] = World(TableUpdate(tmp_path, since="2027-01-01")).wait()
    assert change["committed_at"] == "2027-01-04T10:00:00+00:00"


def test_backlog_in_an_object_store_is_read_side_by_side_and_fires_in_order():
    together = Barrier(4, timeout=60)

    class Bucket(Folder):
        reads_in_parallel = True

        def read(self, path):
            together.wait()
            return b'{"add": {"dataChange": true}}'

    log = Bucket()
    for version in range(8):
        log.put(f"{version:020}.json")
    changes = delta.DeltaSource("t", log).poll({"t": {"version": -1}}, BEGINNING).changes
    assert [change.details["version"] for change in changes] == list(range(8))
