"""Each limit is refused by name, in a process with little memory and little CPU time."""

import json
import resource
import subprocess
import sys

import pytest

from tests.jobs.reading.test_documents import BOMB
from tests.support import ROOT

pytestmark = pytest.mark.servers

TASKS = [{"task_key": f"t{n}", "spark_python_task": {"python_file": "t.py"}} for n in range(50_000)]
READ = "import sys; from airflow_lakeflow_triggers.jobs.project import read_project; print(read_project(sys.argv[1], {}).all_findings)"
ENDLESS = """
import itertools
from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.sources.base import BEGINNING
from airflow_lakeflow_triggers.sources.files import FileSource
from airflow_lakeflow_triggers.sources.opening import Opening
from airflow_lakeflow_triggers.sources.stores.base import Store

class Endless(Store):
    def walk(self, skip):
        return ((f"day={n % 999}/part-{n:012}.parquet", n << 64) for n in itertools.count())

spec = FileArrival("/in")
FileSource(Opening(spec.places[0], [spec], None), Endless()).poll({}, BEGINNING)
"""


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (512 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    done = subprocess.run(
        [sys.executable, "-c", *arguments], cwd=ROOT, capture_output=True, text=True, preexec_fn=cap
    )
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.yml", lambda: "a: " + "x" * 21_000_000, "larger than 20 MB"),
        ("a.yml", lambda: BOMB, "more than 1,000,000 values"),
        ("a.yml", lambda: "a:\n" + "- {}\n" * 3_000_000, "more than 1,000,000 values"),
        ("a.json", lambda: '{"a": [' + "{}," * 6_000_000 + "1]}", "more than 1,000,000 values"),
        ("a.yml", lambda: "- " * 5_000_000, "more than 100 levels"),
        ("a.json", lambda: "[" * 10_000_000, "more than 100 levels"),
        ("a.json", lambda: json.dumps({"tasks": TASKS}), "more than 1,000 items"),
    ],
)
def test_definition_past_a_limit(tmp_path, name, make, message):
    (tmp_path / name).write_text(make())
    assert message in capped(READ, tmp_path / name)


def test_folder_past_the_limit():
    assert "more than 2,000,000 files, the limit" in capped(ENDLESS)
