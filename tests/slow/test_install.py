"""The package as users get it: away from the checkout, with nothing but its own dependencies."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from demo.sandbox import Sandbox
from tests.support import ROOT, write

pytestmark = pytest.mark.servers

JOB = """
resources:
  jobs:
    copy:
      trigger: {file_arrival: {url: %s}}
      tasks: [{task_key: copy, spark_python_task: {python_file: ../copy_files.py, parameters: ["{{job.trigger.changes}}"]}}]
"""
SCRIPT = "import json, shutil, sys\nfor each in json.loads(sys.argv[1]): shutil.copy(each['path'], 'copied')"
STUB = (
    "# An Airflow DAG file.\nfrom airflow_lakeflow_triggers import load_jobs\nglobals().update(load_jobs(%r))"
)


def uv(*arguments):
    subprocess.run([Path(sys.executable).with_name("uv"), "--quiet", *arguments], check=True)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_package_runs_a_file_triggered_job(tmp_path, origin, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    source = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path / "dist", ROOT)
        [source] = (tmp_path / "dist").glob("*.whl")
    uv("venv", "--python", sys.executable, tmp_path / "env")
    uv("pip", "install", "--python", tmp_path / "env", "--constraints", ROOT / "constraints.txt", source)

    sandbox = Sandbox.create(tmp_path / "airflow", tmp_path / "env" / "bin" / "python")
    write(tmp_path / "copy_files.py", SCRIPT)
    write(
        sandbox.dags / "jobs.py", STUB % str(write(tmp_path / "jobs" / "copy.yml", JOB % (tmp_path / "in")))
    )
    with sandbox as airflow:
        airflow.watching("copy")
        write(tmp_path / "in" / "a.csv", "content")
        assert airflow.finished("copy")[0]["state"] == "success"
        assert "copy" in airflow.client.get("/lakeflow/").text
    assert (tmp_path / "copied").read_text() == "content"
    shutil.rmtree(tmp_path / "env")


def test_demo():
    done = subprocess.run(["make", "demo"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for shown in (
        "a created file",
        "a modified file",
        "commit 1 to main.shop.orders",
        "coffee    12",
        "daily_roll_up ran",
    ):
        assert shown in done.stdout
