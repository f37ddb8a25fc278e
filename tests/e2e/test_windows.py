import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from demo.sandbox import path_of, wait_for
from tests.support import at, write

START = at("2026-01-01")

# Window n fails while DATA/n exists.
CHAIN = """
spec = TumblingWindow("2026-01-01", "1h", end="{end}", depends_on=WindowDependency(), {options})
with LakeflowDag(ID, spec, is_paused_upon_creation={paused}):
    {work}
"""
FLAKY = """@task
    def work(data_interval_start=None):
        assert not (DATA / str(data_interval_start.hour)).exists()
    work()"""


def hour(number):
    return (START + timedelta(hours=number)).isoformat()


def chain(windows, work='EmptyOperator(task_id="work")', options="", paused=False):
    return CHAIN.format(end=hour(windows), work=work, options=options, paused=paused)


def by_hour(runs):
    return {(at(run["logical_date"]) - START) // timedelta(hours=1): run for run in runs}


def assert_ran_in_order(airflow, runs, count):
    windows = by_hour(runs)
    assert (sorted(windows), len(runs), {run["state"] for run in runs}) == (
        list(range(count)),
        count,
        {"success"},
    )
    for earlier, later in pairwise(windows[n] for n in range(count)):
        assert at(earlier["end_date"]) <= at(airflow.tasks(later)["gate"]["end_date"])


def test_failed_window_holds_a_full_pipeline_until_it_is_cleared(dag, airflow):
    write(dag.data / "2")
    dag.deploy(chain(11, FLAKY))
    wait_for(
        lambda: dag.runs("failed") and len(dag.runs("running")) == 7, "a full pipeline behind the failure"
    )
    windows = by_hour(dag.runs())
    assert airflow.tasks(windows[3])["gate"]["state"] == "deferred"
    wait_for(
        lambda: "which failed" in airflow.log(windows[3], "gate"),
        "the gate to say what became of its blocker",
    )
    assert "Waiting for window 2026-01-01T02:00:00Z to 2026-01-01T03:00:00Z" in airflow.log(
        windows[3], "gate"
    )

    shown = json.loads(airflow.cli("lakeflow", "windows", dag.id, "--json").stdout)["windows"]
    assert [each["state"] for each in shown] == ["success"] * 2 + ["failed"] + ["waiting"] * 7 + ["pending"]
    assert shown[3]["blockers"] == [{"dag_id": dag.id, "start": hour(2), "end": hour(3), "state": "failed"}]

    (dag.data / "2").unlink()
    dag.clear(windows[2])
    assert_ran_in_order(airflow, dag.finished(11), 11)


def test_daily_window_waits_for_all_24_hours_and_a_rerun_releases_it(dag, airflow):
    dag.deploy("""
        with LakeflowDag(ID, TumblingWindow("2026-01-01", "1h", end="2026-01-02")):
            EmptyOperator(task_id="work")
        daily = TumblingWindow("2026-01-01", "1d", end="2026-01-02", depends_on=WindowDependency(ID))
        with LakeflowDag(ID + "_daily", daily, is_paused_upon_creation=True):
            EmptyOperator(task_id="work")
    """)
    last = by_hour(dag.finished(24))[23]
    airflow.api(f"dags/{dag.id}/dagRuns/{last['dag_run_id']}", "PATCH", {"state": "failed"})
    dag.pause(False, suffix="_daily")
    [daily] = wait_for(lambda: dag.runs(suffix="_daily"), "the daily run")
    wait_for(lambda: "23:00:00Z to 2026-01-02T00:00:00Z" in airflow.log(daily, "gate"), "the blocker's name")

    rerun = ("lakeflow", "rerun", dag.id, "--from", "2026-01-01", "--to", "2026-01-02", "--failed", "--json")
    assert [each["start"] for each in json.loads(airflow.cli(*rerun, "--dry-run").stdout)["windows"]] == [
        hour(23)
    ]
    assert (dag.state_of(last), dag.state_of(daily)) == ("failed", "running")
    airflow.cli(*rerun)
    assert dag.finished(suffix="_daily")[0]["state"] == "success"


def test_day_in_berlin_waits_for_its_23_hours_even_once_they_are_cleaned(dag, airflow):
    dag.deploy("""
        with LakeflowDag(ID, TumblingWindow("2026-03-28T23:00", "1h", "2026-03-29T22:00")):
            EmptyOperator(task_id="work")
        needs = WindowDependency(ID)
        daily = TumblingWindow("2026-03-29", "1d", "2026-03-30", timezone="Europe/Berlin", depends_on=needs)
        with LakeflowDag(ID + "_daily", daily, is_paused_upon_creation=True):
            EmptyOperator(task_id="work")
    """)
    dag.finished(23)
    clean = (
        "--clean-before-timestamp",
        datetime.now(UTC).isoformat(),
        "--tables",
        "dag_run",
        "--skip-archive",
    )
    airflow.cli("db", "clean", "--yes", "--dag-ids", dag.id, *clean)
    dag.pause(False, suffix="_daily")
    [daily] = dag.finished(suffix="_daily")
    assert daily["state"] == "success"
    assert at(daily["data_interval_start"]) == at("2026-03-28T23:00")
    assert at(daily["data_interval_end"]) == at("2026-03-29T22:00")
    assert len(dag.runs()) == 1


def test_dependent_window_can_be_tested(offline_dag):
    work = """@task
    def work(data_interval_start=None, data_interval_end=None):
        (DATA / "window").write_text(f"{data_interval_start.hour} to {data_interval_end.hour}")
    work()"""
    offline_dag.write(chain(9, work, paused=True))
    offline_dag.airflow.cli("dags", "test", offline_dag.id, hour(5))
    assert (offline_dag.data / "window").read_text() == "5 to 6"


def test_backfill_ahead_of_catch_up_drops_no_window(dag, airflow):
    dag.deploy(chain(12, paused=True))
    backfill = {"dag_id": dag.id, "from_date": hour(9), "to_date": hour(10)}
    airflow.api("backfills", "POST", backfill)
    dag.file.touch()
    dag.pause(False)
    runs = dag.finished(12)
    assert_ran_in_order(airflow, runs, 12)
    assert [n for n, run in sorted(by_hour(runs).items()) if run["run_type"] == "backfill"] == [9, 10]


def test_backwards_backfill_of_a_self_dependent_dag_finishes(dag, airflow):
    dag.deploy(chain(6, paused=True))
    backfill = {
        "dag_id": dag.id,
        "from_date": hour(0),
        "to_date": hour(5),
        "run_backwards": True,
        "max_active_runs": 2,
    }
    airflow.api("backfills", "POST", backfill)
    dag.pause(False)
    assert_ran_in_order(airflow, dag.finished(6), 6)


def test_max_concurrency_bounds_executing_windows_and_not_waiting_ones(dag, airflow):
    dag.deploy("""
        with LakeflowDag(ID + "_up", TumblingWindow("2026-01-01", "1h", end="2026-01-01T06:00")):
            EmptyOperator(task_id="work")
        needs = WindowDependency(ID + "_up")
        spec = TumblingWindow("2026-01-01", "1h", "2026-01-01T06:00", max_concurrency=2, depends_on=needs)
        with LakeflowDag(ID, spec, is_paused_upon_creation=True):
            task(task_id="work")(lambda: time.sleep(2))()
    """)
    for run in dag.finished(6, suffix="_up")[:2]:
        airflow.api(f"dags/{dag.id}_up/dagRuns/{run['dag_run_id']}", "PATCH", {"state": "failed"})
    dag.pause(False)
    runs = dag.finished(4)
    assert sorted(by_hour(runs)) == [2, 3, 4, 5]
    spans = [(at(airflow.tasks(run)["gate"]["end_date"]), at(run["end_date"])) for run in runs]
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) <= 2


