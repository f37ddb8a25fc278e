"""Keeps every test away from the user's own Airflow and from the network."""

import atexit
import json
import os
import shutil
import sqlite3
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.deployment"]

HOME = tempfile.mkdtemp(prefix="lakeflow-tests-")
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
for name in [name for name in os.environ if name.startswith(("AIRFLOW", "AWS_", "AZURE_", "DATABRICKS_"))]:
    del os.environ[name]
os.environ.update(
    AIRFLOW_HOME=HOME,
    AIRFLOW__CORE__LOAD_EXAMPLES="False",
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="true",
)

# A worker of pytest-xdist has no main file, and PySpark takes that to mean that it is running its own doctests.
vars(sys.modules["__main__"]).setdefault("__file__", "pytest")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Begin with the files that may take longest, so that no worker is left with one at the end."""
    longest = Counter()
    for item in items:
        if limit := item.get_closest_marker("timeout"):
            longest[item.path] = max(longest[item.path], limit.args[0])
    items.sort(key=lambda item: -longest[item.path])


@pytest.fixture
def sql(tmp_path, monkeypatch):
    """Run statements in a SQLite database with a table t, which is the Airflow connection "db"."""
    monkeypatch.setenv("AIRFLOW_CONN_DB", json.dumps({"conn_type": "sqlite", "host": str(tmp_path / "db")}))
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as session:
        session.execute("CREATE TABLE t (id, at)")
        yield session.execute


@pytest.fixture(scope="session")
def corpus():
    folder = Path(__file__).parents[2] / "shared" / "corpus"
    if not folder.is_dir():
        pytest.skip("the corpus of public files is not beside this checkout")
    return folder
