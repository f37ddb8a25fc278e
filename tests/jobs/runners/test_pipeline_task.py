"""Whole bundles, each update in a process of its own."""

import json
import logging
import random
import shutil
import signal
import time
from textwrap import dedent
from types import SimpleNamespace

import pytest
from deltalake import DeltaTable, write_deltalake
from pyarrow import table

from airflow_lakeflow_triggers.cli.projects import inspect_local_tasks
from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.project import read_project
from airflow_lakeflow_triggers.jobs.runners.call import TaskCall
from airflow_lakeflow_triggers.jobs.runners.local.process import ProcessError
from airflow_lakeflow_triggers.jobs.runners.local.tasks import LOCAL_RUNNERS
from tests import servers
from tests.manual.pages import DOCS, snippets_of
from tests.support import at, write

BUNDLE = """
    bundle: {name: rides}
    variables: {catalog: {}, schema: {}}
    targets:
      dev:
        mode: development
        variables: {catalog: main, schema: "${workspace.current_user.short_name}"}
    resources:
      jobs:
        nightly:
          tasks:
            - task_key: refresh
              pipeline_task: {pipeline_id: "${resources.pipelines.etl.id}"}
      pipelines:
        etl:
          name: etl
          catalog: ${var.catalog}
          schema: ${var.schema}
          serverless: true
"""
SETTINGS = """
    user: ada@example.com
    spark: {warehouse: warehouse}
    locations: {/Volumes/main/shop/landing: landing}
"""


def deploy(folder, fields, files):
    bundle = dedent(BUNDLE) + "".join(
        f"      {name}: {json.dumps(value)}\n" for name, value in fields.items()
    )
    for name, text in {"databricks.yml": bundle, "lakeflow.yml": SETTINGS, **files}.items():
        write(folder / name, dedent(text).lstrip("\n"))


def update(folder, **settings):
    project = read_project(folder, settings)
    inspect_local_tasks(project)
    assert all(each.kind == "warning" for each in project.all_findings), project.all_findings
    plan = project.entries[0].plan
    run = SimpleNamespace(conf=None, consumed_asset_events=[], run_type="manual", start_date=at("2027-01-05"))
    call = TaskCall(plan, plan.steps["refresh"], {"ti": None, "dag_run": run})
    call.log = logging.getLogger("runner")
    LOCAL_RUNNERS["pipeline_task"](call)


def rows(folder, name, schema="ada"):
    found = table(DeltaTable(folder / "warehouse/main" / schema / name).scan()).to_pylist()
    return sorted((tuple(row.values()) for row in found), key=repr)


@pytest.fixture
def trips(tmp_path):
    data = table({"zip": [1, 1, 2], "miles": [1.0, 3.0, 50.0], "fare": [5.0, 7.0, 90.0]})
    write_deltalake(tmp_path / "warehouse/samples/nyctaxi/trips", data)


def test_pipeline_of_python_and_sql_files_with_its_own_modules_runs(tmp_path, trips):
    fields = {"root_path": "src/etl", "libraries": [{"glob": {"include": "src/etl/transformations/**"}}]}
    files = {
        "src/etl/explorations/try.py": "raise SystemExit('not a source')",
        "src/etl/utilities/units.py": """
            from pyspark.sql.functions import udf

            @udf(returnType="double")
            def kilometres(miles):
                return miles * 1.5
        """,
        "src/etl/transformations/rides.py": """
            from databricks.sdk.runtime import spark
            from pyspark import pipelines as dp
            from utilities import units

            @dp.table
            def rides():
                return spark.read.table("samples.nyctaxi.trips").withColumn("km", units.kilometres("miles"))
        """,
        "src/etl/transformations/by_zip.sql": (
            "\ufeff-- Totals.\r\nCREATE MATERIALIZED VIEW by_zip AS\r\nSELECT zip, sum(km) AS km FROM rides GROUP BY zip"
        ),
    }
    deploy(tmp_path, fields, files)
    update(tmp_path)
    assert rows(tmp_path, "by_zip") == [(1, 6.0), (2, 75.0)]