def test_window_marked_as_a_success_by_hand_frees_no_slot(dag, airflow):
    dag.deploy("""
        needs = WindowDependency(offset="-2h", size="1h")
        spec = TumblingWindow("2026-01-01", "1h", "2026-01-01T04:00", max_concurrency=1, depends_on=needs)
        with LakeflowDag(ID, spec):
            @task
            def work():
                if not (DATA / "one has failed").exists():
                    (DATA / "one has failed").touch()
                    raise ValueError
                while not (DATA / "go").exists():
                    time.sleep(0.2)
            work()
    """)
    wait_for(lambda: len(dag.runs()) == 4 and dag.runs("failed"), "one of the first two to fail")
    windows, [failed] = by_hour(dag.runs()), by_hour(dag.runs("failed"))
    wait_for(lambda: dag.states(windows[1 - failed])["work"] == "running", "the other to take the slot")
    wait_for(lambda: dag.states(windows[failed + 2])["gate"] == "deferred", "its successor to wait")
    airflow.api(path_of(windows[failed]), "PATCH", {"state": "success"})
    assert dag.states(windows[failed + 2])["gate"] == "deferred"
    write(dag.data / "go")
    assert {run["state"] for run in dag.finished(4)} == {"success"}


def test_unknown_upstream_and_time_out_fail_with_the_reason(dag, airflow):
    dag.deploy("""
        with LakeflowDag(ID, TumblingWindow("2026-01-01", "1h", depends_on=WindowDependency("misspelt"))):
            EmptyOperator(task_id="work")
        with LakeflowDag(ID + "_paused", TumblingWindow("2026-01-01", "1h"), is_paused_upon_creation=True):
            EmptyOperator(task_id="work")
        needs = WindowDependency(ID + "_paused")
        spec = TumblingWindow("2026-01-01", "1h", "2026-01-01T01:00", depends_on=needs, dependency_timeout=3)
        with LakeflowDag(ID + "_late", spec):
            EmptyOperator(task_id="work")
    """)
    [late] = dag.finished(suffix="_late")
    assert "Gave up after 3 seconds on window 2026-01-01T00:00:00Z" in airflow.xcom(late, "gate", "reason")
    assert "That DAG is paused" in airflow.xcom(late, "gate", "reason")
    [run] = dag.finished()
    assert 'there is no DAG "misspelt"' in airflow.xcom(run, "gate", "reason")
    assert airflow.tasks(run)["work"]["state"] == "upstream_failed"
    assert len(dag.runs()) == 1


