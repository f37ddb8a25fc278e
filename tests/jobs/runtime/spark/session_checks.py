"""Run by test_warehouse_session.py. It prints the name of each check that passes."""

import sys
import traceback
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest
from deltalake import DeltaTable

from airflow_lakeflow_triggers.jobs.runtime.runtime import Runtime
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError
from airflow_lakeflow_triggers.jobs.runtime.warehouse import INITIAL_CATALOG

ROOT = Path(sys.argv[1])


def rows(frame):
    return sorted(map(tuple, (spark.sql(frame) if isinstance(frame, str) else frame).collect()), key=str)


def script(text):
    for statement in text.split(";"):
        spark.sql(statement)


def pair():
    return spark.sql("SELECT 1 i, 'a' p UNION ALL SELECT 2, 'b'")


def check_names_do_not_mind_letter_case():
    script(
        "CREATE CATALOG `My-Cat`; USE CATALOG `my-cat`; CREATE SCHEMA Shop; USE shop; CREATE TABLE T AS SELECT 1 x"
    )
    assert rows("SELECT shop.t.x, T.x y, current_catalog(), current_schema() FROM `MY-CAT`.SHOP.t") == [
        (1, 1, "my-cat", "shop")
    ]
    assert rows("WITH T AS (SELECT x + 1 x FROM t) SELECT t.x FROM t") == [(2,)]
    assert DeltaTable(ROOT / "w/my-cat/shop/t").version() == 0
    assert rows("SHOW TABLES")[-1] == ("shop", "t", False)
    assert [each.name for each in spark.catalog.listTables("shop") if not each.isTemporary] == ["t"]


def check_views_follow_their_tables():
    script(
        "CREATE TABLE t AS SELECT 1 x; CREATE VIEW v (y) AS SELECT x FROM t -- note\n; CREATE TEMP VIEW Brief AS SELECT * FROM t"
    )
    spark.sql("SELECT * FROM brief").createOrReplaceTempView("brief")
    frame = spark.table("t")
    script("INSERT INTO t VALUES (2), (NULL); USE elsewhere")
    expected = [(1,), (2,), (None,)]
    assert (
        rows("SELECT v.y FROM views_follow_their_tables.v")
        == rows("SELECT * FROM BRIEF")
        == rows(frame)
        == expected
    )
    with pytest.raises(Exception, match="TABLE_OR_VIEW_NOT_FOUND"):
        spark.sql("CREATE VIEW w AS SELECT * FROM brief")


def check_dropped_table_stays_dropped():
    script("CREATE TABLE t AS SELECT 1 x; DROP TABLE t; DROP TABLE IF EXISTS t")
    assert not spark.catalog.tableExists("t")
    script("CREATE TABLE t (y STRING); CREATE TABLE IF NOT EXISTS t (z INT)")
    assert (spark.table("t").columns, rows("SELECT * FROM t")) == (["y"], [])
    with pytest.raises(Exception, match="NOT_EMPTY"):
        spark.sql("DROP SCHEMA dropped_table_stays_dropped")


def check_rows_are_changed_by_name():
    script("""CREATE TABLE t (i INT NOT NULL PRIMARY KEY, p STRING DEFAULT 'q', at TIMESTAMP) CLUSTER BY (i) COMMENT 'c';
        INSERT INTO t (i, at) VALUES (1, NULL), (2, NULL); UPDATE t SET p = 'u' WHERE t.i = 2; DELETE FROM t WHERE i = 1;
        MERGE INTO t USING (SELECT 3 i, 'm' p, NULL at) s ON t.i = s.i WHEN NOT MATCHED THEN INSERT *; OPTIMIZE t""")
    spark.sql("SELECT 4 i").write.mode("append").saveAsTable("t")
    assert rows("SELECT i, p FROM t") == [(2, "u"), (3, "m"), (4, "q")]
    assert dict(spark.table("t").dtypes)["at"] == "timestamp"
    assert rows("SELECT i FROM t VERSION AS OF 1") == [(1,), (2,)]
    spark.sql("TRUNCATE TABLE t")
    assert rows("SELECT * FROM t") == []
    spark.sql("CREATE OR REPLACE TABLE t AS SELECT 'new' n")
    assert rows("SELECT * FROM t") == [("new",)]


