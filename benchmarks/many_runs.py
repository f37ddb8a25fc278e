"""
1,000 runs of one file each, and 1,000 independent windows, beside as many plain runs with as many tasks.

The scheduler does not sleep between passes here. By default it would, and that would hide what a pass costs.
So would the second that a task takes to start from a fork server, and workers are forked instead.
"""

import time

from benchmarks.live import running
from benchmarks.measure import SCRATCH, report
from benchmarks.polls import make_files
from demo.sandbox import wait_for

RUNS, EMPTY_RUNS = 1000, 200
DAGS = f"""
from datetime import UTC, datetime, timedelta
from airflow.timetables.interval import DeltaDataIntervalTimetable

START, HOUR = datetime(2026, 1, 1, tzinfo=UTC), timedelta(hours=1)

def windows(name, count, add_task):
    with LakeflowDag(name, TumblingWindow(START, HOUR, START + count * HOUR), is_paused_upon_creation=True):
        add_task()
    hours = dict(schedule=DeltaDataIntervalTimetable(HOUR), start_date=START, end_date=START + (count - 1) * HOUR)
    with DAG(f"plain_{{name}}", **hours, catchup=True, max_active_runs=50, is_paused_upon_creation=True):
        add_task()

windows("windows", {RUNS}, work)
windows("empty", {EMPTY_RUNS}, lambda: EmptyOperator(task_id="last"))
with LakeflowDag("files", FileArrival(DATA / "files", per_file=True)):
    EmptyOperator(task_id="last")
with DAG("plain_files", max_active_runs=16, is_paused_upon_creation=True):
    work() >> EmptyOperator(task_id="last")
"""


def seconds(database, dag_id, start, count=RUNS):
    began = time.monotonic()
    start()
    query = "SELECT count(*) FROM dag_run WHERE dag_id = %s AND state = 'success'"
    wait_for(lambda: database.rows(query, dag_id)[0][0] == count, dag_id, 3600, 1)
    return time.monotonic() - began


if __name__ == "__main__":
    staged = make_files(SCRATCH / "staged", RUNS)
    settings = {"AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": 0, "AIRFLOW__CORE__MP_START_METHOD": "fork"}
    with running(DAGS, **settings) as (airflow, database):

        def unpaused(dag_id, count=RUNS):
            return seconds(
                database, dag_id, lambda: airflow.api(f"dags/{dag_id}", "PATCH", {"is_paused": False}), count
            )

        airflow.watching("files")
        for name, count, task in (("empty", EMPTY_RUNS, "an empty"), ("windows", RUNS, "a Python")):
            figures = {
                "TumblingWindow": unpaused(name, count),
                "catchup=True": unpaused(f"plain_{name}", count),
            }
            report(f"{count:,} independent windows of {task} task", figures)
        figures = {"per_file=True": seconds(database, "files", lambda: staged.rename(SCRATCH / "files"))}
        for _ in range(RUNS):
            airflow.api("dags/plain_files/dagRuns", "POST", {"logical_date": None})
        figures["plain runs, queued beforehand"] = unpaused("plain_files")
        report(f"{RUNS:,} runs of a Python task and an empty one", figures)
