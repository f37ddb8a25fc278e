import json
import re
from contextlib import closing
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from airflow_lakeflow_triggers import ModelUpdate, SqlChange, SqlCondition, Table, TableUpdate
from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
from airflow_lakeflow_triggers.hooks.sql import SqlDatabase
from airflow_lakeflow_triggers.sources import models, tally
from airflow_lakeflow_triggers.sources.opening import BOUND, Opening
from airflow_lakeflow_triggers.watching.sensing import Sensing
from tests import servers
from tests.contract import places
from tests.fakes.http import serve
from tests.fakes.relay import Relay
from tests.watching.world import World

pytestmark = pytest.mark.servers


def seen(world, *fields):
    return [tuple(change.get(field) for field in fields) for run in world.wait(61) for change in run]


def started(spec):
    world = World(spec.model_copy(update={"poll_interval": timedelta(seconds=30)}))
    world.wait(1)
    return world


def test_iceberg_rollback_expiry_and_recreation_each_fire_once(request):
    place = places.Iceberg(request)
    first, _ = place.change(), place.change()
    world = started(place.spec())
    place.table.manage_snapshots().rollback_to_snapshot(first).commit()
    assert seen(world, "operation", "version") == [("ROLLED BACK", first)]
    known = place.change()
    assert seen(world, "version") == [(known,)]
    second = place.change()
    place.table.maintenance.expire_snapshots().by_id(known).commit()
    assert seen(world, "operation", "version") == [("APPEND", second)]
    unseen, _ = place.change(), place.change()
    place.table.maintenance.expire_snapshots().by_ids([second, unseen]).commit()
    assert seen(world, "operation") == [("LOG CLEANED",)]
    place.catalog.drop_table(f"{place.name}.t")
    assert seen(world) == []
    assert "has no table" in world.health["error"]
    place.catalog.create_table(f"{place.name}.t", place.rows.schema)
    assert seen(world, "operation") == [("TABLE RECREATED",)]


def test_watermark_gives_one_range_sees_ties_and_reports_a_missing_column(request):
    place = places.Sql(request)
    world = started(SqlChange("it", table=place.name, column="other", quiet_period=40))
    for value in (1, 2):
        place.run(f"INSERT INTO {place.name} (other) VALUES ({value})")
        world.wait(30)
    assert seen(world, "previous", "value") == [(None, 2)]
    place.run(f"INSERT INTO {place.name} (other) VALUES (2)")
    assert seen(world, "previous", "value") + seen(world, "previous", "value") == [(2, 2)]
    place.run(f"ALTER TABLE {place.name} DROP COLUMN other")
    assert seen(world) == []
    assert 'column "other" does not exist' in world.health["error"]


@pytest.mark.parametrize("extra", [{}, {"cursor": "dictcursor"}])
def test_query_fires_when_its_one_value_changes(request, monkeypatch, extra):
    place = places.Sql(request)
    monkeypatch.setenv("AIRFLOW_CONN_IT", json.dumps({**place.good, "extra": extra}))
    world = started(SqlChange("it", query=f"SELECT count(*) FROM {place.name} WHERE 'a%' LIKE 'a%'"))
    place.change()
    assert seen(world, "previous", "value") == [(0, 1)]
    assert "must return one value" in started(SqlChange("it", query="SELECT 1 AS a, 2 AS b")).health["error"]


def test_models_created_in_a_schema_across_pages_and_aliases_set(request, monkeypatch):
    monkeypatch.setattr(models, "_PAGE", 2)
    place = places.Model(request)
    created = started(ModelUpdate("main.shop", "MODEL_CREATED", conn_id="it"))
    names = [f"main.shop.m{number}" for number in range(5)]
    for name in (*names, "main.shopping.m"):
        place.post("registered-models/create", name=name)
    assert seen(created, "full_name") == [(name,) for name in names]

    aliased = started(ModelUpdate(place.name, "MODEL_ALIAS_SET", aliases="champion", conn_id="it"))
    for _ in range(2):
        version = place.change()
        for alias in ("champion", "challenger"):
            place.post("registered-models/alias", alias=alias, version=str(version))
        assert seen(aliased, "alias_name", "version") == [("champion", version)]