def check_parameters_stay_values():
    text = "it's \\' \\n \n ; -- ${x} :t \"é"
    spark.sql("CREATE TABLE IDENTIFIER(:t || '_1') AS SELECT :v v, ':v' w", {"t": "t", "v": text})
    assert rows("SELECT * FROM t_1") == [(text, ":v")]
    assert rows(spark.sql("SELECT 1-?, ?, ?", [-1, date(2027, 1, 2), 0.5])) == [(2, date(2027, 1, 2), 0.5)]
    with pytest.raises(Exception, match="cannot be a name"):
        spark.sql("DROP TABLE IDENTIFIER(:t)", {"t": "`../x`"})


def check_schema_is_enforced_and_added_columns_are_null():
    pair().write.saveAsTable("t")
    wider = pair().filter("i = 1").selectExpr("P", "7 z")
    with pytest.raises(Exception, match="has no z"):
        wider.write.mode("append").saveAsTable("t")
    with pytest.raises(Exception, match="FAILED_TO_MERGE"):
        spark.sql("SELECT 1.5 i").write.mode("append").saveAsTable("t")
    wider.writeTo("t").option("mergeSchema", True).append()
    spark.sql("SELECT 5, 'e', 6").write.insertInto("t")
    assert rows("SELECT * FROM t") == [(1, "a", None), (2, "b", None), (5, "e", 6), (None, "a", 7)]


def check_replace_where_keeps_the_other_rows():
    pair().write.partitionBy("p").saveAsTable("t")
    with pytest.raises(Exception, match="REPLACE_WHERE_MISMATCH"):
        pair().write.saveAsTable("t", mode="overwrite", replaceWhere="p = 'a'")
    spark.sql("SELECT 9 i, 'a' p").write.saveAsTable("t", mode="overwrite", replaceWhere="p = 'a'")
    assert rows("SELECT * FROM t") == [(2, "b"), (9, "a")]
    spark.table("t").filter("i = 2").write.mode("overwrite").saveAsTable("t")
    assert rows("SELECT * FROM t") == [(2, "b")]


def check_what_the_engine_would_ignore_is_refused():
    pair().write.saveAsTable("t")
    for attempt in (
        lambda: pair().write.saveAsTable("t", mode="append", txnAppId="a", txnVersion=1),
        lambda: pair().write.saveAsTable("t", mode="overwrite", partitionOverwriteMode="dynamic"),
        lambda: pair().write.saveAsTable("u", path="/Volumes/c/s/v/u"),
        lambda: spark.read.option("readChangeFeed", True).table("t"),
        lambda: spark.read.csv("/Volumes/c/s/v", dateFormat="dd/MM/yyyy"),
        lambda: spark.sql("SET spark.sql.sources.partitionOverwriteMode = dynamic"),
        lambda: spark.sql("CREATE TABLE u (a VARCHAR(2))"),
        lambda: spark.sql("CREATE TABLE u (a INT) TBLPROPERTIES (delta.enableChangeDataFeed = true)"),
        lambda: spark.sql("-- why\nCOPY INTO t FROM '/x'"),
        lambda: spark.readStream,
    ):
        with pytest.raises(Exception, match="not supported in the warehouse"):
            attempt()
    assert rows("SELECT * FROM t") == [(1, "a"), (2, "b")]


def check_paths_follow_locations_and_files_get_sparks_types():
    spark.sql("CREATE VOLUME IF NOT EXISTS c.s.v")
    (ROOT / "v/a.csv").write_bytes("\ufeffn,big\r\n1,3000000000\r\n".encode())
    (ROOT / "v/a.json").write_text('{"b": 1, "a": 2}')
    frame = spark.read.csv("dbfs:/Volumes/c/s/v/a.csv", header=True, inferSchema=True)
    assert frame.dtypes == [("n", "int"), ("big", "bigint")]
    (ROOT / "v/b.csv").write_text('"p\\"q"')
    with pytest.raises(Exception, match="Double such quotes"):
        spark.read.csv("/Volumes/c/s/v/b.csv")
    assert spark.read.json("/Volumes/c/s/v/a.json").columns == ["a", "b"]
    frame.write.save("/Volumes/c/s/v/d")
    assert rows("SELECT n FROM delta.`/Volumes/c/s/v/d`") == [(1,)]
    with pytest.raises(Exception, match='because of the " "'):
        frame.write.save("/Volumes/c/s/v/my table")
    with pytest.raises(Exception, match="Where /Volumes/c/s/other is stored is not known"):
        spark.read.parquet("/Volumes/c/s/other/x")


