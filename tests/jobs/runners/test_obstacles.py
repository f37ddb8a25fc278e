import json

import pytest

from airflow_lakeflow_triggers.cli.projects import inspect_local_tasks
from airflow_lakeflow_triggers.jobs.project import read_project
from tests.servers import SERVERS
from tests.support import write

WAREHOUSE = {"spark": {"warehouse": "w"}}


@pytest.fixture
def findings(tmp_path):
    def find(source, task=None, files=None, **settings):
        job = {"tasks": [{"task_key": "t", "notebook_task": {"notebook_path": "a.py"}, **(task or {})}]}
        notebook = f"# Databricks notebook source\nx = 1\n\n# COMMAND ----------\n\n{source}"
        for name, text in {
            "job.yml": json.dumps({"resources": {"jobs": {"j": job}}}),
            "a.py": notebook,
            **(files or {}),
        }.items():
            write(tmp_path / name, text)
        project = read_project(tmp_path / "job.yml", settings)
        inspect_local_tasks(project)
        return project.all_findings

    return find


@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        ("# MAGIC %scala\n# MAGIC 1", 6, "%scala cell cannot run"),
        ("# MAGIC %run ./missing", 6, "cannot find ./missing"),
        ("import os\nimport dlt", 7, "pipeline_task"),
        ("import no_such_library.part", 6, "no_such_library cannot be imported"),
        ("from delta.tables import DeltaTable", 6, "needs a JVM"),
        ("def f(:", 6, "Correct the Python"),
        ("dbutils.notebook.run('b', 0)", 6, "dbutils.notebook.run exists only on Databricks"),
        ("(spark\n  .readStream.table('t'))", 7, "readStream is not supported"),
        ("spark.read.option('readChangeFeed', True)", 6, "readChangeFeed"),
        ("spark.sql(f'VACUUM {x}')", 6, "VACUUM"),
        ("# MAGIC %sql\n# MAGIC SELECT 1;\n# MAGIC COPY INTO t FROM 'x'", 8, "COPY INTO"),
        ("spark.read.csv(f'/Volumes/c/s/v/{x}')", 6, "Where /Volumes/c/s/v is stored"),
    ],
)
def test_what_would_stop_a_notebook_is_found_at_its_line(findings, source, line, message):
    (found,) = findings(source, **WAREHOUSE)
    assert (found.kind, found.place.file.name, found.place.line) == ("setting", "a.py", line)
    assert message in found.message


def test_notebook_that_would_run_has_no_finding(findings):
    source = """
import json, sibling, yaml
from databricks.sdk.runtime import dbutils
from pyspark.sql import functions
try:
    import optional_library
except ImportError:
    pass
!echo hello
dbutils.widgets.get("a").strip()
spark.sql("SELECT 'read_files(' -- VACUUM").write.saveAsTable(f"/Volumes/{x}")
"""
    assert findings(source, files={"sibling.py": ""}, **WAREHOUSE) == []


def test_imported_module_of_the_bundle_is_read_too(findings):
    (found,) = findings("from tools.io import load", files={"tools/io.py": "\nimport no_such_library"})
    assert (found.place.file.name, found.place.line) == ("io.py", 2)


def test_spark_without_an_engine_proposes_the_warehouse(findings):
    (found,) = findings("spark.range(1).write.saveAsTable('t')")
    assert (found.place.line, found.needs) == (6, ("spark", "warehouse", "./warehouse"))


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"notebook_task": {"notebook_path": "missing.py"}}, "missing.py is not here"),
        ({"libraries": [{"pypi": {"package": "no-such-library==1"}}]}, "no-such-library==1 is not installed"),
        ({"libraries": [{"maven": {"coordinates": "a:b:1"}}]}, "Only pypi"),
        ({"libraries": [{"whl": "../dist/*.whl"}]}, "is not here"),
    ],
)
def test_missing_notebook_or_library_is_a_finding(findings, task, message):
    (found,) = findings("", task)
    assert found.kind == "setting"
    assert message in found.message


@pytest.mark.servers
def test_table_that_the_workers_own_pyspark_would_lose_is_a_finding(findings):
    python = str(SERVERS / "engines" / "bin" / "python")
    (found,) = findings("rows = spark.range(1)\nrows.write.saveAsTable('t')", python=python)
    assert (found.place.line, found.needs) == (7, ("spark", "warehouse", "./warehouse"))
