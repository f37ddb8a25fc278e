import sys
from textwrap import dedent

import pyspark
import pytest
from pysail.spark import SparkConnectServer

from airflow_lakeflow_triggers.jobs.runtime.pipelines.lakehouse import Lakehouse
from airflow_lakeflow_triggers.jobs.runtime.pipelines.python_source import MODULE_NAMES
from airflow_lakeflow_triggers.jobs.runtime.pipelines.request import Passage, UpdateRequest
from airflow_lakeflow_triggers.jobs.runtime.pipelines.update import update_pipeline
from airflow_lakeflow_triggers.jobs.runtime.runtime import Runtime
from airflow_lakeflow_triggers.jobs.runtime.warehouse import INITIAL_CATALOG

IMPORTS = "import dlt; from pyspark import pipelines as dp; from pyspark.sql import functions as F"


class Lake:
    """A warehouse and a landing folder, on which pipelines are run in this process."""

    def __init__(self, lakehouse, folder):
        self.lakehouse, self.spark = lakehouse, lakehouse.spark
        self.landing = folder / "landing"
        self.warehouse = folder / "warehouse"
        self.landing.mkdir()

    def land(self, name, content):
        file = self.landing / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def update(self, sql="", python="", key="etl", configuration=None, **options):
        passages = [
            Passage("etl.sql", 1, "sql", dedent(sql).lstrip("\n")),
            Passage("etl.py", 1, "py", IMPORTS),
            Passage("etl.py", 1, "py", dedent(python).lstrip("\n")),
        ]
        configuration = {"landing": str(self.landing), **(configuration or {})}
        update_pipeline(
            self.lakehouse, UpdateRequest(key, "main", "shop", configuration, passages, **options)
        )

    def rows(self, table):
        return sorted((tuple(row) for row in self.spark.table(table).collect()), key=repr)

    def columns(self, table):
        return ", ".join(" ".join(each) for each in self.spark.table(table).dtypes)


@pytest.fixture(scope="session")
def engine_url():
    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    yield f"sc://127.0.0.1:{server.listening_address[1]}"
    server.stop()


@pytest.fixture
def lake(engine_url, tmp_path, monkeypatch):
    # Noted, so that what an update changes is put back.
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    monkeypatch.setattr(pyspark, "pipelines", None, raising=False)
    for name in MODULE_NAMES:
        monkeypatch.setitem(sys.modules, name, None)
    spark = {
        "warehouse": str(tmp_path / "warehouse"),
        "remote": engine_url,
        "conf": {INITIAL_CATALOG: "main"},
        "tables": {},
    }
    runtime = Runtime(None, {"widgets": {}, "locations": {}, "spark": spark})
    yield Lake(Lakehouse(runtime.spark, runtime.warehouse), tmp_path)
    runtime.sessions.close()
