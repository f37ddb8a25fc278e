"""``Watch``, ``SqlCondition`` and ``JobCompletion``: as triggers, as sensors and in a job's file."""

import json
import sqlite3
from contextlib import closing

import pytest

from demo.sandbox import wait_for
from tests.support import write


@pytest.fixture
def database(dag):
    dag.connect("db", "sqlite", host=str(dag.data / "db"))
    with closing(sqlite3.connect(dag.data / "db", isolation_level=None)) as session:
        session.execute("CREATE TABLE t (id)")
        yield session.execute


def test_function_and_condition_start_runs_and_sensors_wait_for_them(dag, airflow, database):
    module = "import json\n\ndef versions(file):\n    return json.load(open(file))\n"
    write(airflow.dags / "own_source.py", module)
    write(dag.data / "versions", json.dumps({"a": 1}))
    dag.deploy("""
        arguments = {"file": str(DATA / "versions")}
        with LakeflowDag(ID + "_rows", SqlCondition(ID + "_db", "SELECT id FROM t", poll_interval=1)):
            EmptyOperator(task_id="work")
        with LakeflowDag(ID, Watch("own_source:versions", arguments, poll_interval=1)):
            WatchSensor(task_id="all", function="own_source:versions", arguments=arguments)
            SqlConditionSensor(task_id="rows", conn_id=ID + "_db", query="SELECT id FROM t", poke_interval=1)
    """)
    airflow.watching(dag.id)
    write(dag.data / "draft", json.dumps({"a": 1, "b": 2})).replace(dag.data / "versions")
    [run] = wait_for(dag.runs, "a run")
    wait_for(lambda: dag.states(run)["rows"] == "deferred", "the sensor to wait")
    database("INSERT INTO t VALUES (5)")
    assert dag.batches(field="key") == [["b"]]
    assert [each["key"] for each in airflow.xcom(run, "all")] == ["a", "b"]
    assert airflow.xcom(run, "rows") == [{"first_row": {"id": 5}}]
    assert dag.batches(suffix="_rows", field="first_row") == [[{"id": 5}]]


def test_completion_during_a_pause_starts_a_run_and_ends_a_sensor(dag, airflow):
    dag.deploy("""
        with DAG(ID + "_up"):
            EmptyOperator(task_id="work")
        with DAG(ID + "_sensor"):
            JobCompletionSensor(task_id="wait", dag_ids=ID + "_up", poke_interval=1)
        with LakeflowDag(ID, JobCompletion(ID + "_up", poll_interval=1), is_paused_upon_creation=True):
            EmptyOperator(task_id="work")
    """)
    sensing = dag.trigger("_sensor")
    wait_for(lambda: dag.states(sensing)["wait"] == "deferred", "the sensor to wait")
    upstream = dag.trigger("_up")["dag_run_id"]
    dag.finished(suffix="_sensor")
    assert [each["run_id"] for each in airflow.xcom(sensing, "wait")] == [upstream]
    dag.pause(False)
    dag.file.touch()
    assert dag.batches(field="run_id") == [[upstream]]


def test_jobs_condition_skips_a_time_and_holds_back_a_completion(dag, airflow, database):
    jobs = """
        resources:
          jobs:
            up:
              triggers:
                - schedule: {quartz_cron_expression: "0/10 * * * * ?", timezone_id: UTC}
                  sql_condition: {warehouse_id: w, file: {path: first.sql}}
              tasks: [{task_key: t, condition_task: {op: EQUAL_TO, left: a, right: a}}]
            down:
              trigger:
                job_completion: {jobs: [{job_id: "${resources.jobs.up.id}"}], poll_interval: 1}
                sql_condition: {warehouse_id: w, file: {path: second.sql}, poll_interval: 1}
              tasks:
                - task_key: t
                  spark_python_task:
                    python_file: save.py
                    parameters: ["{{job.trigger.type}}", "{{job.trigger.job_completion.completed_jobs}}"]
    """
    files = {
        "a.job.yml": jobs,
        "first.sql": "SELECT '{{ 1 / 0 }}' FROM t WHERE id = 1;",
        "second.sql": "SELECT * FROM t WHERE id = 2",
        "save.py": "import json, sys\njson.dump(sys.argv[1:], open('DATA/given', 'w'))",
        "lakeflow.yml": "connections: {sql: ID_db}",
    }
    dag.deploy_bundle(files, "up", "down")
    airflow.watching(f"{dag.id}_down")
    assert dag.states(dag.finished(suffix="_up")[0])["t"] == "skipped"
    database("INSERT INTO t VALUES (1)")
    wait_for(
        lambda: any(dag.states(run)["t"] == "success" for run in dag.runs("success", suffix="_up")), "a run"
    )
    database("DELETE FROM t")
    manual = dag.trigger("_up")
    wait_for(lambda: dag.state_of(manual) == "success", "the manual run")
    assert (dag.states(manual)["t"], dag.runs(suffix="_down")) == ("success", [])

    database("INSERT INTO t VALUES (2)")
    run = dag.finished(suffix="_down")[0]
    completed = [each["run_id"] for each in airflow.xcom(run, "changes")]
    ran = [
        each["dag_run_id"] for each in dag.runs("success", suffix="_up") if dag.states(each)["t"] == "success"
    ]
    assert completed
    assert set(completed) <= set(ran)
    kind, listed = json.loads((dag.data / "given").read_text())
    assert (kind, json.loads(listed)[0]["job_id"]) == ("job_completion", f"{dag.id}_up")
