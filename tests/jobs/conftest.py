import json
import time
from textwrap import dedent
from types import SimpleNamespace

import pytest
from databricks.sdk.service import jobs

from airflow_lakeflow_triggers.jobs.project import read_project
from tests.fakes.databricks import FakeDatabricks
from tests.fakes.http import serve
from tests.jobs.worker import Task
from tests.support import write


@pytest.fixture
def read(tmp_path):
    """Write some files, as text or as JSON, and read them as a project."""

    def read_files(files, only=None, **settings):
        for name, content in files.items():
            write(
                tmp_path / name,
                dedent(content).lstrip("\n") if isinstance(content, str) else json.dumps(content, indent=1),
            )
        return read_project(tmp_path, settings, only)

    return read_files


@pytest.fixture
def task_of():
    return Task


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that the worker sleeps, without sleeping them."""
    slept = []
    monkeypatch.setattr(
        "airflow_lakeflow_triggers.hooks.remote.time",
        SimpleNamespace(sleep=slept.append, monotonic=lambda: time.monotonic() + sum(slept)),
    )
    return slept


@pytest.fixture
def databricks(monkeypatch):
    fake = FakeDatabricks({7: jobs.JobSettings(name="seven")})
    with serve(fake) as port:
        connection = {
            "conn_type": "databricks",
            "host": "127.0.0.1",
            "port": port,
            "schema": "http",
            "password": "dummy-token",
        }
        monkeypatch.setenv("AIRFLOW_CONN_DATABRICKS_DEFAULT", json.dumps(connection))
        yield fake
    assert fake.faults == []
