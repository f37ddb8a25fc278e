"""From a change to the first line of the user's own code, through each interface, beside Dagster and the floor."""

import random
import time
from pathlib import Path
from statistics import median

from benchmarks.dagster_peer import dagster
from benchmarks.live import running
from benchmarks.measure import SCRATCH, report
from demo.sandbox import wait_for
from tests.support import append_rows, write

DAGS = """
with LakeflowDag("files", FileArrival(DATA / "files")):
    note_the_time()
with LakeflowDag("table", TableUpdate(DATA / "table")):
    note_the_time()
"""
SENSOR = """
from airflow_lakeflow_triggers.sensors import FileArrivalSensor
with DAG("sensor"):
    FileArrivalSensor(task_id="wait", url=str(DATA / "sensor")) >> note_the_time()
"""
FLOOR = """
with DAG("floor"):
    note_the_time()
"""
JOBS = """
globals().update(load_jobs(DATA / "job.yml"))
"""
JOB = f"""
resources:
  jobs:
    job:
      trigger: {{file_arrival: {{url: {SCRATCH}/job}}}}
      tasks: [{{task_key: work, spark_python_task: {{python_file: note.py}}}}]
"""
STAGES = """
SELECT event.timestamp, changes.queued_dttm, changes.end_date, work.queued_dttm, work.start_date
FROM dag_run AS run
JOIN dagrun_asset_event AS link ON link.dag_run_id = run.id
JOIN asset_event AS event ON event.id = link.event_id
JOIN task_instance AS changes ON (changes.dag_id, changes.run_id, changes.task_id) = (run.dag_id, run.run_id, 'changes')
JOIN task_instance AS work ON (work.dag_id, work.run_id, work.task_id) = (run.dag_id, run.run_id, 'work')
WHERE run.dag_id = %s ORDER BY run.run_after
"""
ROUNDS = 15
"""Dagster waits for two loops of 5 s, and one of them often skips a turn. Fewer rounds give it any median."""


def start_run(airflow, dag_id):
    return airflow.api(f"dags/{dag_id}/dagRuns", "POST", {"logical_date": None})


def latency(name, change, prepare=None):
    """Make a change at a random moment, and return the seconds until the user's code notes the time."""
    began = SCRATCH / f"{name}.began"
    began.unlink(missing_ok=True)
    if prepare:
        prepare()
    time.sleep(random.uniform(2, 7))
    changed = change() or time.time()
    wait_for(began.exists, f"{name} to begin", every=0.2)
    return began.stat().st_mtime - changed


def compare(title, contestants, rounds=ROUNDS):
    """They take turns, after one round to warm up."""
    random.seed(0)
    samples = {label: [] for label in contestants}
    for _ in range(rounds + 1):
        for label, arguments in contestants.items():
            samples[label].append(latency(*arguments))
    for kind in (median, min, max):
        report(
            f"{title}, {kind.__name__} of {rounds}",
            {label: kind(each[1:]) for label, each in samples.items()},
        )


def floor(airflow):
    def request():
        asked = time.time()
        start_run(airflow, "floor")
        return asked

    return "floor", request


def new_file(name):
    def land():
        write(SCRATCH / name / str(time.time_ns()))

    return name, land


def report_stages(database, dag_id):
    """Say where the time went, from the time of each run's file and the times that Airflow stored."""
    runs = database.rows(STAGES, dag_id)
    landed = [int(Path(run[0]["path"]).name) / 1e9 for run in database.batches(dag_id)]
    moments = [[at, *(each.timestamp() for each in run)] for at, run in zip(landed, runs, strict=True)][1:]
    stages = (
        "the file settles, and the triggerer passes the event on",
        "the scheduler wakes, and queues changes",
        "changes runs",
        "the scheduler wakes, and queues the user's task",
        "that task starts",
    )
    figures = {"in all": median(run[-1] - run[0] for run in moments)}
    for number, stage in enumerate(stages):
        figures[stage] = median(run[number + 1] - run[number] for run in moments)
    report("The stages of FileArrival, each a median", figures)


if __name__ == "__main__":
    write(SCRATCH / "job.yml", JOB)
    write(SCRATCH / "note.py", f"open({str(SCRATCH / 'job.began')!r}, 'w').close()")
    for name in ("files", "job", "sensor"):
        (SCRATCH / name).mkdir()
    with running(DAGS, SENSOR, FLOOR, JOBS) as (airflow, database), dagster():
        for dag_id in ("files", "table", "job"):
            airflow.watching(dag_id)

        def defer_sensor():
            run = start_run(airflow, "sensor")
            wait_for(lambda: airflow.tasks(run)["wait"]["state"] == "deferred", "the sensor")

        contestants = {
            "FileArrival": new_file("files"),
            "TableUpdate": ("table", lambda: append_rows(SCRATCH / "table")),
            "job YAML, in a process of its own": new_file("job"),
            "FileArrivalSensor": (*new_file("sensor"), defer_sensor),
            "Dagster, a sensor at 5 s": new_file("dagster"),
            "limit: a run started over REST": floor(airflow),
        }
        compare("From a local change to the user's code", contestants)
        report_stages(database, "files")
