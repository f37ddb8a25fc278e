from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from airflow_lakeflow_triggers import SqlChange
from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
from airflow_lakeflow_triggers.hooks.sql import SqlDatabase
from airflow_lakeflow_triggers.sources import tally
from airflow_lakeflow_triggers.sources.base import BEGINNING
from airflow_lakeflow_triggers.sources.opening import Opening
from airflow_lakeflow_triggers.sources.values import is_same
from tests.watching.world import World


def test_watermark_fires_for_new_rows_and_reloads_and_not_for_deletions(sql):
    world = World(SqlChange("db", table="t", column="id"))
    world.wait()
    for statement, fired in [
        ("INSERT INTO t VALUES (5, 'a')", [(None, 5)]),
        ("INSERT INTO t VALUES (5, 'b')", [(5, 5)]),
        ("DELETE FROM t WHERE at = 'b'", []),
        ("UPDATE t SET id = 2", [(5, 2)]),
        ("DELETE FROM t", []),
        ("INSERT INTO t VALUES (1, 'c')", [(None, 1)]),
    ]:
        sql(statement)
        assert [(each["previous"], each["value"]) for [each] in world.wait()] == fired, statement


def ranges(world, seconds=10):
    return [(change["previous"], change["value"]) for run in world.wait(seconds) for change in run]


def insert(sql, *ids):
    sql(f"INSERT INTO t (id) VALUES {', '.join(f'({each})' for each in ids)}")


def watching(sql, *ids, **options):
    insert(sql, *ids)
    world = World(SqlChange("db", table="t", column="id", **options))
    assert world.wait() == []
    return world


@pytest.fixture
def few(monkeypatch):
    monkeypatch.setattr(tally, "NEWEST_ROWS", 5)


def test_late_row_fires_once_with_a_range_that_begins_just_below_it(sql):
    world = watching(sql, 1, 2, 5)
    insert(sql, 3)
    world.restart()
    assert ranges(world) + ranges(world) == [(2, 5)]


def test_late_row_is_not_hidden_by_another_that_is_updated_or_deleted(sql):
    world = watching(sql, 1, 2, 4, 5)
    sql("UPDATE t SET id = 6 WHERE id = 2")
    assert ranges(world) == [(5, 6)]
    sql("DELETE FROM t WHERE id = 4")
    insert(sql, 3)
    assert ranges(world) == [(1, 6)]


@pytest.mark.parametrize(
    ("statements", "joined"),
    [
        (["INSERT INTO t (id) VALUES (6)", "INSERT INTO t (id) VALUES (3)"], (1, 6)),
        (["INSERT INTO t (id) VALUES (5)", "INSERT INTO t (id) VALUES (6)"], (1, 6)),
        (["INSERT INTO t (id) VALUES (5)", "INSERT INTO t (id) VALUES (5)"], (5, 5)),
        (["UPDATE t SET id = 2", "INSERT INTO t (id) VALUES (9)"], (None, 9)),
    ],
)
def test_held_changes_join_into_a_range_that_covers_them_all(sql, statements, joined):
    world = watching(sql, 1, 5, quiet_period=30)
    for statement in statements:
        sql(statement)
        assert ranges(world) == []
    assert ranges(world, 60) == [joined]


@pytest.mark.parametrize(("late_by", "fired"), [(3000, [(None, 40)]), (4000, [])])
def test_row_far_below_the_newest_fires_within_the_look_back(sql, few, late_by, fired):
    world = watching(sql, 9, 10, poll_interval=500)
    insert(sql, *range(12, 41))
    assert ranges(world, 500) == [(10, 40)]
    world.wait(late_by)
    insert(sql, 11)
    assert ranges(world, 500) == fired


def test_tie_shows_when_more_rows_share_the_watermark_than_are_read(sql, few):
    world = watching(sql, *[7] * 9)
    insert(sql, 7)
    assert ranges(world) == [(7, 7)]
    insert(sql, 7, *[8] * 9)
    assert ranges(world) == [(None, 8)]


@pytest.mark.parametrize("seed", range(8))
def test_every_row_is_in_a_range_whatever_the_order_of_commits(sql, few, seed):
    random, world = Random(seed), watching(sql, 0)
    open_ids, next_id = [], 1
    for _ in range(25):
        count = random.choice([0, 1, 2, 12])
        open_ids += range(next_id, next_id := next_id + count)
        committed = [each for each in open_ids if random.random() < 0.7]
        open_ids = [each for each in open_ids if each not in committed]
        if committed:
            insert(sql, *committed)
        if random.random() < 0.3:
            world.restart()
        fired = ranges(world, 6)
        assert len(fired) == bool(committed)
        assert all((fired[0][0] or 0) < each <= fired[0][1] for each in committed)


def test_what_is_stored_does_not_grow_with_the_traffic(sql, few):
    source, cursor, sizes = open_watermark(clock := [datetime(2027, 1, 1, tzinfo=UTC)]), {}, []
    for start in range(0, 2000, 10):
        insert(sql, *range(start, start + 10))
        clock[0] += timedelta(minutes=1)
        cursor = {"value": source.poll(cursor, BEGINNING).changes[0].position}
        sizes.append(len(cursor["value"]["spans"]))
    assert max(sizes) <= 21


def open_watermark(clock):
    spec = SqlChange("db", table="t", column="id")
    return Opening(spec.places[0], [spec], AirflowConnections(), clock=lambda: clock[0]).open()


def test_cursor_of_the_first_release_fires_nothing_again_and_then_sees_late_rows(sql):
    insert(sql, 1, 2, 5, 5)
    source = open_watermark([datetime.now(UTC)])
    found = source.poll({"value": {"value": 5, "ties": 2}}, BEGINNING)
    assert not found.changes
    insert(sql, 3)
    assert [each.details["previous"] for each in source.poll(found.passed, BEGINNING).changes] == [2]


@pytest.mark.parametrize("stored", ["2027-01-04T11:00:00+01:00", "1799056800.0"])
def test_time_that_the_first_release_spelt_another_way_is_the_same_time(stored):
    assert is_same(stored, datetime(2027, 1, 4, 10, tzinfo=UTC))


def test_column_that_is_given_another_type_is_a_reload_and_one_of_two_types_is_refused(sql):
    world = watching(sql, 1)
    sql("UPDATE t SET id = 'a'")
    assert ranges(world) == [(None, "a")]
    insert(sql, 2)
    assert ranges(world) == []
    assert "both text and numbers" in world.health["error"]


def test_databases_without_limit_get_standard_sql(sql, few):
    insert(sql, *range(9))
    with SqlDatabase("db").session() as rows:
        assert sorted(tally.Column(rows, "oracle", "t", "id").newest()) == [4, 5, 6, 7, 8]
