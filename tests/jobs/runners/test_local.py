import json
import signal
import subprocess
import sys

import psutil
import pytest

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runners.call import WITHHELD, TaskCall
from demo.sandbox import wait_for


def test_python_file_gets_its_arguments_as_text_and_no_job_parameters(run):
    task = {
        "spark_python_task": {
            "python_file": "src/a.py",
            "parameters": ["{{job.parameters.day}}", "$(id); 'x'"],
        },
        "new_cluster": {"spark_env_vars": {"A": "b"}},
    }
    files = {
        "src/a.py": "import os, sys, sibling\nprint(__name__, sys.argv[1:], os.environ['A'], end='')",
        "src/sibling.py": "",
    }
    assert run(task, files)[1] == ["""__main__ ['2027-01-05', "$(id); 'x'"] b"""]


def test_failure_names_the_notebooks_own_line(run, caplog):
    with pytest.raises(LakeflowError, match=r"exited with 1\. ZeroDivisionError"):
        run(
            {"notebook_task": {"notebook_path": "a.py"}},
            {"a.py": "# Databricks notebook source\nx = 0\n# COMMAND ----------\n\n1 / x\n"},
        )
    assert any('a.py", line 5' in line for line in caplog.messages)


@pytest.mark.parametrize(("written", "who"), [('"you"', "you"), ("you#1  # It's shared.", "you#1")])
def test_notebook_runs_another_with_widgets_and_exits(run, written, who):
    cells = [
        "%md # Title",
        "%pip install x",
        f"%run /Workspace/Shared/lib $who={written}",
        "try:\n  dbutils.notebook.exit(greet())\nexcept Exception: pass",
        "1 / 0",
    ]
    files = {
        "a.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": [each]} for each in cells]}),
        "shared/lib.py": "\ufeff# Databricks notebook source\r\ndbutils.widgets.text('day', 'unused')\r\n# COMMAND ----------\r\n"
        "# MAGIC %python\r\n# MAGIC def greet(): return dbutils.widgets.get('who') + dbutils.widgets.get('day')\r\n",
    }
    output, log = run(
        {"notebook_task": {"notebook_path": "a"}},
        files,
        {"day": "{{job.id}}"},
        workspace_paths={"/Shared": "shared"},
    )
    assert output == who + "{{job.id}}"
    assert "Not run: %pip install x" in log[0]


def test_exclamation_mark_makes_one_line_a_command(run):
    source = '!echo \\\n  a\nif True:\n    !echo b\nprint("""\n!c""".strip())\n%pip install x \\\n  y'
    assert run({"notebook_task": {"notebook_path": "a.py"}}, {"a.py": source})[1][-3:] == ["a", "b", "!c"]


def test_value_that_held_a_secret_fails_the_task_that_reads_it(run, monkeypatch):
    monkeypatch.setattr(TaskCall, "task_values", lambda *_: {"ok": 1, "path": f"s3://{WITHHELD}/in"})
    source = "get = dbutils.jobs.taskValues.get\nassert get('t', 'ok') == get('t', 'no', 1)\nget('t', 'path')"
    with pytest.raises(LakeflowError, match='"path" held a secret'):
        run({"notebook_task": {"notebook_path": "a.py"}}, {"a.py": source})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("# MAGIC %scala\n# MAGIC 1", "%scala cell cannot run"),
        ("dbutils.fs.mount('a', 'b')", "only on Databricks"),
        ("# MAGIC %run ./a", "circle"),
        ("# Databricks notebook source\n# MAGIC %sh -e\n# MAGIC false\n# MAGIC true", "exit status 1"),
        ("path = 'a'\n!rm {path}", "would paste path"),
        ("# MAGIC %run 'a", "a.py:1: %run has a quote"),
        ("# MAGIC %sql\n# MAGIC SELECT * FROM ${day}.orders", r"Write :day, or IDENTIFIER"),
    ],
)
def test_what_only_databricks_has_fails_by_name(run, source, message):
    with pytest.raises(LakeflowError, match=message):
        run({"notebook_task": {"notebook_path": "a.py"}}, {"a.py": source})


