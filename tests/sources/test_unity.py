"""Unity Catalog, against a fake whose replies are written by the vendor SDK's models."""

import json
import re
from datetime import UTC, datetime

import pytest
from databricks.sdk.service import catalog, sql

from airflow_lakeflow_triggers import FileArrival, TableUpdate
from airflow_lakeflow_triggers.sources import unity
from tests.fakes.http import serve
from tests.fakes.warehouse import warehouse_connection
from tests.support import append_rows, write
from tests.watching.world import World


class Workspace:
    def __init__(self):
        self.objects = {}

    def __call__(self, method, path, fields):
        if path == "/api/2.0/sql/warehouses":
            small = sql.EndpointInfo(name="small", odbc_params=sql.OdbcParams(path="/sql"))
            return sql.ListWarehousesResponse(warehouses=[small]).as_dict()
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


@pytest.fixture
def workspace(monkeypatch, warehouse):
    fake = Workspace()
    monkeypatch.setattr(unity, "_LOOKUP_SECONDS", 0)
    with serve(fake) as port:
        connection = warehouse_connection(warehouse, port)
        named = warehouse_connection(warehouse, port, sql_endpoint_name="small")
        monkeypatch.setenv("AIRFLOW_CONN_PLAIN", json.dumps({**connection, "extra": {}}))
        monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", json.dumps(connection))
        monkeypatch.setenv("AIRFLOW_CONN_NAMED", json.dumps(named))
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


def test_log_that_may_be_stale_is_never_watched(workspace, warehouse, tmp_path):
    append_rows(tmp_path)
    workspace.table("a.b.t", folder=tmp_path, properties={"delta.feature.catalogManaged": "supported"})
    warehouse.commit("FROM THE WAREHOUSE")
    assert commits(World(TableUpdate("a.b.t", conn_id="warehouse", storage_conn_id="s")), "operation") == [
        [("FROM THE WAREHOUSE",)]
    ]
    write(tmp_path / "_delta_log" / "_staged_commits" / "1.json")
    for spec in (TableUpdate("a.b.t", conn_id="plain", storage_conn_id="s"), TableUpdate(tmp_path)):
        world = World(spec)
        assert world.wait(1) == []
        assert re.search("not the authority|may lack the newest", world.health["error"])


def test_warehouse_takes_over_from_a_log_out_of_reach_and_refires_nothing(workspace, warehouse, tmp_path):
    append_rows(tmp_path)
    warehouse.commit()
    workspace.table("a.b.t", folder=tmp_path)
    world = World(TableUpdate("a.b.t", conn_id="warehouse", storage_conn_id="s", poll_interval=30))
    assert commits(world) == [[(0,)]]
    workspace.table("a.b.t", folder=tmp_path / "out of reach")
    warehouse.commit()
    assert commits(world) == [[(1,)]]


def test_warehouse_may_be_named_in_the_extra(workspace, warehouse):
    workspace.table("a.b.t")
    warehouse.commit()
    assert commits(World(TableUpdate("a.b.t", conn_id="named"))) == [[(0,)]]


@pytest.mark.parametrize("kind", ["DELTA_UNIFORM_ICEBERG", "DELTA_UNIFORM_HUDI"])
def test_uniform_table_is_read_from_its_delta_log(workspace, tmp_path, kind):
    append_rows(tmp_path)
    workspace.table("a.b.t", folder=tmp_path, data_source_format=catalog.DataSourceFormat(kind))
    assert commits(World(TableUpdate("a.b.t", conn_id="plain", storage_conn_id="s"))) == [[(0,)]]


def test_materialized_view_that_has_been_watched_by_its_refreshes_never_replays_its_log(
    workspace, warehouse, tmp_path
):
    workspace.table("a.b.t", "MATERIALIZED_VIEW", tmp_path)
    warehouse.refreshed_at = datetime.now(UTC).isoformat()
    world = World(TableUpdate("a.b.t", conn_id="warehouse", storage_conn_id="s"))
    assert commits(world, "operation") == [[("REFRESH",)]]
    append_rows(tmp_path)
    append_rows(tmp_path)
    assert commits(world) == []


def test_workspace_that_refuses_the_token_names_the_connection(monkeypatch):
    with serve(lambda *_: (403, {"message": "Invalid access token: hunter2-hunter2"})) as port:
        fields = {"host": "127.0.0.1", "port": port, "schema": "http", "password": "hunter2-hunter2"}
        monkeypatch.setenv("AIRFLOW_CONN_IT", json.dumps({"conn_type": "databricks", **fields}))
        world = World(TableUpdate("a.b.t", conn_id="it"))
        assert world.wait(1) == []
    assert re.search(r'connection "it" cannot read .*Invalid access token.*Check its', world.health["error"])
    assert "hunter2" not in world.health["error"]


def test_volume_is_looked_up_and_its_files_keep_their_volume_path(workspace, tmp_path, monkeypatch):
    workspace.objects["a.b.v"] = catalog.VolumeInfo(storage_location=str(tmp_path))
    write(tmp_path / "in" / "a.csv")
    spec = FileArrival("/Volumes/a/b/v/in", conn_id="plain", storage_conn_id="s")
    assert commits(World(spec), "path") == [[("/Volumes/a/b/v/in/a.csv",)]]