def test_longer_size_that_would_skip_the_rest_of_a_window_stops_the_dag_until_it_is_mended(dag, airflow):
    dag.deploy("""
        with LakeflowDag(ID, TumblingWindow("2026-01-01", "1h", "2026-01-01T02:00")):
            EmptyOperator(task_id="work")
    """)
    dag.finished(2)
    daily = dag.file.read_text().replace('"1h", "2026-01-01T02:00"', '"1d", "2026-01-03"')
    dag.file.write_text(daily)

    def refusal():
        dag.file.touch()  # Airflow stores a new definition only so often.
        shown = airflow.cli("lakeflow", "status", dag.id, check=False)
        return shown.returncode and shown.stdout

    assert "has run only until 2026-01-01T02:00:00Z" in wait_for(refusal, "the DAG to be shown as stopped")
    assert len(dag.runs()) == 2

    dag.file.write_text(daily.replace('"2026-01-01"', '"2026-01-01T02:00"'))
    assert at(by_hour(dag.finished(3))[2]["data_interval_end"]).isoformat() == hour(26)


def test_manual_run_gets_the_window_at_its_date_or_the_last_closed_one(dag, airflow):
    dag.deploy(chain(2, paused=True))
    airflow.cli("dags", "trigger", dag.id, "--logical-date", hour(1), "--run-id", "on_the_grid")
    dag.trigger(dag_run_id="between", logical_date=hour(1.5))
    dag.pause(False)
    runs = {run["dag_run_id"]: run for run in dag.finished(3)}
    starts = {name: at(run["data_interval_start"]).isoformat() for name, run in runs.items()}
    assert starts == {f"scheduled__{hour(0)}": hour(0), "on_the_grid": hour(1), "between": hour(0)}


def test_sensor_waits_for_windows_from_an_ordinary_dag(dag, airflow):
    dag.deploy("""
        with LakeflowDag(ID + "_up", TumblingWindow("2026-01-01", "1h", "2026-01-01T03:00"), is_paused_upon_creation=True):
            EmptyOperator(task_id="work")
        with DAG(ID):
            TumblingWindowSensor(task_id="wait", external_dag_id=ID + "_up", offset="-3h", size="3h")
            TumblingWindowSensor(task_id="misspelt", external_dag_id="misspelt", size="1h")
    """)
    run = dag.trigger(logical_date=hour(3))
    wait_for(lambda: airflow.tasks(run)["wait"]["state"] == "deferred", "the sensor to wait")
    dag.pause(False, suffix="_up")
    dag.finished()
    assert {name: task["state"] for name, task in airflow.tasks(run).items()} == {
        "wait": "success",
        "misspelt": "failed",
    }
    assert "There is no DAG" in airflow.log(run, "misspelt")
