"""A bundle in the shape of Databricks' default-python template: a notebook, a pipeline and the bundle's own wheel."""

import importlib.util
import json
import logging
from types import SimpleNamespace

import pytest

from airflow_lakeflow_triggers.cli.projects import inspect_local_tasks
from airflow_lakeflow_triggers.jobs.project import read_project
from airflow_lakeflow_triggers.jobs.runners.call import TaskCall
from airflow_lakeflow_triggers.jobs.runners.local.tasks import LOCAL_RUNNERS
from tests.support import write

pytestmark = pytest.mark.servers

CELLS = [
    "%load_ext autoreload\n%autoreload 2",
    "from ferries import crossings\n\ncrossings.everything().write.mode('overwrite').saveAsTable('fleet.port.crossings')",
]
FILES = {
    "databricks.yml": """
bundle: {name: ferries}
include: [resources/*.yml]
artifacts:
  python_artifact: {type: whl, build: uv build --wheel}
variables: {catalog: {}, schema: {}}
targets:
  dev: {mode: development, default: true, variables: {catalog: fleet, schema: "${workspace.current_user.short_name}"}}
""",
    "resources/ferries.job.yml": """
resources:
  jobs:
    ferries_job:
      trigger: {periodic: {interval: 1, unit: DAYS}}
      parameters: [{name: catalog, default: "${var.catalog}"}, {name: schema, default: "${var.schema}"}]
      tasks:
        - {task_key: notebook, notebook_task: {notebook_path: ../src/explore.ipynb}, environment_key: default}
        - task_key: refresh
          depends_on: [{task_key: notebook}]
          pipeline_task: {pipeline_id: "${resources.pipelines.ferries_etl.id}"}
        - task_key: wheel
          depends_on: [{task_key: refresh}]
          environment_key: default
          python_wheel_task:
            package_name: ferries
            entry_point: main
            parameters: [--catalog, "${var.catalog}", --schema, "${var.schema}"]
      environments:
        - {environment_key: default, spec: {environment_version: "4", dependencies: [../dist/*.whl]}}
""",
    "resources/ferries.pipeline.yml": """
resources:
  pipelines:
    ferries_etl:
      name: ferries_etl
      catalog: ${var.catalog}
      schema: ${var.schema}
      serverless: true
      root_path: ../src/etl
      libraries: [{glob: {include: ../src/etl/transformations/**}}]
      environment: {dependencies: ["--editable ${workspace.file_path}"]}
""",
    "pyproject.toml": """
[project]
name = "ferries"
version = "0.0.1"
dependencies = ["pyspark"]
scripts = {main = "ferries.main:main"}
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
""",
    "src/explore.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": [each]} for each in CELLS]}),
    "src/ferries/__init__.py": "",
    "src/ferries/crossings.py": """
from databricks.sdk.runtime import spark

def everything():
    return spark.range(10).withColumnRenamed("id", "miles")

def long_ones():
    return spark.read.table("fleet.port.crossings").where("miles > 6")
""",
    "src/ferries/main.py": """
import argparse
from databricks.sdk.runtime import spark

def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--catalog")
    parser.add_argument("--schema")
    args = parser.parse_args()
    spark.sql(f"USE CATALOG {args.catalog}")
    spark.sql(f"USE SCHEMA {args.schema}")
    print("miles:", spark.sql("SELECT sum(miles) FROM long_crossings").first()[0])
""",
    "src/etl/transformations/long_crossings.py": """
from pyspark import pipelines as dp
from ferries import crossings

@dp.table
def long_crossings():
    return crossings.long_ones()
""",
    "lakeflow.yml": "user: ada@example.com\ninstall_libraries: true\nspark: {warehouse: warehouse}",
}


def test_bundle_runs_unedited_with_its_wheel_in_one_cached_environment(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name, text in FILES.items():
        write(tmp_path / "bundle" / name, text)
    project = read_project(tmp_path / "bundle", {})
    inspect_local_tasks(project)
    assert project.all_findings == []
    plan = project.entries[0].plan
    context = {"ti": None, "dag_run": SimpleNamespace(conf=None, consumed_asset_events=[], run_type="manual")}
    with caplog.at_level(logging.INFO, "runner"):
        for step in plan.steps.values():
            call = TaskCall(plan, step, context)
            call.log = logging.getLogger("runner")
            LOCAL_RUNNERS[call.task.type](call)
    assert caplog.messages[-1] == "miles: 24"
    assert len(list(tmp_path.glob("cache/*/*/ready"))) == 1
    assert importlib.util.find_spec("ferries") is None
