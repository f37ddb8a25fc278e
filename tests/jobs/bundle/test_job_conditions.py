"""``job_completion`` and ``sql_condition``. Where a trigger is valid, the vendor SDK's models write it."""

import re

import pytest
from databricks.sdk.service import jobs

from airflow_lakeflow_triggers import JobCompletion, SqlCondition
from airflow_lakeflow_triggers.jobs.building import build_dag
from airflow_lakeflow_triggers.specs.data import load_trigger
from tests.support import findings, plans

TASKS = [{"task_key": "t", "condition_task": {"op": "EQUAL_TO", "left": "1", "right": "1"}}]
HOURLY = {"periodic": {"interval": 1, "unit": "HOURS"}}
FILE = {"sql_condition": {"warehouse_id": "w1", "file": {"path": "ready.sql"}}}


@pytest.fixture
def read_trigger(read):
    def read_it(trigger, **settings):
        both = {"up": {"tasks": TASKS}, "down": {"tasks": TASKS, "trigger": trigger}}
        bundle = {
            "bundle": {"name": "b"},
            "variables": {"up": {"lookup": {"job": "x"}}},
            "resources": {"jobs": both},
        }
        return read({"databricks.yml": bundle, "ready.sql": "\ufeffSELECT '{{ 1 }}';\r\n"}, **settings)

    return read_it


def after(*job_ids, status=None):
    monitored = [jobs.JobCompletionTriggerConfigurationMonitoredJob("11", each) for each in job_ids]
    status = status and jobs.JobCompletionTriggerConfigurationIfStatus(status)
    return jobs.TriggerSettings(
        job_completion=jobs.JobCompletionTriggerConfiguration(monitored, status)
    ).as_dict()


@pytest.mark.parametrize(
    ("trigger", "settings", "expected"),
    [
        (
            after("${resources.jobs.up.id}", status="DONE"),
            {"dag_id_prefix": "x_"},
            JobCompletion("x_up", "DONE"),
        ),
        (after("7"), {"ids": {"jobs.up": 7}}, JobCompletion("up")),
        (
            after("7", "${resources.jobs.up.id}"),
            {"connections": {"databricks": "d"}},
            JobCompletion("up", job_ids=7, conn_id="d"),
        ),
        (
            after("${resources.jobs.up.id}"),
            {"connections": {"databricks": "d"}, "ids": {"jobs.up": 7}, "jobs": {"up": {"skip": True}}},
            JobCompletion(job_ids=7, conn_id="d"),
        ),
        (
            after("7"),
            {"connections": {"workspaces": {"11": "far"}}},
            JobCompletion(job_ids=7, job_conn_ids={7: "far"}),
        ),
    ],
)
def test_upstream_is_its_dag_if_it_has_one_and_else_the_job_in_databricks(
    read_trigger, trigger, settings, expected
):
    project = read_trigger(trigger, **settings)
    [found] = plans(project)["down"].triggers
    assert findings(project) == []
    assert found.spec.to_json() == expected.to_json()
    build_dag(plans(project)["down"])


def test_exported_job_that_now_runs_here_is_not_waited_for_in_databricks_in_silence(read):
    exports = {
        "lakeflow.yml": "files: ['*.json']",
        "up.json": {"job_id": 7, "settings": {"name": "up", "tasks": TASKS}},
        "down.json": {"name": "down", "tasks": TASKS, "trigger": after("7")},
    }
    [found] = findings(read(exports, connections={"databricks": "d"}), "setting")
    assert 'that is "up", which now runs here' in found


@pytest.mark.parametrize(
    ("written", "connections", "expected"),
    [
        (FILE["sql_condition"], {"sql": "db"}, SqlCondition("db", "SELECT '{{ 1 }}';\n")),
        (
            jobs.SqlConditionConfiguration(
                "w1", sql_query_id="q", trigger_mode=jobs.SqlConditionTriggerMode.RESULT_VALUE_CHANGES
            ).as_dict(),
            {"sql": "db", "databricks": "d"},
            SqlCondition("d", query_id="q", warehouse_id="w1", trigger_mode="RESULT_VALUE_CHANGES"),
        ),
        (
            jobs.SqlConditionConfiguration("w1", jobs.SqlConditionFile("/Workspace/a.sql")).as_dict(),
            {"databricks": "d"},
            SqlCondition("d", workspace_file="/Workspace/a.sql", warehouse_id="w1"),
        ),
    ],
)
def test_condition_of_a_clock_is_its_runs_first_task(read_trigger, written, connections, expected):
    project = read_trigger({**HOURLY, "sql_condition": written}, connections=connections)
    plan = plans(project)["down"]
    assert (findings(project), plan.triggers[0].condition.to_json()) == ([], expected.to_json())
    assert plan.triggers[0].describe().endswith(", if its sql_condition holds")
    assert [task.task_id for task in build_dag(plan).roots] == ["lakeflow.condition"]


def test_condition_may_be_a_trigger_by_itself_also_with_a_cutover(read_trigger):
    [found] = plans(read_trigger(FILE, connections={"sql": "db"}, cutover="2027-01-01"))["down"].triggers
    assert (type(load_trigger(found.spec.dump())), found.condition) == (SqlCondition, None)


def test_condition_of_a_data_trigger_holds_its_changes(read_trigger):
    project = read_trigger({"file_arrival": {"url": "/data/in"}, **FILE}, connections={"sql": "db"})
    dag = build_dag(plans(project)["down"])
    assert dag.timetable.description.endswith("and When a query returns rows")
    assert "lakeflow.condition" not in dag.task_ids


@pytest.mark.parametrize(
    ("trigger", "expected"),
    [
        ({"job_completion": {}}, "invalid .*waits for nothing"),
        (after("${resources.jobs.down.id}"), "invalid .*waits for itself"),
        (after("up"), "invalid .*must be a job's id"),
        (after("7"), "setting .*the job 7 is not known here"),
        (after("${var.up}"), r"setting .*\$\{var.up\}"),
        (
            {"job_completion": {**after("${resources.jobs.up.id}")["job_completion"], "if_status": "OK"}},
            "invalid .*if_status",
        ),
        ({**HOURLY, "sql_condition": {"warehouse_id": "w1"}}, "invalid .*one of file and sql_query_id"),
        ({**HOURLY, **FILE}, "setting .*Set connections.sql"),
        ({**HOURLY, "sql_condition": {"sql_query_id": "q"}}, "setting .*Set connections.databricks"),
        ({**HOURLY, "sql_condition": {"file": {"path": "none.sql"}}}, "invalid .*none.sql cannot be read"),
        ({**HOURLY, "sql_condition": {"file": {"path": "/Workspace/a.sql"}}}, "setting .*workspace_paths"),
        ({"continuous": {}, **FILE}, "invalid .*cannot hold back a continuous job"),
    ],
)
def test_trigger_that_cannot_work_is_a_finding_and_no_dag(read_trigger, trigger, expected):
    project = read_trigger(trigger)
    [found] = findings(project)
    assert re.match(expected, found)
    assert "down" not in plans(project)