def check_stored_and_made_timestamps_follow_the_sessions_zone():
    from pyspark.sql import functions

    script("CREATE TABLE t AS SELECT timestamp_seconds(72000) at; SET TIME ZONE 'Asia/Tokyo'")
    try:
        local = [(5, date(1970, 1, 2))]
        assert rows("SELECT hour(t.at), to_date(at) FROM t") == local
        assert rows(spark.table("t").selectExpr("hour(at)", "to_date(timestamp_seconds(72000))")) == local
        assert rows(spark.range(1).select(functions.hour(functions.timestamp_seconds("id")))) == [(9,)]
        spark.table("t").write.mode("append").saveAsTable("t")
        assert rows("SELECT unix_seconds(at) FROM t") == [(72000,)] * 2
        with pytest.raises(Exception, match="in the time zone Asia/Tokyo"):
            spark.sql("DELETE FROM t WHERE hour(at) = 5")
    finally:
        spark.sql("SET TIME ZONE 'UTC'")


def check_table_that_the_settings_place_is_found_by_name():
    spark.sql("CREATE TABLE far.away.t LOCATION '/Volumes/c/s/v/t' AS SELECT 1 x")
    assert rows(spark.table("far.away.t")) == rows(spark.read.load(str(ROOT / "v/t"))) == [(1,)]


def check_glob_must_match_a_file_or_a_folder():
    (ROOT / "v/globs/empty").mkdir(parents=True)
    (ROOT / "v/globs/day=1").mkdir()
    (ROOT / "v/globs/day=1/a.csv").write_text("1\n")

    def read(*globs):
        return rows(spark.read.schema("n int").csv([f"/Volumes/c/s/v/globs/{each}" for each in globs]))

    for glob in ("*/*.csv", "day=1/?.csv", "day=1/{a,b}.csv", "day=1/[a-c].csv", "day=1/[!b].csv"):
        assert [row[0] for row in read(glob)] == [1], glob
    (ROOT / "v/globs/day=2").mkdir()
    (ROOT / "v/globs/day=2/b [1].txt").write_text("2\n")
    (ROOT / "v/globs/day=2/_SUCCESS").write_text("3\n")
    assert read("day=*") == read("*") == read("day=*/*") == [(1,), (2,)]
    assert read("emp*") == read("day=2/_*") == []
    for globs in (["*.csv"], ["*/*.json"], ["empty/*"], ["{x,y}/*"], ["day=1/*.csv", "day=2/*.csv"]):
        with pytest.raises(Exception, match="PATH_NOT_FOUND"):
            read(*globs)


def check_quote_is_written_to_csv_only_where_spark_doubles_it():
    folder = ROOT / "v/quotes"
    frame = spark.createDataFrame([(1, None, 'a"b')], "n int, blank string, said string")
    for write in (frame.write, frame.write.option("escape", "\\"), pair().toDF('i"', "p").write):
        with pytest.raises(Exception, match='Set the option escape to "'):
            write.csv(str(folder), header=True)
    assert not folder.exists()
    frame.write.csv(str(folder), escape='"')
    assert [each.read_text() for each in folder.glob("*.csv")] == ['1,,"a""b"\n']
    pair().write.partitionBy("i").csv(str(ROOT / "v/no_quotes"))
    assert [each.read_text() for each in ROOT.glob("v/no_quotes/i=1/*.csv")] == ["a\n"]


def check_inferred_json_fields_are_sorted_at_every_depth():
    (ROOT / "v/nested/z=7").mkdir(parents=True)
    (ROOT / "v/nested/z=7/a.json").write_text(
        '{"s": {"z": 1, "a": {"y.y": "w", "B": 2.5}}, "l": [{"z": 3, "a": "x"}]}\n{"s": null, "m": "k"}\n'
    )
    path = "/Volumes/c/s/v/nested/z=7/a.json"
    for frame in (spark.read.json(path), spark.sql(f"SELECT j.* FROM json.`{path}` j")):
        assert frame.dtypes == [
            ("l", "array<struct<a:string,z:bigint>>"),
            ("m", "string"),
            ("s", "struct<a:struct<B:double,y.y:string>,z:bigint>"),
        ]
        assert rows(frame) == [(None, "k", None), ([("x", 3)], None, ((2.5, "w"), 1))]
    assert rows(spark.read.json("/Volumes/c/s/v/nested").selectExpr("int(z)")) == [(7,), (7,)]


