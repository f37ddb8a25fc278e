import pytest
from deltalake import DeltaTable

from airflow_lakeflow_triggers.errors import LakeflowError

STREAM = "dlt.table(lambda: spark.readStream.options(**{}).table('main.raw.events'), name='t')"


@pytest.fixture
def events(lake):
    """Append to a partitioned table that is not the pipeline's."""

    def append(values):
        rows = lake.spark.sql(f"SELECT * FROM VALUES {values} AS t(place, id)")
        rows.write.mode("append").partitionBy("place").saveAsTable("main.raw.events")

    append("('a', 1), (NULL, 0)")
    return append


def taken(lake):
    return sorted((row.id, row.place) for row in lake.spark.table("t").collect())


def test_appended_rows_are_taken_once_and_compaction_repeats_none(lake, events):
    lake.update(python=STREAM.format({}))
    events("('a', 2), ('b/c %', 3), (NULL, 4)")
    DeltaTable(lake.warehouse / "main/raw/events").optimize.compact()
    lake.update(python=STREAM.format({}))
    assert taken(lake) == [(0, None), (1, "a"), (2, "a"), (3, "b/c %"), (4, None)]


def test_timestamps_are_read_in_the_sessions_zone_at_first_and_later(lake):
    sql = "CREATE STREAMING TABLE t AS SELECT hour(at) AS hour FROM STREAM main.raw.times"
    for _ in range(2):
        noon = lake.spark.sql("SELECT TIMESTAMP '2027-01-05 12:00:00Z' AS at")
        noon.write.mode("append").saveAsTable("main.raw.times")
        lake.update(sql, configuration={"spark.sql.session.timeZone": "Asia/Tokyo"})
    assert lake.rows("t") == [(21,), (21,)]


def test_changed_rows_stop_a_stream_unless_it_skips_such_commits(lake, events):
    lake.update(python=STREAM.format({}))
    lake.spark.sql("UPDATE main.raw.events SET id = 9 WHERE id = 1")
    events("('a', 2)")
    with pytest.raises(LakeflowError, match="events changed or deleted rows"):
        lake.update(python=STREAM.format({}))
    lake.update(python=STREAM.format({"skipChangeCommits": True}))
    assert taken(lake) == [(0, None), (1, "a"), (2, "a")]


def test_table_that_was_dropped_and_made_again_is_noticed(lake, events):
    lake.update(python=STREAM.format({}))
    lake.spark.sql("DROP TABLE main.raw.events")
    events("('a', 2)")
    with pytest.raises(LakeflowError, match="has been replaced"):
        lake.update(python=STREAM.format({}))
