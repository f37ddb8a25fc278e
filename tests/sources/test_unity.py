"""Unity Catalog and DESCRIBE HISTORY, against fakes. The catalog's replies are written by the vendor SDK's models."""

import json
import re
from datetime import UTC, datetime

import pytest
from databricks.sdk.service import catalog

from airflow_lakeflow_triggers import FileArrival, Table, TableUpdate
from airflow_lakeflow_triggers.hooks import connections
from airflow_lakeflow_triggers.sources import files, unity
from tests.fakes.http import serve
from tests.support import append_rows, write
from tests.watching.world import World


class Workspace:
    def __init__(self):
        self.objects, self.history = {}, []

    def __call__(self, method, path, fields):
        found = self.objects.get(path.rpartition("/")[2])
        return found.as_dict() if found else (404, {"error_code": "TABLE_DOES_NOT_EXIST"})

    def table(self, name, kind="MANAGED", folder=None, **fields):
        delta = {
            "data_source_format": catalog.DataSourceFormat.DELTA,
            "storage_location": folder and str(folder),
        }
        self.objects[name] = catalog.TableInfo(table_type=catalog.TableType(kind), **{**delta, **fields})

    def view(self, name, *tables):
        needs = [catalog.Dependency(table=catalog.TableDependency(each)) for each in tables]
        self.table(name, "VIEW", view_dependencies=catalog.DependencyList(needs))

    def commit(self, operation="WRITE", **metrics):
        version = self.history[-1]["version"] + 1 if self.history else 0
        row = {
            "timestamp": datetime.now(UTC),
            "operation": operation,
            "operationmetrics": list(metrics.items()),
        }
        self.history.append({"version": version, **row})

    def rows(self, query):
        limit = re.fullmatch(r"DESCRIBE HISTORY `a`.`b`.`t` LIMIT (\d+)", query)[1]
        return self.history[::-1][: int(limit)]


@pytest.fixture
def workspace(monkeypatch):
    fake = Workspace()
    monkeypatch.setattr(connections, "row_reader", lambda conn_id: fake.rows)
    monkeypatch.setattr(unity, "_LOOKUP_SECONDS", 0)
    with serve(fake) as port:
        connection = {
            "conn_type": "databricks",
            "host": "127.0.0.1",
            "port": port,
            "schema": "http",
            "password": "dummy",
        }
        monkeypatch.setenv("AIRFLOW_CONN_PLAIN", json.dumps(connection))
        monkeypatch.setenv(
            "AIRFLOW_CONN_WAREHOUSE", json.dumps({**connection, "extra": {"http_path": "/sql"}})
        )
        yield fake


def commits(world, *fields):
    return [
        [tuple(change[field] for field in fields or ["version"]) for change in run] for run in world.wait(61)
    ]


@pytest.mark.parametrize("kind", ["MANAGED", "EXTERNAL", "STREAMING_TABLE", "MATERIALIZED_VIEW"])
def test_table_is_followed_to_its_new_location_when_it_is_recreated(workspace, tmp_path, kind):
    world = World(TableUpdate("a.b.t", conn_id="plain", storage_conn_id="s", poll_interval=30))
    world.wait(1)
    assert "Unity Catalog has no table a.b.t" in world.health["error"]
    for folder, operation in (("old", "WRITE"), ("new", "TABLE RECREATED")):
        append_rows(tmp_path / folder)
        workspace.table("a.b.t", kind, tmp_path / folder)
        assert commits(world, "table", "operation") == [[("a.b.t", operation)]]


def test_view_fires_for_any_table_below_it(workspace, tmp_path):
    workspace.view("a.b.outer", "a.b.inner", "a.b.x")
    workspace.view("a.b.inner", "a.b.x", "a.b.y")
    for name in "xy":
        append_rows(tmp_path / name)
        workspace.table(f"a.b.{name}", folder=tmp_path / name)
    world = World(TableUpdate("a.b.outer", conn_id="plain", storage_conn_id="s", poll_interval=30))
    world.wait(1)
    append_rows(tmp_path / "y")
    assert commits(world, "table", "base_table", "version") == [[("a.b.outer", "a.b.y", 1)]]


