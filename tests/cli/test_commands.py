import json
import os
import re
import subprocess
import sys

import pytest
from airflow.cli.cli_parser import get_parser
from airflow.timetables.base import TimeRestriction

from airflow_lakeflow_triggers import load_factory
from tests.jobs.adf.test_factories import SCHEDULE, SETTINGS, WINDOW, trigger
from tests.jobs.bundle.test_bundles import jobs
from tests.support import ROOT, append_rows, write

JOBS = """
resources:
  jobs:
    nightly:
      schedule: {quartz_cron_expression: "0 30 2 * * ?", timezone_id: America/New_York}
      tasks: &tasks [{task_key: t, condition_task: {op: EQUAL_TO, left: a, right: "${var.v}"}}]
    landing:
      trigger: {file_arrival: {url: /Volumes/a/b/c/in}}
      tasks: *tasks
    days:
      trigger: {tumbling_window: {start: 2026-01-01, size: 1 day, end: "2026-01-31T23:59"}}
      tasks: *tasks
"""


@pytest.fixture
def lakeflow(capsys):
    def run(*arguments):
        args = get_parser().parse_args(["lakeflow", *map(str, arguments)])
        capsys.readouterr()
        try:
            code = args.func(args) or 0
        except SystemExit as stop:
            code = stop.code
        printed = capsys.readouterr().out
        return code, json.loads(printed) if "--json" in arguments and printed else printed

    return run


def test_check_prints_one_json_document_and_needs_no_database(tmp_path):
    write(tmp_path / "jobs.yml", JOBS)
    command = [sys.executable, "-m", "airflow", "lakeflow", "check", "jobs.yml", "--var", "v=1", "--json"]
    done = subprocess.run(
        command, cwd=tmp_path, env={**os.environ, "AIRFLOW_HOME": str(tmp_path / "home")}, capture_output=True
    )
    report = json.loads(done.stdout)
    assert done.returncode == 1
    assert report["jobs"][0] == {
        "name": "nightly",
        "dag_id": "nightly",
        "trigger": "At 02:30, every day (America/New_York)",
        "tasks": ["t"],
    }
    assert [(each["kind"], each["job"], each["file"], each["line"]) for each in report["findings"]] == [
        ("warning", "nightly", "jobs.yml", 4),
        ("setting", "landing", "jobs.yml", 8),
        ("warning", "days", "jobs.yml", 10),
    ]
    assert "clocks skip 02:30" in report["findings"][0]["message"]
    assert "partial last window" in report["findings"][2]["message"]
    assert not (tmp_path / "home" / "airflow.db").exists()


def test_init_lists_what_is_needed_and_uncommenting_it_makes_check_pass(lakeflow, tmp_path):
    write(tmp_path / "jobs.yml", JOBS)
    assert lakeflow("init", tmp_path)[0] == 0
    file = tmp_path / "lakeflow.yml"
    assert {each["kind"] for each in lakeflow("check", tmp_path, "--json")[1]["findings"]} == {
        "setting",
        "warning",
    }
    edited = re.sub(r"(?m)^( +)# ", r"\1", file.read_text())
    file.write_text(edited)
    code, report = lakeflow("check", tmp_path)
    assert (code, "3 of 3 ready" in report, "unpausing starts 30 runs" in report) == (0, True, True)
    assert "is left as it is" in lakeflow("init", tmp_path)[1]
    assert file.read_text() == edited


def test_next(lakeflow, tmp_path):
    file = write(tmp_path / "jobs.yml", JOBS)
    _, report = lakeflow("next", file, "--after", "2026-01-30", "-n", 2, "--json")
    assert {job["name"]: job["next"] for job in report["jobs"]} == {
        "nightly": ["2026-01-30T07:30:00+00:00", "2026-01-31T07:30:00+00:00"],
        "landing": [],
        "days": ["2026-01-31T00:00:00+00:00"],
    }
    assert 'Did you mean "nightly"' in lakeflow("next", file, "--job", "nigthly")[0]


@pytest.mark.parametrize("example", ["orders", "report", "factory"])
def test_examples_are_ready(lakeflow, example):
    code, report = lakeflow("check", ROOT / "dags_examples" / example, "--json")
    assert (code, report["findings"], bool(report["jobs"])) == (0, [], True)


FACTORY = {**SETTINGS, "connections": {"adf": "adf"}}
ENDED = {"recurrence": {**SCHEDULE["recurrence"], "endTime": "2024-06-01T00:00:00"}}


