import pytest

from airflow_lakeflow_triggers.errors import LakeflowError

BRONZE = """
CREATE OR REFRESH STREAMING TABLE bronze
AS SELECT id FROM STREAM read_files('${landing}', format => 'csv');
"""
SILVER = "CREATE OR REFRESH STREAMING TABLE silver AS SELECT id * 10 AS id FROM STREAM(bronze);"


def test_tables_are_updated_in_dependency_order_across_languages(lake):
    sql = """
        CREATE OR REFRESH MATERIALIZED VIEW gold COMMENT 'a; b' AS
        WITH gold AS (SELECT silver.n FROM LIVE.silver) -- ${unset}; it's only a comment
        SELECT sum(gold.n) AS total FROM gold, main.shop.Factor;
        CREATE LIVE TABLE factor AS SELECT 1 AS one;
        CREATE TEMPORARY VIEW numbers AS SELECT id FROM range(${count})
    """
    python = """
        @dp.materialized_view(name="silver")
        def anything():
            assert spark.table("doubled").columns == ["n"]
            return spark.sql("SELECT * FROM doubled WHERE n > :least", {"least": 0})

        @dlt.view
        def doubled():
            return dlt.read("numbers").select((F.col("numbers.id") * 2).alias("n"))
    """
    for count, total in ((3, 6), (4, 12)):
        lake.update(sql, python, configuration={"count": str(count)})
        assert lake.rows("gold") == [(total,)]
    assert not lake.spark.catalog.tableExists("doubled")


def test_tables_can_be_declared_in_a_loop_from_a_table_and_configuration(lake):
    lake.spark.sql("SELECT explode(array('a', 'b')) AS name").write.saveAsTable("main.meta.names")
    python = """
        for row in spark.read.table("main.meta.names").collect():
            @dp.table(name=f"other.{row.name}", partition_cols=["name"], table_properties={"quality": "gold"})
            def _(name=row.name):
                return spark.range(1).select(F.lit(name + spark.conf.get("suffix")).alias("name"))
    """
    lake.update(python=python, configuration={"suffix": "!"})
    assert lake.rows("main.other.a") + lake.rows("main.other.b") == [("a!",), ("b!",)]


def test_use_and_set_hold_for_their_file_alone(lake):
    sql = """
        CREATE MATERIALIZED VIEW t AS SELECT 'shop' AS place;
        USE SCHEMA other; SET word = 'other';
        CREATE MATERIALIZED VIEW t AS SELECT ${word} AS place;
        CREATE MATERIALIZED VIEW copy AS SELECT * FROM t;
    """
    lake.update(sql, "dlt.table(lambda: spark.table('t'), name='copy')")
    assert (lake.rows("main.other.copy"), lake.rows("main.shop.copy")) == ([("other",)], [("shop",)])


def test_private_table_is_not_published_and_a_view_is(lake):
    lake.update("""
        CREATE VIEW seen (n) AS SELECT id FROM shown;
        CREATE PRIVATE MATERIALIZED VIEW hidden AS SELECT 7 AS id;
        CREATE MATERIALIZED VIEW shown AS SELECT hidden.id FROM hidden;
    """)
    assert (lake.rows("seen"), lake.columns("seen")) == ([(7,)], "n int")
    assert not lake.spark.catalog.tableExists("hidden")


def test_declared_columns_give_order_and_types_and_are_enforced(lake):
    sql = (
        "CREATE MATERIALIZED VIEW t (b BIGINT NOT NULL COMMENT 'x', m MAP<STRING, INT>, PRIMARY KEY (b)) AS "
    )
    lake.update(sql + "SELECT map('k', 1) AS m, 2 AS b")
    assert (lake.columns("t"), lake.rows("t")) == ("b bigint, m map<string,int>", [(2, {"k": 1})])
    with pytest.raises(LakeflowError, match="b NOT NULL"):
        lake.update(sql + "SELECT map('k', 1) AS m, CAST(NULL AS INT) AS b")


