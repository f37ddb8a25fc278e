import json
from base64 import b64encode

import pytest
from databricks.sdk.service import sql as queries
from databricks.sdk.service import workspace

from airflow_lakeflow_triggers import Cron, FileArrival, LakeflowDag, SqlCondition
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
from airflow_lakeflow_triggers.sources import sql_condition
from airflow_lakeflow_triggers.watching.sensing import Sensing
from tests.fakes.http import serve
from tests.fakes.warehouse import warehouse_connection
from tests.support import write
from tests.watching.world import MemoryStore, World

READY = "SELECT id FROM t WHERE at = 'ready';\n"
COUNT = SqlCondition("db", "SELECT count(*) FROM t", trigger_mode="RESULT_VALUE_CHANGES")


def test_fires_when_rows_come_and_when_they_are_others_and_not_while_they_stay(sql):
    world = World(SqlCondition("db", READY))
    for statement, runs in [
        ("INSERT INTO t VALUES (1, 'new')", []),
        ("UPDATE t SET at = 'ready'", [[{"first_row": {"id": 1}}]]),
        ("INSERT INTO t VALUES (2, 'new')", []),
        ("UPDATE t SET at = iif(id = 2, 'ready', 'done')", [[{"first_row": {"id": 2}}]]),
        ("UPDATE t SET at = 'done'", []),
        ("UPDATE t SET at = 'ready' WHERE id = 2", [[{"first_row": {"id": 2}}]]),
    ]:
        sql(statement)
        assert world.wait(70) == runs, statement
        world.restart()


def test_rows_that_go_before_a_run_is_free_start_none(sql):
    sql("INSERT INTO t VALUES (1, 'ready')")
    world = World(SqlCondition("db", READY), run_seconds=100)
    assert len(world.wait()) == 1
    sql("INSERT INTO t VALUES (2, 'ready')")
    world.wait()
    sql("DELETE FROM t")
    assert world.wait(200) == []


def test_first_value_is_only_a_baseline_even_for_a_sensor(sql):
    world = World(COUNT)
    assert world.wait() == []
    assert not Sensing(COUNT, AirflowConnections(), MemoryStore()).look_fully()
    sql("INSERT INTO t VALUES (1, 'a')")
    assert world.wait() == [[{"previous": 0, "value": 1}]]


def test_sensor_passes_in_every_run_for_which_there_are_rows(sql):
    sql("INSERT INTO t VALUES (1, 'ready')")
    store = MemoryStore()
    for run in "ab":
        sensing = Sensing(SqlCondition("db", READY), AirflowConnections(), store)
        assert sensing.look_fully()
        assert sensing.take(run) == [{"first_row": {"id": 1}}]


def test_joined_condition_holds_changes_until_it_is_true_and_is_asked_again_for_each_run(sql, tmp_path):
    sql("INSERT INTO t VALUES (1, 'ready')")
    world = World(FileArrival(tmp_path / "in") & SqlCondition("db", READY))
    assert world.wait(70) == []
    sql("UPDATE t SET at = 'new'")
    write(tmp_path / "in" / "a")
    assert world.names(70) == []
    sql("UPDATE t SET at = 'ready'")
    assert world.names(70) == [["a"]]
    for name in "bc":
        world.restart()
        write(tmp_path / "in" / name)
        assert world.names(70) == [[name]]
    sql("DELETE FROM t")
    write(tmp_path / "in" / "d")
    assert world.names(70) == []


def test_joined_value_must_differ_from_the_one_of_the_last_run(sql, tmp_path):
    world = World(FileArrival(tmp_path / "in") & COUNT)
    world.wait()
    sql("INSERT INTO t VALUES (1, 'a')")
    assert world.wait(70) == []
    world.restart()
    write(tmp_path / "in" / "a")
    assert world.names(70) == [["a"]]
    write(tmp_path / "in" / "b")
    assert world.names(70) == []
    sql("INSERT INTO t VALUES (2, 'a')")
    assert world.names(70) == [["b"]]


def test_joined_query_that_is_wrong_shows_before_it_is_needed(sql):
    world = World(SqlCondition("db", "SELECT * FROM gone") & Cron("0 0 0 1 1 ? 2099"))
    world.wait(70)
    assert "no such table" in world.health["error"]


def test_two_joined_conditions_are_refused():
    with pytest.raises(DefinitionError, match="Write them as one query"):
        LakeflowDag("a", COUNT & SqlCondition("db", READY))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (COUNT.model_copy(update={"query": READY}), "must return one value"),
        (COUNT.model_copy(update={"query": "SELECT 1, 2"}), "must return one value"),
        (SqlCondition("db", "DELETE FROM t"), "not a query"),
        (SqlCondition("db", "SELECT 1 UNION SELECT 2 UNION SELECT 3"), "more than 2 rows"),
        (SqlCondition("db", query_id="abc"), "not of type databricks"),
    ],
)
def test_query_that_cannot_be_judged_is_explained_and_changes_nothing(sql, monkeypatch, spec, message):
    monkeypatch.setattr(sql_condition, "MOST_ROWS", 2)
    sql("INSERT INTO t VALUES (1, 'a')")
    world = World(spec)
    assert world.wait(1) == []
    assert message in world.health["error"]
    assert sql("SELECT count(*) FROM t").fetchone() == (1,)


@pytest.mark.parametrize(
    ("where", "statements"),
    [
        ({"query_id": "abc"}, ["USE CATALOG `main`", "SELECT 1 AS n"]),
        ({"workspace_file": "/Workspace/ready.sql"}, ["SELECT 1 AS n"]),
    ],
)
def test_query_may_be_kept_in_the_workspace(warehouse, monkeypatch, where, statements):
    saved = {
        "/api/2.0/sql/queries/abc": queries.Query(query_text="SELECT 1 AS n", catalog="main"),
        "/api/2.0/workspace/export": workspace.ExportResponse(
            b64encode(b"\xef\xbb\xbfSELECT 1 AS n;\r\n").decode()
        ),
    }
    with serve(lambda method, path, fields: saved[path].as_dict()) as port:
        monkeypatch.setenv(
            "AIRFLOW_CONN_SQL", json.dumps(warehouse_connection(warehouse, port, catalog=None))
        )
        assert World(SqlCondition("sql", warehouse_id="w1", **where)).wait() == [[{"first_row": {"n": 1}}]]
    assert warehouse.statements == statements
