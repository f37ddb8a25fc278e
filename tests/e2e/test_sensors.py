from pathlib import Path

import pytest

from demo.sandbox import wait_for
from tests.deployment import RESCHEDULE_SECONDS
from tests.support import append_rows, write


def names(airflow, run):
    return [Path(change["path"]).name for change in airflow.xcom(run, "wait")]


@pytest.mark.parametrize(
    ("mode", "waiting"), [(None, "deferred"), ("poke", "running"), ("reschedule", "up_for_reschedule")]
)
def test_sensor_returns_what_is_new_since_the_last_run(dag, airflow, mode, waiting):
    write(dag.data / "yesterday.csv", age=86400)
    dag.deploy(f"""
        with DAG(ID, params={{"kind": "csv"}}):
            FileArrivalSensor(
                task_id="wait", url=str(DATA), pattern="*.{{{{ params.kind }}}}",
                poke_interval={RESCHEDULE_SECONDS if mode == "reschedule" else 3},
                **{ {"mode": mode} if mode else {} }
            )
    """)
    first = dag.trigger()
    dag.finished(1)
    second = dag.trigger()
    wait_for(lambda: airflow.tasks(second)["wait"]["state"] == waiting, "the sensor to wait")
    write(dag.data / "today.csv")
    dag.finished(2)
    dag.clear(first)
    dag.finished(2)
    assert (names(airflow, first), names(airflow, second)) == (["yesterday.csv"], ["today.csv"])


def test_overlapping_runs_never_share_a_change(dag, airflow):
    dag.deploy("""
        with DAG(ID):
            FileArrivalSensor(task_id="wait", url=str(DATA), poke_interval=1)
    """)
    dag.trigger()
    dag.trigger()
    write(dag.data / "a")
    dag.finished(1)
    write(dag.data / "b")
    assert sorted(names(airflow, run) for run in dag.finished(2)) == [["a"], ["b"]]


def test_time_out_soft_fail_and_templated_since(dag, airflow):
    append_rows(dag.data / "table")
    dag.deploy("""
        with DAG(ID):
            TableUpdateSensor(task_id="commit", tables=str(DATA / "table"), since="{{ macros.ds_add('2020-01-01', 1) }}")
            FileArrivalSensor(task_id="soft", url=str(DATA / "none"), timeout=3, soft_fail=True)
            FileArrivalSensor(task_id="hard", url=str(DATA / "none"), timeout=3)
    """)
    dag.trigger()
    [run] = dag.finished()
    states = {name: task["state"] for name, task in airflow.tasks(run).items()}
    assert states == {"commit": "success", "soft": "skipped", "hard": "failed"}
    assert [change["version"] for change in airflow.xcom(run, "commit")] == [0]