def test_alias_fires_again_for_a_model_that_is_made_anew(request):
    place = places.Model(request)
    world = started(ModelUpdate(place.name, "MODEL_ALIAS_SET", conn_id="it"))
    for _ in range(2):
        place.post("registered-models/alias", alias="champion", version=str(place.change()))
        assert seen(world, "version") == [(1,)]
        url = f"{place.server}/api/2.0/mlflow/registered-models/delete"
        httpx.request("DELETE", url, json={"name": place.name}).raise_for_status()
        place.post("registered-models/create")


def test_schema_may_be_written_in_any_case_and_then_fires_nothing_old_after_an_upgrade(request):
    place = places.Model(request)
    place.post("registered-models/create", name="main.sales.old")
    spec = ModelUpdate("Main.Sales", "MODEL_CREATED", conn_id="it", since=datetime.now(UTC))
    world = started(spec)
    place.post("registered-models/create", name="main.sales.new")
    assert seen(world, "full_name") == [("main.sales.new",)]
    upgraded = Opening(spec.places[0], [spec], AirflowConnections()).open().poll({"": 1}, spec.since)
    assert [change.key for change in upgraded.changes] == ["main.sales.new"]


def test_registry_that_refuses_the_token_names_the_connection(connect):
    with serve(lambda *_: (401, {})) as port:
        connect({"conn_type": "http", "host": f"http://127.0.0.1:{port}", "password": "hunter2"})
        error = started(ModelUpdate("m", conn_id="it")).health["error"]
    assert re.search('connection "it" cannot read its model registry .*401.*Check its', error)


@pytest.mark.parametrize("kind", [places.Sql, places.MySql])
@pytest.mark.parametrize(
    ("sql_type", "values"),
    [
        ("int", [1, 2, 3, 4, 5, 6]),
        ("decimal(9, 2)", ["1.10", "1.20", "1.30", "1.40", "1.50", "1.60"]),
        ("date", [f"2027-01-0{day}" for day in range(1, 7)]),
        ("timestamp(6)", [f"2027-01-01T00:00:00.00000{tick}" for tick in range(1, 7)]),
    ],
)
@pytest.mark.parametrize("newest_rows", [1000, 2])
def test_transaction_that_commits_late_is_covered(request, monkeypatch, kind, sql_type, values, newest_rows):
    monkeypatch.setattr(tally, "NEWEST_ROWS", newest_rows)
    place = kind(request)
    place.run(f"ALTER TABLE {place.name} ADD mark {sql_type}")
    insert = f"INSERT INTO {place.name} (mark) VALUES ('{{}}')"
    for value in values[:2]:
        place.run(insert.format(value))
    world = started(SqlChange("it", table=place.name, column="mark"))
    with closing(SqlDatabase("it").connect()) as slow:
        slow.cursor().execute(insert.format(values[2]))
        for value in values[3:]:
            place.run(insert.format(value))
        assert seen(world, "previous", "value") == [(values[1], values[5])]
        slow.commit()
    [(previous, value)] = seen(world, "previous", "value") + seen(world)
    assert (previous in (None, *values[:2]), value) == (True, values[5])


@pytest.mark.parametrize("kind", [places.Sql, places.MySql])
def test_condition_reads_every_column_and_may_leave_rows_unread(request, kind):
    place = kind(request)
    place.change()
    place.change()
    assert Sensing(SqlCondition("it", f"SELECT * FROM {place.name}"), AirflowConnections()).look_fully()
    world = started(SqlCondition("it", f"SELECT max(at), max(other) FROM {place.name}"))
    place.change()
    assert len(world.wait(61)) == 1


