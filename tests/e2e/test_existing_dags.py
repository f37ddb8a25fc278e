"""What an existing DAG keeps: its decorators, its operators and its own classes."""

import json

from demo.sandbox import path_of, wait_for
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
    dag.deploy("""
        with DAG(ID, default_args={"mode": "reschedule", "poke_interval": 2, "since": "2020-01-01"}):
            FileArrivalSensor.partial(task_id="wait", ignore_empty=True).expand(url=[str(DATA)])
            FileArrivalSensor(task_id="secret", url="{{ dag_run.conf.url }}")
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
