import json
import os
from datetime import UTC, datetime, timedelta

from demo.sandbox import wait_for
from tests.support import at, write


def test_two_files_an_asset_and_a_time_start_one_run_and_status_says_what_is_awaited(dag, airflow):
    due = (datetime.now(UTC) + timedelta(seconds=25)).replace(microsecond=0)
    dag.deploy(f"""
        from airflow.sdk import Asset
        orders, prices = (FileArrival(DATA, prefix=each, recursive=False) for each in ("orders", "prices"))
        with LakeflowDag(ID, orders & prices & Asset(ID) & Cron("{due.second} {due.minute} * * * ?")):
            task(task_id="work")(lambda triggering_asset_events: ID in [each.name for each in triggering_asset_events])()
        with DAG(ID + "_upstream"):
            task(task_id="work", outlets=[Asset(ID)])(lambda: None)()
    """)
    write(dag.data / "orders.csv")
    write(dag.data / "below" / "prices.csv")
    dag.trigger("_upstream")

    def awaited():
        return json.loads(airflow.cli("lakeflow", "status", dag.id, "--json", check=False).stdout)[
            "watchers"
        ][0]["awaited"]

    dag.finished(suffix="_upstream")
    [part] = wait_for(lambda: len(parts := awaited()) == 1 and parts, "only one part to be awaited", every=5)
    assert ("prices" in part, dag.runs()) == (True, [])
    write(dag.data / "prices.csv")
    assert dag.batches() == [["orders.csv", "prices.csv"]]
    [run] = dag.runs()
    assert (at(run["run_after"]) >= due, airflow.xcom(run, "work")) == (True, True)


def test_overdue_data_fails_one_run_that_runs_no_task_and_calls_the_failure_callbacks(dag, airflow):
    dag.deploy("""
        def note(name):
            return lambda context: (DATA / name).touch()
        trigger = FileArrival(DATA / "in", expect=3, marker="{name}.done")
        with LakeflowDag(ID, trigger, default_args={"on_failure_callback": note("told")}):
            EmptyOperator(task_id="work") >> task(task_id="tidy", trigger_rule="all_done")(lambda: None)()
    """)
    [run] = dag.finished()
    assert dag.states(run) == {"changes": "failed", "work": "upstream_failed", "tidy": "upstream_failed"}
    assert (run["state"], "has not come" in run["note"]) == ("failed", True)
    wait_for((dag.data / "told").exists, "the callback")
    write(dag.data / "in" / "a.csv")
    write(dag.data / "in" / "a.csv.done")
    assert [each["state"] for each in dag.finished(3)] == ["failed", "success", "failed"]


def test_replay_runs_what_was_missed_and_history_names_its_run(dag, airflow):
    write(dag.data / "old", age=3600)
    dag.deploy("""
        with LakeflowDag(ID, FileArrival(DATA)):
            EmptyOperator(task_id="work")
    """)
    airflow.watching(dag.id)
    airflow.cli("lakeflow", "replay", dag.id, "--from", "2020-01-01", "--missed")
    write(dag.data / "new")
    assert dag.batches(2) == [["old"], ["new"]]
    [run] = json.loads(airflow.cli("lakeflow", "history", dag.id, "--path", "old", "--json").stdout)["runs"]
    assert (run["run_id"], run["state"]) == (dag.runs()[0]["dag_run_id"], "success")


def test_forty_hung_sources_cost_a_healthy_one_nothing_and_show(dag, airflow):
    for number in range(40):
        (dag.data / str(number) / "_delta_log").mkdir(parents=True)
        os.mkfifo(dag.data / str(number) / "fifo")
        write(dag.data / str(number) / "_delta_log" / f"{0:020}.json", "{}")
    dag.deploy("""
        with LakeflowDag(ID + "_hung", TableUpdate([DATA / str(number) for number in range(40)], condition="ANY_UPDATED")):
            EmptyOperator(task_id="work")
        with LakeflowDag(ID, FileArrival(DATA / "in")):
            EmptyOperator(task_id="work")
    """)
    airflow.watching(f"{dag.id}_hung")
    for number in range(40):
        (dag.data / str(number) / "fifo").rename(dag.data / str(number) / "_delta_log" / f"{1:020}.json")
    wait_for(
        lambda: len(airflow.state(f"{dag.id}_hung", "health")["failing_since"]) == 40,
        "the hung looks to show",
    )
    assert "no answer" in airflow.state(f"{dag.id}_hung", "health")["error"]
    write(dag.data / "in" / "a")
    assert dag.batches() == [["a"]]