def test_table_that_joins_a_view_brings_no_old_commits(workspace, tmp_path):
    for name in "xy":
        append_rows(tmp_path / name)
        workspace.table(f"a.b.{name}", folder=tmp_path / name)
    workspace.view("a.b.v", "a.b.x")
    world = World(TableUpdate("a.b.v", conn_id="plain", storage_conn_id="s", poll_interval=30))
    world.wait(1)
    workspace.view("a.b.v", "a.b.x", "a.b.y")
    workspace.objects["a.b.v"].updated_at = int(datetime.now(UTC).timestamp() * 1000)
    assert commits(world) == []
    append_rows(tmp_path / "y")
    assert commits(world, "base_table", "version") == [[("a.b.y", 1)]]


def test_backlog_of_a_view_that_was_altered_before_the_first_look_survives_a_restart(workspace, tmp_path):
    for name in "xy":
        append_rows(tmp_path / name)
        workspace.table(f"a.b.{name}", folder=tmp_path / name)
    workspace.view("a.b.v", "a.b.x", "a.b.y")
    workspace.objects["a.b.v"].updated_at = int(datetime.now(UTC).timestamp() * 1000)
    spec = TableUpdate("a.b.v", conn_id="plain", storage_conn_id="s", max_changes=1, poll_interval=30)
    world = World(spec, run_seconds=100)
    assert commits(world, "base_table") == [[("a.b.x",)]]
    world.restart()
    assert commits(world, "base_table") + commits(world, "base_table") == [[("a.b.y",)]]


def test_log_that_may_be_stale_is_never_watched(workspace, tmp_path):
    append_rows(tmp_path)
    workspace.table("a.b.t", folder=tmp_path, properties={"delta.feature.catalogManaged": "supported"})
    workspace.commit("FROM THE WAREHOUSE")
    assert commits(World(TableUpdate("a.b.t", conn_id="warehouse", storage_conn_id="s")), "operation") == [
        [("FROM THE WAREHOUSE",)]
    ]
    write(tmp_path / "_delta_log" / "_staged_commits" / "1.json")
    for spec in (TableUpdate("a.b.t", conn_id="plain", storage_conn_id="s"), TableUpdate(tmp_path)):
        world = World(spec)
        assert world.wait(1) == []
        assert re.search("not the authority|may lack the newest", world.health["error"])


def test_warehouse_takes_over_from_a_log_out_of_reach_and_refires_nothing(workspace, tmp_path):
    append_rows(tmp_path)
    workspace.commit()
    workspace.table("a.b.t", folder=tmp_path)
    world = World(TableUpdate("a.b.t", conn_id="warehouse", storage_conn_id="s", poll_interval=30))
    assert commits(world) == [[(0,)]]
    workspace.table("a.b.t", folder=tmp_path / "out of reach")
    workspace.commit()
    assert commits(world) == [[(1,)]]


def test_history_fires_only_what_changes_data_and_reports_breaks(workspace):
    workspace.commit()
    world = World(TableUpdate(Table(name="a.b.t", sql_conn_id="sql")))
    assert commits(world) == [[(0,)]]
    for operation, metrics in [
        ("OPTIMIZE", {}),
        ("UPDATE", {"numUpdatedRows": "0"}),
        ("DELETE", {"numDeletedRows": "2"}),
        ("VACUUM END", {}),
    ]:
        workspace.commit(operation, **metrics)
    assert commits(world) + commits(world) == [[(3,)]]
    for _ in range(3):
        workspace.commit()
    del workspace.history[:-1]
    assert commits(world, "operation") + commits(world) == [[("LOG CLEANED",)]]
    workspace.history.clear()
    workspace.commit()
    assert commits(world, "operation") + commits(world) == [[("TABLE RECREATED",)]]


def test_volume_is_looked_up_and_its_files_keep_their_volume_path(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "SETTLE_SECONDS", 0)
    workspace.objects["a.b.v"] = catalog.VolumeInfo(storage_location=str(tmp_path))
    write(tmp_path / "in" / "a.csv")
    spec = FileArrival("/Volumes/a/b/v/in", conn_id="plain", storage_conn_id="s")
    assert commits(World(spec), "path") == [[("/Volumes/a/b/v/in/a.csv",)]]