@pytest.mark.servers
def test_pipeline_of_notebooks_runs_and_a_fault_is_named_at_its_line(tmp_path, trips):
    cells = [
        "import dlt, sys\nsys.path.append(spark.conf.get('bundle.sourcePath'))\nfrom rides import main",
        "@dlt.view\ndef raw():\n    return main.get_trips(spark)",
        "%sql\nSELECT 'A pipeline passes over a cell in another language'",
        "@dlt.table\ndef cheap():\n    return dlt.read('raw').filter('fare < 30')",
    ]
    fields = {
        "libraries": [
            {"notebook": {"path": "books/first.ipynb"}},
            {"notebook": {"path": "books/second.sql"}},
        ],
        "configuration": {"bundle.sourcePath": "${workspace.file_path}/src"},
    }
    files = {
        "src/rides/main.py": "def get_trips(spark):\n    return spark.read.table('samples.nyctaxi.trips')",
        "books/first.ipynb": json.dumps(
            {"cells": [{"cell_type": "code", "source": [each]} for each in cells]}
        ),
        "books/second.sql": """
            -- Databricks notebook source
            -- MAGIC %md # Fares

            -- COMMAND ----------

            CREATE LIVE TABLE fares (CONSTRAINT low EXPECT (total < 10) ON VIOLATION FAIL UPDATE)
            AS SELECT sum(fare) AS total FROM LIVE.cheap
        """,
    }
    deploy(tmp_path, fields, files)
    with pytest.raises(LakeflowError, match=r'second.sql:6: 1 row\(s\) of main.ada.fares break .* "low"'):
        update(tmp_path)
    assert rows(tmp_path, "cheap") == [(1, 1.0, 5.0), (1, 3.0, 7.0)]


@pytest.mark.servers
def test_pipeline_runs_on_the_oldest_python_with_only_the_engines_libraries(tmp_path):
    source = """
        import dlt, sys
        from pyspark.sql.functions import lit

        @dlt.table
        def landed():
            files = spark.readStream.format("cloudFiles").option("cloudFiles.format", "json").schema("n long")
            return files.load("/Volumes/main/shop/landing").select("n", lit(sys.version_info.minor).alias("minor"))
    """
    files = {
        "landed.py": source,
        "total.sql": "CREATE MATERIALIZED VIEW total AS SELECT sum(n) AS n, max(minor) AS minor FROM landed",
        "landing/a.json": '{"n": 2}\n{"n": 3}',
    }
    deploy(tmp_path, {"libraries": [{"file": {"path": name}} for name in ("landed.py", "total.sql")]}, files)
    update(tmp_path, python=str(servers.SERVERS / "oldest" / "bin" / "python"))
    assert rows(tmp_path, "total") == [(5, 11)]


@pytest.mark.servers
def test_manuals_example_runs(tmp_path):
    for language, text in snippets_of(DOCS / "pipelines.md"):
        if language in ("yaml", "sql"):
            write(tmp_path / text.split()[1], text.replace("s3://lake/", ""))
    write(tmp_path / "landing/a.csv", "country,amount\nNO,2\nNO,-1\nNO,3\n")
    update(tmp_path)
    assert rows(tmp_path, "revenue", "shop") == [("NO", 5)]


def findings(folder):
    project = read_project(folder, {})
    inspect_local_tasks(project)
    return {(each.place.file.name, each.place.line): each.message for each in project.all_findings}


def test_check_names_what_a_source_needs_and_what_is_refused_at_its_line(tmp_path):
    files = {
        "src/a.py": """
            import dlt, no_such_module
            def fine():
                return spark.readStream.format("cloudFiles").option("recursiveFileLookup", "true").load(path)
            dlt.apply_changes("t", "s")
        """,
        "src/b.py": "\nx = 1\ny = = 2",
        "src/c.sql": "CREATE MATERIALIZED VIEW c AS\nSELECT * FROM read_files('/Volumes/main/shop/other/x')",
    }
    deploy(tmp_path, {"libraries": [{"glob": {"include": "src/**"}}]}, files)
    wanted = {
        ("a.py", 1): "no_such_module cannot be imported",
        ("a.py", 4): "AUTO CDC",
        ("b.py", 2): "invalid syntax",
        ("c.sql", 2): "Where /Volumes/main/shop/other is stored",
    }
    found = findings(tmp_path)
    assert found.keys() == wanted.keys()
    assert all(phrase in found[place] for place, phrase in wanted.items())