def test_user_without_the_right_to_read_is_told_so(request, connect):
    place = places.Sql(request)
    place.run(f"CREATE ROLE {place.name} LOGIN")
    connect({**place.good, "login": place.name, "schema": "postgres"})
    world = started(SqlChange("it", query=f"SELECT count(*) FROM {place.name}"))
    assert re.search('"it" cannot run the query .*permission denied.*may read them', world.health["error"])
    place.run(f"GRANT SELECT ON {place.name} TO {place.name}")
    assert (seen(world), world.health["error"]) == ([], None)


def test_bigquery_gets_standard_sql_bound_values_and_the_connections_limits(connect, monkeypatch):
    requests, times = [], [1799056800_000000]

    def fake_bigquery(method, path, fields):
        requests.append(fields)
        rows = [{"f": [{"v": str(each)}]} for each in times]
        schema = {"fields": [{"name": "mark", "type": "TIMESTAMP"}]}
        return {"jobComplete": True, "schema": schema, "rows": rows, "totalRows": len(rows)}

    limits = {"labels": {"team": "a"}, "api_resource_configs": {"query": {"maximumBytesBilled": "5"}}}
    connect({"conn_type": "gcpbigquery", "extra": {"is_anonymous": True, "project": "p", **limits}})
    with serve(fake_bigquery) as port:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        world = World(SqlChange("it", table="shop.orders", column="at", since="2030-01-01"))
        world.wait(50)
        assert len(requests) == 1, world.health
        times.append(times[0] + 1)
        assert seen(world, "previous", "value") == [
            ("2027-01-04T10:00:00+00:00", "2027-01-04T10:00:00.000001+00:00")
        ]
        with SqlDatabase("it").session() as rows:
            rows(f"SELECT '5%', {BOUND}", ["';--"])
    sent = requests[-1]
    assert (sent["useLegacySql"], sent["labels"], sent["maximumBytesBilled"]) == (False, {"team": "a"}, "5")
    assert (sent["query"], sent["queryParameters"][0]["parameterValue"]) == (
        "SELECT '5%', ?",
        {"value": "';--"},
    )


def test_glue_catalog_is_reached_at_the_connections_endpoint_with_its_keys(moto, connect):
    sent = []
    with Relay(moto, alter=lambda data: sent.append(data) or data) as relay:
        connect(servers.aws_connection(relay.url))
        world = started(TableUpdate(Table(name="a.t", catalog="glue"), conn_id="it"))
    assert "has no table a.t" in world.health["error"]
    assert f"Credential={servers.KEY}/".encode() in b"".join(sent)


def test_rest_catalog_is_reached_at_the_connections_scheme_and_port(connect):
    def fake_catalog(method, path, fields):
        if path == "/v1/config":
            return {"defaults": {}, "overrides": {}}
        return 404, {"error": {"message": "", "type": "NoSuchTableException", "code": 404}}

    with serve(fake_catalog) as port:
        connect({"conn_type": "generic", "host": "127.0.0.1", "schema": "http", "port": port})
        world = started(TableUpdate(Table(name="a.t", catalog="lake"), conn_id="it"))
    assert "has no table a.t" in world.health["error"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        (
            {"conn_type": "generic", "host": "http://127.0.0.1:{port}", "login": "client"},
            "a login, but no password",
        ),
        (
            {"conn_type": "generic", "password": "hunter2", "extra": {"uri": "sqlite://"}},
            "a login or a password",
        ),
        (
            {
                **servers.aws_connection(""),
                "extra": {"endpoint_url": "http://127.0.0.1:{port}", "verify": "/ca"},
            },
            "verify",
        ),
    ],
)
def test_field_that_the_catalog_would_drop_is_refused_by_name(connect, fields, named):
    with serve(lambda *_: (403, {})) as port:
        connect(json.loads(json.dumps(fields).replace("{port}", str(port))))
        world = started(TableUpdate(Table(name="a.t", catalog="lake"), conn_id="it"))
    assert f'the connection "it" sets {named}' in world.health["error"]