NUMBERS = "SELECT * FROM VALUES (1), (-1), (NULL), (500) AS t(n)"
EXPECTING = {
    "sql": f"""
        CREATE MATERIALIZED VIEW t (
            CONSTRAINT small EXPECT (n < 100),
            CONSTRAINT positive EXPECT (n > 0) ON VIOLATION DROP ROW,
            CONSTRAINT sane EXPECT (n IS NULL OR n < ${{limit}}) ON VIOLATION FAIL UPDATE
        ) AS {NUMBERS}
    """,
    "python": f"""
        @dlt.expect("small", "n < 100")
        @dlt.table
        @dlt.expect_all_or_drop({{"positive": "n > 0"}})
        @dlt.expect_or_fail("sane", "n IS NULL OR n < " + spark.conf.get("limit"))
        def t():
            return spark.sql("{NUMBERS}")
    """,
}


@pytest.mark.parametrize("language", EXPECTING)
def test_expectations_warn_drop_and_fail(lake, capsys, language):
    source = {language: EXPECTING[language]}
    lake.update(**source, configuration={"limit": "1000"})
    assert lake.rows("t") == [(1,), (500,)]
    log = capsys.readouterr().out
    assert '2 row(s) break "small", and are kept' in log
    assert '2 row(s) break "positive", and are dropped' in log
    with pytest.raises(LakeflowError, match=r'etl\.\w+:\d: 1 row\(s\) of main.shop.t break .* "sane"'):
        lake.update(**source, configuration={"limit": "10"})
    assert lake.rows("t") == [(1,), (500,)]


def test_failure_stops_only_what_depends_on_it_and_takes_no_input(lake):
    sql = f"""
        {SILVER}
        CREATE STREAMING TABLE bronze (CONSTRAINT ok EXPECT (id < ${{limit}}) ON VIOLATION FAIL UPDATE)
        AS SELECT id FROM STREAM read_files('${{landing}}');
        CREATE MATERIALIZED VIEW apart AS SELECT 1 AS one
    """
    lake.land("a.csv", "id\n1\n9\n")
    with pytest.raises(LakeflowError, match='"ok"'):
        lake.update(sql, configuration={"limit": "5"})
    assert lake.rows("apart") == [(1,)]
    assert not lake.spark.catalog.tableExists("silver")
    lake.update(sql, configuration={"limit": "50"})
    assert lake.rows("silver") == [(10,), (90,)]


def test_streams_take_only_what_is_new_and_keep_rows_whose_files_are_gone(lake):
    first = lake.land("a.csv", "id\n1\n")
    lake.update(BRONZE + SILVER)
    first.unlink()
    lake.land("b.csv", "id\n2\n")
    lake.update(BRONZE + SILVER)
    log = sorted(lake.warehouse.glob("main/shop/*/_delta_log/*"))
    lake.update(BRONZE + SILVER)
    assert lake.rows("silver") == [(10,), (20,)]
    assert sorted(lake.warehouse.glob("main/shop/*/_delta_log/*")) == log

    lake.update(BRONZE + SILVER, full_refresh=True)
    lake.land("c.csv", "id\n3\n")
    lake.update(BRONZE + SILVER)
    assert lake.rows("silver") == [(20,), (30,)]


def test_full_refresh_spares_a_table_that_forbids_it(lake):
    sql = BRONZE.replace("bronze", "bronze TBLPROPERTIES (pipelines.reset.allowed = false)") + SILVER
    first = lake.land("a.csv", "id\n1\n")
    lake.update(sql)
    first.unlink()
    lake.update(sql.replace("* 10", "* 11"), full_refresh=True)
    assert lake.rows("silver") == [(11,)]


def test_selections_update_only_their_tables_and_a_stream_notices_a_refresh(lake):
    lake.land("a.csv", "id\n1\n")
    lake.update(BRONZE + SILVER)
    lake.land("b.csv", "id\n2\n")
    lake.update(BRONZE + SILVER, full_refresh_selection=["bronze"])
    assert (lake.rows("bronze"), lake.rows("silver")) == ([(1,), (2,)], [(10,)])
    with pytest.raises(LakeflowError, match="bronze was computed afresh"):
        lake.update(BRONZE + SILVER)
    lake.update(BRONZE + SILVER, full_refresh_selection=["silver"])
    assert lake.rows("silver") == [(10,), (20,)]


