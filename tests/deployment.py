"""One test's DAGs on a real Airflow."""

import json
import re
import shutil
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

import httpx
import pytest

from demo.sandbox import Sandbox, path_of, wait_for
from tests.support import write

HEADER = """
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from airflow.sdk import DAG, task
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow_lakeflow_triggers import *
from airflow_lakeflow_triggers.sensors import *
"""

# Airflow fails any sensor that is due again before the scheduler has heard that its last worker has exited.
RESCHEDULE_SECONDS = 20


class Deployment:
    """One test's DAG file. In it, ID is the test's own DAG id and DATA its scratch folder."""

    def __init__(self, airflow, dag_id, data):
        self.airflow, self.id, self.data = airflow, dag_id, data
        self.file, self.folder = airflow.dags / f"{dag_id}.py", airflow.dags / dag_id

    def write(self, source):
        draft = self.file.with_suffix(".draft")
        draft.write_text(f"{HEADER}ID, DATA = {self.id!r}, Path({str(self.data)!r})\n{dedent(source)}")
        draft.replace(self.file)

    def deploy(self, source, suffix=""):
        self.write(source)

        def parsed():
            assert not (errors := self.import_errors()), errors
            return self.airflow.api(f"dags/{self.id}{suffix}")

        wait_for(parsed, f"{self.id}{suffix} to be parsed", every=1)

    def deploy_bundle(self, files, *wait_for_jobs):
        """Put a folder of files in the DAGs folder. In them, ID and DATA are replaced. Job KEY becomes ID_KEY."""
        draft = self.data.parent / "bundle"
        files = {"databricks.yml": "include: ['*.job.yml']", "lakeflow.yml": "", **files}
        for name, text in files.items():
            prefix = "dag_id_prefix: ID_\n" if name == "lakeflow.yml" else ""
            write(
                draft / name,
                re.sub(r"\bID(?=\b|_)", self.id, prefix + dedent(text)).replace("DATA", str(self.data)),
            )
        shutil.move(draft, self.folder)
        for key in wait_for_jobs:
            wait_for(lambda key=key: self.airflow.api(f"dags/{self.id}_{key}"), f"the job {key}", every=1)

    def connect(self, name, conn_type, **fields):
        extra = json.dumps(fields.pop("extra", {}))
        body = {"connection_id": f"{self.id}_{name}", "conn_type": conn_type, "extra": extra, **fields}
        self.airflow.api("connections", "POST", body)

    def states(self, run):
        return {name: task["state"] for name, task in self.airflow.tasks(run).items()}

    def import_errors(self):
        errors = self.airflow.listing("importErrors", "import_errors")
        return [each["stack_trace"] for each in errors if self.id in re.split(r"[/.]", each["filename"])]

    def pause(self, paused=True, suffix=""):
        self.airflow.api(f"dags/{self.id}{suffix}", "PATCH", {"is_paused": paused})

    def trigger(self, suffix="", **body):
        return self.airflow.api(f"dags/{self.id}{suffix}/dagRuns", "POST", {"logical_date": None, **body})

    def clear(self, run):
        self.airflow.api(f"{path_of(run)}/clear", "POST", {"dry_run": False})

    def runs(self, *states, suffix=""):
        return self.airflow.runs(self.id + suffix, *states)

    def finished(self, count=1, suffix=""):
        return self.airflow.finished(self.id + suffix, count)

    def state_of(self, run):
        return self.airflow.api(path_of(run))["state"]

    def batches(self, count=1, suffix="", field="path"):
        """Wait for runs to succeed, and return the file names, or another field, of each run's changes."""
        runs = self.finished(count, suffix)
        assert {run["state"] for run in runs} == {"success"}
        changes = [self.airflow.xcom(run, "changes") for run in runs]
        return [
            [Path(each[field]).name if field == "path" else each[field] for each in run] for run in changes
        ]

    def failures(self):
        """The errors in each failed task's log, and what the scheduler held against any task."""
        failed = self.airflow.listing("dags/~/dagRuns/~/taskInstances", "task_instances", state="failed")
        events = self.airflow.listing("eventLogs", "event_logs", event="state mismatch")
        found = [event["extra"] for event in events if event["dag_id"].startswith(self.id)]
        for task in failed:
            if task["dag_id"].startswith(self.id):
                found.append(f"{task['task_id']} failed in {task['dag_run_id']}")
                lines = self.airflow.log(task, task["task_id"]).splitlines()
                found += [line[:1000] for line in lines if '"level":"error"' in line]
        return found


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    deployment = item.funcargs.get("dag")
    if report.failed and isinstance(deployment, Deployment):
        with suppress(httpx.TransportError, RuntimeError):  # The test may have stopped the API server.
            report.sections.append(("Failed tasks", "\n".join(deployment.failures())))
    return report


@pytest.fixture
def offline_dag(tmp_path):
    """A DAG in an Airflow that is not running. A test run saves every DAG, and would race with a DAG processor."""
    airflow = Sandbox.create(tmp_path / "airflow")
    airflow.cli("db", "migrate")
    (tmp_path / "offline").mkdir()
    return Deployment(airflow, "offline", tmp_path / "offline")


@pytest.fixture
def dag(airflow, request, tmp_path):
    (tmp_path / "data").mkdir()
    deployment = Deployment(airflow, re.sub(r"\W", "_", request.node.name)[5:80], tmp_path / "data")
    yield deployment
    # Or each test would leave load behind for the rest.
    for each in airflow.listing("dags", "dags", dag_id_prefix_pattern=deployment.id):
        airflow.api(f"dags/{each['dag_id']}", "PATCH", {"is_paused": True})
    deployment.file.unlink(missing_ok=True)
    if deployment.folder.exists():
        shutil.move(deployment.folder, tmp_path / "retired")