@pytest.mark.parametrize(
    ("files", "path", "reason"),
    [
        ({"lakeflow.yml": {}}, "", "no job or trigger here"),
        ({"databricks.yml": {"python": {"resources": ["resources:load"]}}}, "", "jobs that Python code defines"),
        ({"a.DataPipeline/.schedules": {"schedules": []}}, "", "Fabric"),
        ({"a.DataPipeline/.schedules": {"schedules": []}}, "a.DataPipeline/.schedules", "Fabric"),
        ({"a.yml": jobs(a={}), "lakeflow.yml": {"jobs": {"a": {"skip": True}}}}, "", "no job or trigger here"),
        ({"trigger/t.json": trigger("Schedule", SCHEDULE, [])}, "", "it has no pipeline"),
        ({"trigger/t.json": trigger("Schedule", ENDED), "lakeflow.yml": FACTORY}, "", "no time to come"),
        ({"trigger/t.json": trigger("TumblingWindow", {**WINDOW, "endTime": "2021-01-01T00:07:00Z"}), "lakeflow.yml": FACTORY}, "", "no window left"),
        ({"a.yml": jobs(a={"schedule": {"quartz_cron_expression": "0 0 0 1 1 ? 2020"}})}, "", "no time to come"),
        ({"a.yml": jobs(a={"trigger": {"file_arrival": {"url": "/in"}}, "max_concurrent_runs": 0})}, "", "every run is skipped"),
        ({"a.yml": jobs(a={"trigger": {"file_arrival": {"url": "/in", "pattern": "*.tmp"}}})}, "", "ignore"),
        ({"trigger/t.json": trigger("Schedule", SCHEDULE), "lakeflow.yml": SETTINGS}, "", "which factory runs its pipelines"),
    ],
)  # fmt: skip
def test_check_fails_where_nothing_loads_or_nothing_would_run(lakeflow, tmp_path, files, path, reason):
    for name, content in files.items():
        write(tmp_path / name, json.dumps(content))
    code, report = lakeflow("check", tmp_path / path)
    assert (code, reason in report, bool(re.search(r"(?m)^0 of . ready", report))) == (1, True, True)


@pytest.mark.parametrize(("extra", "code"), [({}, 1), ({"factory_name": "f", "resource_group_name": "g"}, 0)])
def test_connection_in_the_environment_may_name_the_factory(lakeflow, tmp_path, monkeypatch, extra, code):
    monkeypatch.setenv("AIRFLOW_CONN_ADF", json.dumps({"conn_type": "azure_data_factory", "extra": extra}))
    write(tmp_path / "trigger" / "t.json", json.dumps(trigger("Schedule", SCHEDULE)))
    write(tmp_path / "lakeflow.yml", json.dumps({**FACTORY, "cutover": "2999-01-01"}))
    assert lakeflow("check", tmp_path)[0] == code
    assert lakeflow("next", tmp_path, "--json")[1]["jobs"][0]["next"][0].startswith("2999-01")


def test_probe(lakeflow, tmp_path):
    write(tmp_path / "in" / "old.csv", age=10**8)
    write(tmp_path / "in" / "new\x1b[2J.csv")
    append_rows(tmp_path / "table")
    assert len(lakeflow("probe", tmp_path / "in", "--json")[1]["changes"]) == 2
    _, printed = lakeflow("probe", tmp_path / "in", "--since", "2026-01-01")
    assert ("new\\x1b[2J.csv" in printed, "old.csv" in printed) == (True, False)
    assert lakeflow("probe", tmp_path / "table", "--table", "--json")[1]["changes"][0]["operation"] == "WRITE"
    assert "Watch the folder that holds the file" in lakeflow("probe", tmp_path / "in" / "old.csv")[0]
    assert "no file system reads" in lakeflow("probe", "nothing://a")[0]
    assert "is not a time" in lakeflow("probe", tmp_path, "--since", "yesterday")[0]


@pytest.mark.parametrize("end", ["9999-12-31T23:59:59Z", "9999-12-31T23:59:59.9999999-05:00"])
@pytest.mark.parametrize("frequency", ["Hour", "Month"])
@pytest.mark.parametrize(
    ("kind", "zone"),
    [("TumblingWindow", None), ("Schedule", "Pacific Standard Time"), ("Schedule", "Tokyo Standard Time")],
)
def test_trigger_may_end_on_the_calendars_last_day(lakeflow, tmp_path, kind, zone, frequency, end):
    fields = {"frequency": frequency, "interval": 1, "startTime": "2026-01-01T00:00:00Z", "endTime": end}
    fields = {"recurrence": {**fields, "timeZone": zone, "endTime": end[:19]}} if zone else fields
    write(tmp_path / "trigger" / "t.json", json.dumps(trigger(kind, fields)))
    write(tmp_path / "lakeflow.yml", json.dumps({**SETTINGS, "connections": {"adf": "adf"}}))
    assert [lakeflow(command, tmp_path)[0] for command in ("check", "init")] == [0, 0]
    assert len(lakeflow("next", tmp_path, "-n", 2, "--json")[1]["jobs"][0]["next"]) == 2
    timetable = load_factory(tmp_path)["t"].timetable
    assert (
        type(timetable)
        .deserialize(timetable.serialize())
        .next_dagrun_info(
            last_automated_data_interval=None, restriction=TimeRestriction(None, None, catchup=True)
        )
    )