def test_flows_append_to_one_table_and_a_backfill_runs_once(lake):
    python = """
        dp.create_streaming_table("everything", expect_all_or_drop={"known": "id IS NOT NULL"})

        @dp.append_flow(target="everything", once=True)
        def backfill():
            return spark.sql("SELECT 0 AS id, 'old' AS note")
    """
    flow = "CREATE FLOW {0} AS INSERT INTO everything BY NAME SELECT id FROM STREAM read_files('${{landing}}/{0}');"
    lake.land("east/a.csv", "id,x\n1,\n,\n")
    lake.land("west/a.csv", "id\n2\n")
    lake.update(flow.format("east"), python)
    lake.update(flow.format("east") + flow.format("west"), python)
    assert lake.rows("everything") == [(0, "old"), (1, None), (2, None)]


def test_each_reader_of_a_streaming_view_has_its_own_progress(lake):
    python = """
        @dlt.view
        @dlt.expect_or_drop("positive", "id > 0")
        def checked():
            return dlt.read_stream("bronze")

        @dlt.table
        def one():
            names = spark.sql("SELECT 1 AS id, 'one' AS name")
            return spark.readStream.table("checked").join(names, "id", "left")
    """
    lake.land("a.csv", "id\n1\n-1\n")
    lake.update(BRONZE, python)
    lake.land("b.csv", "id\n2\n")
    lake.update(BRONZE + "CREATE STREAMING TABLE two AS SELECT * FROM STREAM checked", python)
    assert (lake.rows("one"), lake.rows("two")) == ([(1, "one"), (2, None)], [(1,), (2,)])


def test_table_of_someone_else_is_not_overwritten(lake):
    lake.update("CREATE MATERIALIZED VIEW t AS SELECT 1 AS n")
    with pytest.raises(LakeflowError, match="this pipeline did not make it"):
        lake.update("CREATE MATERIALIZED VIEW t AS SELECT 2 AS n", key="another", full_refresh=True)
    assert lake.rows("t") == [(1,)]


@pytest.mark.parametrize(
    ("changed", "message", "afresh"),
    [
        (
            BRONZE.replace("SELECT id", "SELECT id / 2 AS id"),
            "id is int, but its query now gives double",
            [(0.5,), (1.5,)],
        ),
        (BRONZE.replace("${landing}", "${landing}/*"), "streamed from .*, and now from", [(1,), (3,)]),
        ("CREATE MATERIALIZED VIEW bronze AS SELECT 5 AS id", "was a streaming table", [(5,)]),
    ],
)
def test_change_that_would_spoil_a_streaming_table_needs_a_full_refresh(lake, changed, message, afresh):
    lake.land("a.csv", "id\n1\n")
    lake.update(BRONZE)
    lake.land("b.csv", "id\n3\n")
    with pytest.raises(LakeflowError, match=message):
        lake.update(changed)
    assert lake.rows("bronze") == [(1,)]
    lake.update(changed, full_refresh=True)
    assert lake.rows("bronze") == afresh


@pytest.mark.parametrize(
    ("sql", "python", "message"),
    [
        ("CREATE LIVE TABLE a AS FROM b; CREATE LIVE TABLE b AS FROM a", "", "shop.a -> main.shop.b -> main"),
        ("CREATE LIVE TABLE a AS SELECT * FROM LIVE.nothing", "", 'etl.sql:1: .* no dataset "nothing"'),
        ("\n--\nCREATE LIVE TABLE a AS SELECT missing", "", "etl.sql:2: .*missing"),
        ("CREATE LIVE TABLE a AS SELECT 1 n", "dlt.table(print, name='A')", "etl.py:1: .* at etl.sql:1 too"),
        ("CREATE STREAMING TABLE a AS SELECT 1 n", "", "reads no stream"),
        ("CREATE LIVE TABLE a AS SELECT 1 n; CREATE STREAMING TABLE b AS SELECT * FROM STREAM a", "", "cannot be streamed"),
        ("", "dlt.table(lambda: None, name='a')", "returns NoneType"),
        ("", "\n\nx = 1\ndlt.apply_changes(target='a')", "etl.py:2: AUTO CDC"),
        ("", "", "declares no dataset"),
    ],
)  # fmt: skip
def test_mistake_is_named_at_its_line(lake, sql, python, message):
    with pytest.raises(LakeflowError, match=message):
        lake.update(sql, python)


def test_table_that_is_read_before_it_is_updated_is_refused(lake):
    declaration = "dlt.table(lambda: spark.range(1), name='a')"
    lake.update(python=declaration)
    with pytest.raises(LakeflowError, match="read outside any query"):
        lake.update(python=f"stale = spark.table('a').count(); {declaration}")
