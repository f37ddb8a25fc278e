"""DESCRIBE HISTORY, through Airflow's real hook and Databricks' real connector, against a fake warehouse."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from airflow_lakeflow_triggers import SqlChange, Table, TableUpdate
from demo.sandbox import free_port
from tests.fakes.warehouse import warehouse_connection
from tests.watching.world import World

SPEC = TableUpdate(Table(name="a.b.t", sql_conn_id="sql"))


def commits(world, field="version"):
    return [change[field] for run in world.wait(61) for change in run]


def test_each_commit_fires_and_no_session_is_left_open(warehouse):
    world = World(SPEC)
    for version in range(3):
        warehouse.commit()
        assert commits(world) == [version]
    assert (world.health["error"], warehouse.sessions) == (None, set())


@pytest.mark.parametrize("max_changes", [1, 1000])
def test_commits_in_one_second_are_no_break(warehouse, max_changes):
    second = datetime.now(UTC).replace(microsecond=0)
    world = World(SPEC.model_copy(update={"max_changes": max_changes}))
    for count in (1, 1, 3, 1):
        for _ in range(count):
            warehouse.commit(at=second)
        assert commits(world, "operation") == ["WRITE"] * count
        world.restart()
    assert commits(world) == []


@pytest.mark.parametrize(
    ("operation", "fields", "fires"),
    [
        ("OPTIMIZE", {}, False),
        ("VACUUM END", {}, False),
        ("CREATE TABLE", {}, False),
        ("REPLACE COLUMNS", {}, False),
        ("UPDATE", {"numUpdatedRows": 0}, False),
        ("WRITE", {"numOutputRows": 0}, False),
        ("COPY INTO", {"numOutputRows": 0}, False),
        ("WRITE", {"numOutputRows": 0, "numRemovedFiles": 0, "mode": "Overwrite"}, False),
        ("WRITE", {"numOutputRows": 0, "mode": "Overwrite"}, True),
        ("CREATE OR REPLACE TABLE AS SELECT", {"numOutputRows": 0}, True),
        ("CREATE OR REPLACE TABLE", {}, True),
        ("COPY INTO", {"numOutputRows": 1}, True),
        ("DELETE", {"numDeletedRows": 2}, True),
        ("SOMETHING NEW", {}, True),
    ],
)
def test_only_what_may_have_changed_data_fires(warehouse, operation, fields, fires):
    warehouse.commit("CREATE OR REPLACE TABLE")
    warehouse.commit(operation, **fields)
    assert commits(World(SPEC)) == ([1] if fires else [])


def test_breaks_fire_once(warehouse):
    warehouse.commit()
    world = World(SPEC)
    world.wait(1)
    for _ in range(3):
        warehouse.commit()
    del warehouse.history[:-1]
    assert commits(world, "operation") + commits(world) == ["LOG CLEANED"]
    # With fewer commits, as many, more, and then as many but older, as when another table is renamed to it.
    for count, age in ((1, 0), (1, 0), (3, 0), (3, 3600)):
        warehouse.history.clear()
        for _ in range(count):
            warehouse.commit(at=datetime.now(UTC) - timedelta(seconds=age))
        assert commits(world, "operation") + commits(world) == ["TABLE RECREATED"]


def test_materialized_view_fires_for_each_refresh_after_the_first_look(warehouse):
    warehouse.refreshed_at = "2020-01-01T06:00:00Z"
    world = World(SPEC)
    assert commits(world) == []
    warehouse.refreshed_at = "2020-01-02T06:00:00Z"
    assert commits(world, "committed_at") == ["2020-01-02T06:00:00+00:00"]
    world.restart()
    assert (commits(world), world.health["error"]) == ([], None)


def test_watermark_on_a_warehouse_is_asked_for_once_a_minute_and_sees_a_late_row(warehouse):
    run = warehouse.database.execute
    run("CREATE TABLE t AS SELECT 1 AS id UNION SELECT 3")
    world = World(SqlChange("sql", table="t", column="id"))
    world.wait(119)
    assert len(warehouse.statements) == 2
    run("INSERT INTO t VALUES (2)")
    assert commits(world, "previous") == [1]


@pytest.mark.servers
def test_warehouse_that_is_starting_is_waited_for(warehouse):
    warehouse.commit()
    warehouse.starting_for = 3
    world = World(SPEC)
    assert [change["version"] for [change] in world.wait(1)] == [0]


def test_catalog_and_schema_in_the_extra_reach_the_session(warehouse, monkeypatch):
    connection = warehouse_connection(warehouse, http_path="/sql", catalog="main", schema="shop")
    monkeypatch.setenv("AIRFLOW_CONN_SQL", json.dumps(connection))
    World(SqlChange("sql", query="SELECT 1")).wait(1)
    assert [(each.catalogName, each.schemaName) for each in warehouse.namespaces] == [("main", "shop")]


@pytest.mark.parametrize(
    ("fields", "extra", "message"),
    [
        ({"password": "wrong-hunter2"}, {}, "cannot reach its database .*401 Unauthorized.*Check its host"),
        ({}, {"_connection_uri": "http://127.0.0.1:{closed}/sql"}, "cannot reach its database .*refused"),
        ({}, {"http_path": None}, "names no SQL warehouse"),
        ({"schema": "shop"}, {}, 'sets schema, .*Put "catalog" and "schema" in its extra'),
        ({}, {"proxies": {"https": "http://127.0.0.1:{closed}"}}, "sets proxies, .*HTTPS_PROXY"),
    ],
)
def test_wrong_connection_is_named_fires_nothing_and_heals(warehouse, monkeypatch, fields, extra, message):
    warehouse.commit()
    good = warehouse_connection(warehouse)
    bad = json.dumps({**good, **fields, "extra": good["extra"] | extra})
    monkeypatch.setenv("AIRFLOW_CONN_SQL", bad.replace("{closed}", str(free_port())))
    world = World(SPEC)
    assert world.wait(1) == []
    assert re.search(f'the connection "sql" {message}', world.health["error"])
    assert "hunter2" not in world.health["error"]
    monkeypatch.setenv("AIRFLOW_CONN_SQL", json.dumps(good))
    assert commits(world) == [0]


def test_table_that_cannot_be_read_gives_the_warehouses_reason(warehouse):
    world = World(TableUpdate(Table(name="a.b.other", sql_conn_id="sql")))
    world.wait(1)
    assert re.search('"sql" cannot run the query .*syntax error.*may read them', world.health["error"])
