import os
import time
from urllib.parse import unquote_to_bytes

from demo.sandbox import wait_for
from tests.support import write

WATCH = """
with LakeflowDag(ID, FileArrival(DATA, poll_interval=1)):
    EmptyOperator(task_id="work")
"""


def test_files_fire_once_each_and_an_overwrite_fires_again(dag, airflow):
    write(dag.data / "old.csv", age=3600)
    dag.deploy(WATCH)
    airflow.watching(dag.id)
    write(dag.data / "a.csv")
    dag.finished(1)
    write(dag.data / "a.csv", "y")
    dag.finished(2)
    write(dag.data.parent / "moved.csv", age=86400).rename(dag.data / "moved.csv")
    assert dag.batches(3) == [["a.csv"], ["a.csv"], ["moved.csv"]]
    assert dag.batches(3, field="kind") == [["created"], ["modified"], ["created"]]


def test_files_that_land_during_a_run_start_the_next_by_themselves(dag, airflow):
    dag.deploy("""
        with LakeflowDag(ID, FileArrival(DATA / "in", poll_interval=1)):
            @task
            def work():
                while not (DATA / "go").exists():
                    time.sleep(0.2)
            work()
    """)
    write(dag.data / "in" / "first")
    wait_for(lambda: dag.runs("running"), "the first run")
    for name in "abc":
        write(dag.data / "in" / name)
    waiting = {"held": 3, "waiting_for": "a free run"}.items()
    wait_for(lambda: airflow.state(dag.id, "health").items() >= waiting, "three files to wait for a free run")
    write(dag.data / "go")
    assert dag.batches(2) == [["first"], ["a", "b", "c"]]


def test_file_that_lands_just_after_a_pause_fires_after_it_and_another_dag_gets_it_too(dag, airflow):
    dag.deploy("""
        for name in (ID, ID + "_other"):
            with LakeflowDag(name, FileArrival(DATA, poll_interval=1)):
                EmptyOperator(task_id="work")
    """)
    airflow.watching(dag.id)
    dag.pause()
    write(dag.data / "a")
    assert dag.batches(suffix="_other") == [["a"]]
    assert dag.runs() == []
    dag.pause(False)
    dag.file.touch()
    assert dag.batches() == [["a"]]


def test_awkward_names_stay_text_and_a_backlog_is_split_and_mapped(dag, airflow):
    names = ["a b.csv", "100%25.csv", "{{ 6 * 7 }}.csv", "é漢.csv", os.fsdecode(b"bad\xff.csv")]
    for name in names:
        write(dag.data / name, name.encode(errors="replace").decode())
    dag.deploy("""
        with LakeflowDag(ID, FileArrival(DATA, max_changes=3)) as dag:
            @task
            def changes(change):
                return change
            changes.expand(change=dag.changes)
    """)
    runs = dag.finished(2)
    batches = [airflow.xcom(run, "lakeflow_changes") for run in runs]
    assert [len(batch) for batch in batches] == [3, 2]
    mapped = [
        airflow.xcom(run, "changes", map_index=n)
        for run, size in zip(runs, (3, 2), strict=True)
        for n in range(size)
    ]
    assert mapped == batches[0] + batches[1]
    exact = {
        os.fsdecode(unquote_to_bytes(each["raw_path"])) if "raw_path" in each else each["path"]
        for each in mapped
    }
    assert exact == {str(dag.data / name) for name in names}


def test_files_that_land_while_the_dag_file_is_broken_fire_once_it_is_mended(dag, airflow):
    dag.deploy(WATCH)
    write(dag.data / "before")
    dag.finished(1)
    dag.write("this is not Python")
    wait_for(dag.import_errors, "the import error")
    write(dag.data / "meanwhile", age=3600)
    time.sleep(70)  # The scheduler deletes the state of orphaned assets once a minute.
    dag.write(WATCH)
    assert dag.batches(2) == [["before"], ["meanwhile"]]


def test_failing_store_is_on_show_and_heals(dag, airflow):
    write(dag.data / "in" / "old", age=3600)
    dag.deploy(WATCH.replace("DATA", 'DATA / "in"'))
    airflow.watching(dag.id)
    (dag.data / "in").rename(dag.data / "away")
    assert "has vanished" in wait_for(lambda: airflow.state(dag.id, "health")["error"], "the error")
    write(dag.data / "away" / "new")
    (dag.data / "away").rename(dag.data / "in")
    assert dag.batches() == [["new"]]
    assert airflow.state(dag.id, "health")["error"] is None


def test_manual_run_and_event_made_by_hand_have_no_changes(dag, airflow):
    dag.deploy(WATCH)
    airflow.watching(dag.id)
    dag.trigger()
    airflow.api(
        "assets/events", "POST", {"asset_id": airflow.assets(dag.id)[0]["id"], "extra": {"payload": 1}}
    )
    assert dag.batches(2) == [[], []]


def test_each_file_gets_a_run_of_its_own(dag):
    for number in range(5):
        write(dag.data / f"{number}.csv")
    dag.deploy(WATCH.replace("poll_interval=1)", "per_file=True), max_active_runs=3"))
    assert sorted(dag.batches(5)) == [[f"{number}.csv"] for number in range(5)]


def test_cleared_run_gets_its_changes_again_and_clock_runs_get_none(dag, airflow):
    write(dag.data / "a")
    dag.deploy("""
        with LakeflowDag(ID, [FileArrival(DATA), Cron("0 0 0 1 1 ? 2020", backfill_from="2019-06-01")]):
            EmptyOperator(task_id="work")
    """)
    assert sorted(dag.batches(2)) == [[], ["a"]]
    for run in dag.runs():
        dag.clear(run)
    assert sorted(dag.batches(2)) == [[], ["a"]]
