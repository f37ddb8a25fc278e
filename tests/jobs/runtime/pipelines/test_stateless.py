import pytest

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.pipelines.queries import Query
from airflow_lakeflow_triggers.jobs.runtime.pipelines.stateless import STREAM_MARK, streams_in


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("SELECT k FROM STREAM s GROUP BY k", "GROUP BY"),
        ("SELECT DISTINCT * FROM STREAM(s)", "DISTINCT"),
        ("SELECT * FROM (SELECT try_sum(n) AS c FROM STREAM s) WHERE c > 0", "TRY_SUM"),
        ("WITH c AS (SELECT * FROM STREAM s) SELECT count(*) FROM c", "COUNT"),
        ("SELECT row_number() OVER (ORDER BY k) FROM STREAM read_files('/x')", "ROW_NUMBER"),
        ("SELECT * FROM cloud_files('/x', 'csv') LIMIT 5", "LIMIT"),
        ("SELECT * FROM STREAM s JOIN STREAM t USING (k)", "another stream"),
        ("SELECT * FROM t LEFT JOIN STREAM s USING (k)", "outer join"),
        ("SELECT * FROM t ANTI JOIN STREAM s USING (k)", "outer join"),
        ("SELECT * FROM STREAM s FULL JOIN t USING (k)", "outer join"),
        ("SELECT * FROM STREAM s UNION SELECT * FROM STREAM t", "UNION"),
        ("SELECT * FROM STREAM s UNION ALL SELECT * FROM t", "not streamed"),
        ("SELECT * FROM t WHERE k IN (SELECT k FROM STREAM s)", "subquery"),
        ("SELECT * FROM STREAM s WATERMARK ts DELAY OF INTERVAL 1 MINUTE", "WATERMARK"),
        ("SELECT * FROM STREAM s PIVOT (sum(n) FOR k IN (1))", "PIVOT|SUM"),
    ],
)
def test_sql_that_would_remember_a_stream_is_refused_by_name(sql, named):
    with pytest.raises(LakeflowError, match=f"({named}).* on a stream is not supported"):
        Query(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT watermark, stream, extract(DAY FROM stream) FROM STREAM s WHERE k IN (SELECT max(k) FROM t)",
        "WITH c AS (SELECT k, count(*) AS n FROM t GROUP BY k) SELECT * FROM STREAM s LEFT JOIN c USING (k)",
        "SELECT * FROM (SELECT DISTINCT k FROM t) AS d RIGHT JOIN STREAM(s) AS e ON d.k = e.k",
        "(SELECT * FROM STREAM s) UNION ALL (SELECT * FROM STREAM t LATERAL VIEW explode(xs) AS x)",
    ],
)
def test_sql_that_treats_each_row_by_itself_is_a_stream(sql):
    assert Query(sql).streaming


def test_only_the_names_of_sources_are_rewritten():
    sql = "WITH a AS (SELECT 'é FROM a' FROM a) SELECT a.b FROM a, `x y`.c z JOIN STREAM(d) ON b -- FROM e"
    assert Query(sql).rewrite(lambda read: f"<{'/'.join(read.name)}>") == (
        "WITH a AS (SELECT 'é FROM a' FROM <a> AS `a`) SELECT a.b FROM a, <x y/c> z JOIN  <d> AS `d` ON b -- FROM e"
    )


def test_dataframe_that_would_remember_a_stream_is_refused_by_name(lake):
    table = lake.spark.range(1)
    stream = table.alias(f"{STREAM_MARK}0")
    refused = {
        "groupBy": stream.groupBy("id").count(),
        "dropDuplicates": stream.distinct().select("id"),
        "withWatermark": stream.withWatermark("id", "1 hour"),
        "limit": stream.limit(1),
        "max": stream.selectExpr("max(id) + 1"),
        "another stream": stream.join(stream, "id"),
        "outer join": table.join(stream, "id", "left"),
        "not streamed": stream.union(table),
        "intersect": stream.intersect(stream),
    }
    for named, frame in refused.items():
        with pytest.raises(LakeflowError, match=f"{named}.* on a stream"):
            streams_in(frame)
    allowed = stream.join(table.distinct(), "id", "left_anti").filter("id > (SELECT max(1))").fillna(0)
    assert streams_in(allowed.unionByName(stream)) == {f"{STREAM_MARK}0"}
