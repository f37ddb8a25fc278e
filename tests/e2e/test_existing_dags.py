"""What an existing DAG keeps: its decorators, operators, schedule and classes, and how it is tested."""

import json
import subprocess

from demo.sandbox import path_of, wait_for
from tests.deployment import RESCHEDULE_SECONDS
from tests.support import write

AWKWARD = """{{ 6 * 7 }} $(echo run) `echo run`; 'a' "b".sh"""


def test_decorated_dag_gives_classic_operators_a_files_name_as_it_is(dag, airflow):
    file = str(write(dag.data / AWKWARD))
    dag.deploy("""
        from airflow.providers.standard.operators.bash import BashOperator
        from airflow.providers.standard.operators.python import PythonOperator
        from airflow.sdk import ObjectStoragePath

        class Scripts(FileArrival):
            pattern = "*.sh"
            team: str = "sales"

        @lakeflow_dag(ID, trigger=Scripts(ObjectStoragePath(f"file://{DATA}")))
        def existing():
            BashOperator.partial(task_id="each", bash_command='echo "$CHANGE_PATH"').expand(
                env=dag_changes().map(change_as_env)
            )
            BashOperator(task_id="json", bash_command='echo "$ALL"', env={"ALL": changes_as_json()})
            PythonOperator(task_id="paths", python_callable=lambda paths: paths, op_args=[changed_paths()])

        existing()
    """)
    assert dag.batches() == [[AWKWARD]]
    [run] = dag.runs()
    assert airflow.xcom(run, "each", map_index=0) == file
    assert [change["path"] for change in json.loads(airflow.xcom(run, "json"))] == [file]
    assert airflow.xcom(run, "paths") == [file]


def test_trigger_as_the_schedule_of_a_plain_dag_says_what_to_write(dag):
    dag.write("DAG(ID, schedule=FileArrival(DATA))")
    [error] = wait_for(dag.import_errors, "the import error")
    assert "Write LakeflowDag(..., trigger=FileArrival(...))" in error


def test_clock_and_window_classes_of_a_dags_own_file_start_runs(dag):
    dag.deploy("""
        class NewYear(Cron):
            def __init__(self, year):
                super().__init__(f"0 0 0 1 1 ? {year}", backfill_from="2020-01-01")

        class Daily(TumblingWindow):
            size = "1 day"

        with LakeflowDag(ID, NewYear(2025)):
            EmptyOperator(task_id="work")
        with LakeflowDag(ID + "_daily", Daily("2025-03-01", end="2025-03-02")):
            EmptyOperator(task_id="work")
    """)
    runs = [*dag.finished(), *dag.finished(suffix="_daily")]
    assert [(run["logical_date"][:10], run["state"]) for run in runs] == [
        ("2025-01-01", "success"),
        ("2025-03-01", "success"),
    ]


def test_mapped_sensor_obeys_default_args_and_a_rendered_secret_is_not_kept(dag, airflow):
    defaults = {"mode": "reschedule", "poke_interval": RESCHEDULE_SECONDS, "since": "2020-01-01"}
    dag.deploy(f"""
        with DAG(ID, default_args={defaults}):
            FileArrivalSensor.partial(task_id="wait", ignore_empty=True).expand(url=[str(DATA)])
            FileArrivalSensor(task_id="secret", url="{{{{ dag_run.conf.url }}}}")
    """)
    run = dag.trigger(conf={"url": "/in?token=hunter2"})

    def waiting():
        return airflow.api(f"{path_of(run)}/taskInstances/wait/0")

    wait_for(lambda: (waiting() or {}).get("state") == "up_for_reschedule", "the sensor to be rescheduled")
    write(dag.data / "empty", "")
    file = write(dag.data / "full")
    dag.finished()
    assert [change["path"] for change in airflow.xcom(run, "wait", map_index=0)] == [str(file)]
    refused, log = airflow.api(f"{path_of(run)}/taskInstances/secret"), str(airflow.log(run, "secret"))
    assert refused["state"] == "failed"
    assert "could hold a secret" in log
    assert "hunter2" not in log + json.dumps(refused)


def test_airflows_own_schedules_start_runs_beside_data(dag, airflow):
    dag.deploy("""
        from airflow.sdk import Asset

        with LakeflowDag(ID + "_delta", [FileArrival(DATA), timedelta(days=1)]):
            EmptyOperator(task_id="work")
        with LakeflowDag(ID + "_asset", FileArrival(DATA), schedule=[Asset(ID)]):
            EmptyOperator(task_id="work")
        with LakeflowDag(ID, FileArrival(DATA), schedule="0 0 1 1 *", start_date=datetime(2020, 1, 1)):
            EmptyOperator(task_id="work", outlets=[Asset(ID)])
    """)
    assert dag.batches() == dag.batches(suffix="_delta") == dag.batches(suffix="_asset") == [[]]
    write(dag.data / "a")
    assert dag.batches(2) == dag.batches(2, "_delta") == [[], ["a"]]
    assert sorted(dag.batches(3, "_asset")) == [[], [], ["a"]]
    assert [run["run_type"] for run in dag.runs()] == ["scheduled", "asset_triggered"]
    assert dag.runs()[0]["logical_date"][4:] == "-01-01T00:00:00Z"
    assert airflow.api(f"dags/{dag.id}")["next_dagrun_run_after"][4:] == "-01-01T00:00:00Z"


def test_chosen_changes_reach_the_tasks_over_rest_and_in_a_test_run(dag, airflow, offline_dag):
    source = """
        @lakeflow_dag(ID, trigger=FileArrival(DATA / "in"))
        def existing():
            @task
            def load(change):
                (DATA / Path(change["path"]).name).touch()

            load.expand(change=dag_changes())

        built = existing()
        if __name__ == "__main__":
            print("state:", built.test(run_conf={"changes": ["/in/tested"]}).state)
    """
    dag.deploy(source)
    dag.trigger(conf={"changes": ["/in/text", {"kind": "modified", "path": "/in/object"}]})
    malformed = dag.trigger(conf={"changes": ["/in/never", 7]})
    assert [run["state"] for run in dag.finished(2)] == ["success", "failed"]
    assert "is 7, which is no change" in str(airflow.log(malformed, "changes"))
    assert sorted(each.name for each in dag.data.iterdir()) == ["object", "text"]
    offline_dag.write(source)
    command, environment = [airflow.python, offline_dag.file], offline_dag.airflow.environment
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "state: success" in done.stdout, done.stderr
    assert [each.name for each in offline_dag.data.iterdir()] == ["tested"]


def test_imported_job_takes_chosen_changes_as_if_its_trigger_had_fired(dag, airflow):
    job = """
        resources:
          jobs:
            load:
              trigger: {file_arrival: {url: DATA/in/}}
              parameters: [{name: changes, default: "{{job.trigger.changes}}"}]
              tasks:
                - task_key: record
                  spark_python_task:
                    python_file: record.py
                    parameters: ["{{job.trigger.type}}", "{{job.parameters.changes}}"]
    """
    record = "import json, sys; json.dump(sys.argv[1:3], open('DATA/given', 'w'))"
    dag.deploy_bundle({"load.job.yml": job, "record.py": record}, "load")
    airflow.cli("dags", "trigger", f"{dag.id}_load", "--conf", '{"changes": ["/in/a.csv"]}')
    assert dag.batches(suffix="_load") == [["a.csv"]]
    kind, changes = json.loads((dag.data / "given").read_text())
    assert (kind, [change["path"] for change in json.loads(changes)]) == ("file_arrival", ["/in/a.csv"])