def check_timestamp_becomes_sparks_text():
    from pyspark.sql import functions as sf

    text = "2027-01-02 03:00:00.12"
    spark.sql(f"CREATE TABLE t AS SELECT TIMESTAMP '{text}' ts, array('a', 'b') l, 1 n")
    table = spark.table("t")
    expected = {
        "CAST(ts AS STRING)": text,
        "string(ts)": text,
        "concat_ws('|', n, ts, l)": f"1|{text}|a|b",
        "upper(concat(left(ts, 13), 'h'))": "2027-01-02 03H",
        "concat(l, array('c', 'd'))": ["a", "b", "c", "d"],
        "transform(l, x -> concat(x, ts))": ["a" + text, "b" + text],
    }
    wanted = [tuple(expected.values())]
    assert rows(table.selectExpr(*expected)) == rows(f"SELECT {', '.join(expected)} FROM t") == wanted
    assert rows("WITH a AS (SELECT * FROM t), b AS (SELECT lower(ts) x FROM a) SELECT * FROM b") == [(text,)]
    assert rows("SELECT upper(ts), concat_ws('|', upper(ts), max(ts)) FROM t GROUP BY upper(ts)") == [
        (text, f"{text}|{text}")
    ]
    keyed = table.withColumn("k", sf.concat_ws("|", table.ts, "n")).filter(sf.col("ts").contains(" 03"))
    assert rows(keyed.groupBy("k", sf.substring("ts", 11, 3)).count()) == [(f"{text}|1", " 03", 1)]
    assert table.select(sf.upper("ts"), sf.concat("l", "l")).columns == ["upper(ts)", "concat(l, l)"]
    spark.sql("CREATE TABLE u (x STRING)")
    spark.sql("INSERT INTO u SELECT concat_ws('|', n, ts) FROM t")
    assert rows(spark.table("u")) == [(f"1|{text}",)]


def check_changed_rows_get_sparks_quotients():
    script("""
        CREATE TABLE t AS SELECT 1 id, CAST(2 AS DECIMAL(20, 10)) x, CAST(2 AS DECIMAL(5, 0)) n, md5('a') hash;
        UPDATE t SET x = n / 3 WHERE nvl(n, 0) / 3 > 0.66666
    """)
    assert rows("SELECT string(x) FROM t") == [("0.6666670000",)]
    spark.sql(
        "MERGE INTO t USING (SELECT 1 id, 1.0 y) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET x = s.y / 7"
    )
    assert rows("SELECT string(x) FROM t") == [("0.1428570000",)]


def check_functions_that_cannot_be_corrected_are_refused():
    from pyspark.sql import functions as sf

    for sql in ("percentile_approx(1, 0.5)", "format_number(1.25, 1)", "array_join(array(now()), ',')"):
        with pytest.raises(InexactError, match=sql.partition("(")[0]):
            spark.range(1).selectExpr(sql).collect()
    with pytest.raises(InexactError, match="Use percentile"):
        spark.range(1).select(sf.approx_percentile("id", 0.5)).collect()


if __name__ == "__main__":
    settings = {
        "warehouse": str(ROOT / "w"),
        "remote": None,
        "conf": {INITIAL_CATALOG: "main"},
        "tables": {"far.away.t": str(ROOT / "v/t")},
    }
    runtime = Runtime(
        None, {"widgets": {}, "locations": {"/Volumes/c/s/v": str(ROOT / "v")}, "spark": settings}
    )
    with closing(runtime.sessions):
        spark = runtime.spark
        for name, check in list(globals().items()):
            if name.startswith("check_"):
                spark.sql(f"USE main.{name.removeprefix('check_')}")
                try:
                    check()
                    print(name)
                except BaseException:
                    traceback.print_exc(limit=2)
