"""What this package, with its importer on, costs a DAG that does not use it: two Airflows that differ in nothing else."""

import subprocess
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from statistics import median

from benchmarks.measure import SCRATCH, report
from demo.sandbox import Sandbox, wait_for
from tests import servers
from tests.support import write

ROUNDS, TASKS, PARSES = 30, 4, 150
DAG = f"""
from airflow.sdk import DAG, chain, task
with DAG("unrelated"):
    chain(*(task(task_id=f"work_{{number}}")(lambda: None)() for number in range({TASKS})))
"""


def environment(name, *, installed):
    """Link the packages of the plain environment into a new one, with or without this one."""
    subprocess.run([servers.PLAIN_PYTHON, "-m", "venv", "--without-pip", SCRATCH / name], check=True)
    [packages], [own] = (
        folder.glob("lib/*/site-packages")
        for folder in (Path(servers.PLAIN_PYTHON).parents[1], SCRATCH / name)
    )
    for each in packages.iterdir():
        if installed or "lakeflow" not in each.name:
            (own / each.name).symlink_to(each)
    return SCRATCH / name / "bin" / "python"


def task_seconds(airflow):
    earlier = len(airflow.runs("unrelated"))
    airflow.api("dags/unrelated/dagRuns", "POST", {"logical_date": None})
    tasks = airflow.tasks(airflow.finished("unrelated", earlier + 1)[-1]).values()
    times = (map(datetime.fromisoformat, (task["queued_when"], task["end_date"])) for task in tasks)
    return [(ended - queued).total_seconds() for queued, ended in times]


def parse_seconds(airflow):
    def dag():
        return airflow.api("dags/unrelated")

    before = dag()["last_parsed_time"]
    airflow.api(f"parseDagFile/{dag()['file_token']}", "PUT")
    wait_for(lambda: dag()["last_parsed_time"] != before, "a parse", every=0.2)
    return [dag()["last_parse_duration"]]


def compare(title, airflows, measure, rounds):
    """They take turns, and each goes first in every other round."""
    samples = {name: [] for name in airflows}
    for number in range(rounds):
        for name in sorted(airflows, reverse=number % 2 == 1):
            samples[name] += measure(airflows[name])
    halves = {f"the noise: absent, half {half + 1}": samples["absent"][half::2] for half in range(2)}
    report(title, {name: median(each) for name, each in (samples | halves).items()})


if __name__ == "__main__":
    with ExitStack() as stack:
        airflows = {}
        for name in ("installed", "absent"):
            settings = {
                "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": stack.enter_context(servers.postgres()).url,
                "AIRFLOW__CORE__MP_START_METHOD": "",
                # A worker's first task takes twice as long, so there is one worker, and a round to warm it up.
                "AIRFLOW__CORE__PARALLELISM": 1,
                **({} if name == "installed" else {"AIRFLOW__DAG_PROCESSOR__DAG_IMPORTER_CONFIGS": ""}),
                "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": 300,
                "PYTHONPATH": "",
            }
            sandbox = Sandbox.create(
                SCRATCH / f"airflow-{name}", environment(name, installed=name == "installed"), **settings
            )
            write(sandbox.dags / "unrelated.py", DAG)
            airflows[name] = stack.enter_context(sandbox)
            wait_for(lambda sandbox=sandbox: sandbox.api("dags/unrelated"), "the DAG")
        for airflow in airflows.values():
            task_seconds(airflow)
        compare("An unrelated task, from queued to ended", airflows, task_seconds, ROUNDS)
        compare("The parse of an unrelated DAG", airflows, parse_seconds, PARSES)