def test_wheel_entry_point_gets_job_parameters_over_its_own(run):
    files = {
        "tool.py": "import sys\ndef go(): print(sys.argv[1:])",
        "my_tool-1.dist-info/METADATA": "Name: my-tool\nVersion: 1",
        "my_tool-1.dist-info/entry_points.txt": "[packages]\nmain = tool:go",
    }
    task = {
        "python_wheel_task": {
            "package_name": "my_tool",
            "entry_point": "main",
            "named_parameters": {"day": "own", "n": 1},
        }
    }
    assert run(task, files)[1] == ["['--n=1', '--day=2027-01-05']"]


@pytest.mark.parametrize(
    ("job", "profiles"),
    [(None, "shop/p"), ({"git_source": {"git_url": "u", "git_provider": "gitHub", "git_branch": "b"}}, "p")],
)
def test_dbt_finds_its_profiles_and_keeps_each_value_as_one_argument(run, tmp_path, job, profiles):
    fake_dbt = '#!/bin/sh\nprintf "[%s]" "$@" "${PWD##*/}" "$DBT_PROFILES_DIR"'
    task = {
        "dbt_task": {
            "commands": ["dbt run --vars {{job.parameters.day}}"],
            "project_directory": "./shop",
            "profiles_directory": "p",
        }
    }
    _, log = run(task, {"bin/dbt": fake_dbt, "shop/a": ""}, {"day": "a b; id"}, job, python="bin/python")
    assert log == [f"[run][--vars][a b; id][shop][{tmp_path / profiles}]"]


def test_process_and_its_children_die_when_the_task_is_killed_outright():
    script = """
import logging
from airflow_lakeflow_triggers.jobs.runners.local.process import run_process
run_process(["sh", "-c", "sleep 300 & sleep 300"], "/", {}, logging.getLogger())
"""
    with subprocess.Popen([sys.executable, "-c", script]) as task:
        family = psutil.Process(task.pid)
        wait_for(
            lambda: [each.name() for each in family.children(True)].count("sleep") == 2,
            "the command",
            30,
            0.05,
        )
        children = family.children(recursive=True)
        task.send_signal(signal.SIGKILL)
    assert wait_for(
        lambda: all(not each.is_running() or each.status() == "zombie" for each in children),
        "their end",
        10,
        0.05,
    )


def test_parameters_and_dbutils_fs_follow_locations(run, tmp_path):
    source = """
fs, volume = dbutils.fs, "/Volumes/c/s/v"
assert open(dbutils.widgets.get("file")).read() == fs.head(f"dbfs:{volume}/in/a.txt") == "text"
fs.put(f"{volume}/in/b.txt", "é")
fs.mv(f"{volume}/in", f"{volume}/done", True)
assert not fs.rm(f"{volume}/in")
for attempt in (lambda: fs.put(f"{volume}/done/a.txt", ""), lambda: fs.rm(f"{volume}/done"), lambda: fs.mv(f"{volume}/done/a.txt", f"{volume}/done")):
    try:
        attempt()
    except OSError as error:
        print(type(error).__name__)
dbutils.notebook.exit([(each.path, each.size) for each in fs.ls(f"{volume}/done")])
"""
    task = {
        "notebook_task": {"notebook_path": "a.py", "base_parameters": {"file": "/Volumes/c/s/v/in/a.txt"}}
    }
    output, log = run(task, {"a.py": source, "data/in/a.txt": "text"}, locations={"/Volumes/c/s/v": "data"})
    assert output == str([("dbfs:/Volumes/c/s/v/done/a.txt", 4), ("dbfs:/Volumes/c/s/v/done/b.txt", 2)])
    assert log == ["FileExistsError", "OSError", "OSError"]


def test_missing_library_stops_the_task_before_its_first_line(run, tmp_path):
    task = {"notebook_task": {"notebook_path": "a.py"}, "libraries": [{"pypi": {"package": "pytest<1"}}]}
    with pytest.raises(LakeflowError, match=r"pytest<1 is at .* set install_libraries"):
        run(task, {"a.py": "open('ran', 'w')"})
    assert not (tmp_path / "ran").exists()