@pytest.mark.parametrize(
    ("field", "value", "phrase"),
    [
        ("continuous", True, "with continuous cannot run locally"),
        ("libraries", [{"jar": "x.jar"}], "with jar cannot run locally"),
        ("libraries", [{"file": {"path": "gone.sql"}}], "gone.sql is not on this machine"),
        ("event_log", {"name": "events"}, "no event log is written"),
    ],
)
def test_check_names_what_a_definition_has_that_is_not_done(tmp_path, field, value, phrase):
    deploy(tmp_path, {"libraries": [{"file": {"path": "a.sql"}}], field: value}, {"a.sql": ""})
    [((file, line), message)] = findings(tmp_path).items()
    assert field in (tmp_path / file).read_text().split("\n")[line - 1]
    assert phrase in message


MEDALLION = {
    "src/bronze.py": """
        import os, signal
        import dlt
        from pyspark.sql import functions as F

        # Unhandled, this signal ends the process at once, wherever it is.
        signal.setitimer(signal.ITIMER_REAL, float(os.environ["KILL_AFTER"]))
        open("started", "w").close()

        @dlt.table
        def bronze():
            files = spark.readStream.format("cloudFiles").option("cloudFiles.format", "json")
            return files.load("/Volumes/main/shop/landing").withColumn("file", F.col("_metadata.file_path"))
    """,
    "src/refined.sql": """
        CREATE OR REFRESH STREAMING TABLE silver (CONSTRAINT paid EXPECT (amount > 0) ON VIOLATION DROP ROW)
        AS SELECT int(id) AS id, int(amount) AS amount, file FROM STREAM(bronze);

        CREATE OR REFRESH MATERIALIZED VIEW gold
        AS SELECT file, count(*) AS orders, sum(amount) AS amount FROM silver GROUP BY file;
    """,
}


@pytest.mark.servers
def test_pipeline_that_is_killed_at_random_points_gives_the_tables_of_a_clean_run(tmp_path, monkeypatch):
    clean, killed, chance = tmp_path / "clean", tmp_path / "killed", random.Random(14)

    def land(folder, number):
        orders = [{"id": number * 10 + each, "amount": each - 1} for each in range(10)]
        write(folder / f"landing/{number}.json", "\n".join(map(json.dumps, orders)))

    def is_killed(folder, seconds):
        monkeypatch.setenv("KILL_AFTER", str(seconds))
        try:
            update(folder)
        except ProcessError as error:
            if error.status != -signal.SIGALRM:
                raise
            return True
        return False

    for folder in (clean, killed):
        deploy(folder, {"root_path": ".", "libraries": [{"glob": {"include": "src/**"}}]}, MEDALLION)
    for number in range(12):
        land(clean, number)
    assert not is_killed(clean, 0)
    duration = time.time() - (clean / "started").stat().st_mtime

    kills = 0
    for number in range(12):
        land(killed, number)
        kills += is_killed(killed, chance.uniform(0.01, 0.8) * duration)
    assert not is_killed(killed, 0)
    shutil.rmtree(killed / "landing")
    assert not is_killed(killed, 0)

    assert kills >= 3
    assert len(rows(clean, "silver")) == 96
    for name in ("bronze", "silver", "gold"):
        assert rows(killed, name) == rows(clean, name)


@pytest.mark.servers
def test_pipeline_whose_files_and_tables_are_in_a_bucket_takes_each_file_once(tmp_path, monkeypatch):
    settings = """
        user: ada@example.com
        spark: {warehouse: s3://lake/warehouse}
        connections: {storage: lake}
        locations: {/Volumes/main/shop/landing: s3://lake/landing}
    """
    files = {**MEDALLION, "lakeflow.yml": settings}
    deploy(tmp_path / "bundle", {"libraries": [{"glob": {"include": "src/**"}}]}, files)
    monkeypatch.setenv("KILL_AFTER", "0")
    with servers.minio() as endpoint:
        client = servers.aws_client("s3", endpoint)
        client.create_bucket(Bucket="lake")
        monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps(servers.aws_connection(endpoint)))
        for amount, name in enumerate(("a.json", "late/b [1].json"), 1):
            client.put_object(
                Bucket="lake", Key=f"landing/{name}", Body=json.dumps({"id": 1, "amount": amount})
            )
            update(tmp_path / "bundle")
        for each in client.list_objects_v2(Bucket="lake", Prefix="warehouse/")["Contents"]:
            write(tmp_path / each["Key"], "").write_bytes(
                client.get_object(Bucket="lake", Key=each["Key"])["Body"].read()
            )
    assert [row[1:] for row in rows(tmp_path, "gold")] == [(1, 1), (1, 2)]
    assert len(list((tmp_path / "warehouse/main/ada/silver/_pipeline").iterdir())) == 1
