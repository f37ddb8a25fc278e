from textwrap import dedent

from airflow_lakeflow_triggers.jobs.runtime.pipelines.obstacles import find_obstacles
from airflow_lakeflow_triggers.jobs.runtime.pipelines.request import Passage, UpdateRequest


def check(language, source):
    """Assert that the lines which end in "!!" and a phrase, and no others, get a finding with that phrase."""
    lines = dedent(source).split("\n")
    wanted = {number: line.partition("!! ")[2] for number, line in enumerate(lines, 1) if "!! " in line}
    passages = [Passage("source", 1, language, "\n".join(lines))]
    findings = list(find_obstacles(UpdateRequest("etl", "main", "shop", {"path": "/x"}, passages)))
    assert sorted(each.place.line for each in findings) == list(wanted), findings
    for each in findings:
        assert wanted[each.place.line] in each.message


def test_each_refused_sql_statement_is_named_at_its_line():
    check(
        "sql",
        """
        CREATE OR REFRESH STREAMING TABLE fine AS SELECT * FROM STREAM read_files('${path}', format => 'csv');
        CREATE OR REFRESH STREAMING TABLE customers;
        CREATE FLOW f AS AUTO CDC INTO customers FROM STREAM(fine) KEYS (id) SEQUENCE BY at; -- !! AUTO CDC
        APPLY CHANGES INTO LIVE.customers FROM STREAM(fine) KEYS (id) SEQUENCE BY at; -- !! APPLY CHANGES
        CREATE STREAMING TABLE a AS SELECT id, count(*) FROM STREAM fine GROUP BY id; -- !! on a stream
        CREATE STREAMING TABLE b AS SELECT * FROM STREAM read_kafka(subscribe => 'x'); -- !! read_kafka()
        CREATE STREAMING TABLE c AS SELECT * FROM STREAM read_files('/x', format => 'xml'); -- !! "xml"
        CREATE LIVE TABLE d AS SELECT * FROM read_files('/x', skipRows => 2); -- !! skipRows
        CREATE LIVE TABLE e AS SELECT * FROM table_changes('t', 1); -- !! table_changes()
        CREATE LIVE TABLE f (id BIGINT GENERATED ALWAYS AS IDENTITY) AS SELECT 1; -- !! GENERATED
        CREATE LIVE TABLE g WITH ROW FILTER f ON (id) AS SELECT 1; -- !! WITH ROW FILTER
        CREATE LIVE TABLE h AS SELECT '${typo}'; -- !! ${typo} has no value
        CREATE LIVE TABLE i AS SELECT (1; -- !! cannot be read
        CREATE LIVE TABLE FINE AS SELECT 1; -- !! is declared at source:2 too
        CREATE LIVE TABLE j AS SELECT * EXCEPT (a) FROM fine; -- !! EXCEPT
        CREATE LIVE TABLE k AS SELECT * FROM fine QUALIFY rank() OVER (ORDER BY a) = 1; -- !! QUALIFY
        CREATE LIVE TABLE l AS SELECT input_file_name() FROM fine; -- !! INPUT_FILE_NAME
        SET spark.sql.ansi.enabled = false; -- !! for one file
        DELETE FROM fine -- !! DELETE statement
        """,
    )


def test_each_refused_python_call_is_named_at_its_line():
    check(
        "py",
        """
        import dlt
        from dlt import apply_changes, table  # !! AUTO CDC
        from pyspark import pipelines as dp

        dp.create_auto_cdc_flow(target="t", source="s", keys=["id"])  # !! AUTO CDC
        dlt.create_sink("out", "kafka")  # !! create_sink()
        early = spark.readStream.table("t")  # !! outside a query's function

        @dp.table(
            partition_cols=["day"],
            spark_conf={"a": "b"},  # !! spark_conf
            schema="id BIGINT GENERATED ALWAYS AS IDENTITY",  # !! GENERATED
        )
        def files():
            rows = (
                spark.readStream.format("cloudFiles")
                .option("cloudFiles.format", kind)
                .option("cloudFiles.includeExistingFiles", False)  # !! includeExistingFiles
                .option("skipRows", count)  # !! skipRows
                .load(path)
                .withWatermark("at", "1 hour")  # !! withWatermark()
            )
            rows.join(dlt.read("t").distinct(), "id", "left")
            rows.join(dlt.read_stream("t"), "id")  # !! another stream
            return rows.dropDuplicates(["id"])  # !! dropDuplicates()

        def others(rows):
            rows.dropDuplicates()
            spark.readStream.format("kafka")  # !! "kafka"
            spark.readStream.option("readChangeFeed", "true").table("t")  # !! readChangeFeed
            spark.readStream.option("skipChangeCommits", "true").table("t")
            spark.sql("SELECT DISTINCT id FROM STREAM t")  # !! DISTINCT
            spark.sql("CREATE TABLE t (id INT)")  # !! CREATE statement
        """,
    )
