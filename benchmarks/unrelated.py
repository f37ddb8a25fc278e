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

ROUNDS = 40
DAG = """
from airflow.sdk import DAG, task
with DAG("unrelated"):
    task(task_id="work")(lambda: None)()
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


def task_seconds(airflow, number):
    airflow.api("dags/unrelated/dagRuns", "POST", {"logical_date": None})
    task = airflow.tasks(airflow.finished("unrelated", number + 1)[-1])["work"]
    return (
        datetime.fromisoformat(task["end_date"]) - datetime.fromisoformat(task["queued_when"])
    ).total_seconds()


def parse_seconds(airflow):
    def dag():
        return airflow.api("dags/unrelated")

    before = dag()["last_parsed_time"]
    airflow.api(f"parseDagFile/{dag()['file_token']}", "PUT")
    wait_for(lambda: dag()["last_parsed_time"] != before, "a parse")
    return dag()["last_parse_duration"]


if __name__ == "__main__":
    with ExitStack() as stack:
        airflows = {}
        for name in ("installed", "absent"):
            settings = {
                "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": stack.enter_context(servers.postgres()).url,
                "AIRFLOW__CORE__MP_START_METHOD": "",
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
        tasks, parses = ({name: [] for name in airflows} for _ in range(2))
        for number in range(ROUNDS):
            for name, airflow in airflows.items():
                tasks[name].append(task_seconds(airflow, number))
                parses[name].append(parse_seconds(airflow))
    report("An unrelated task, from queued to ended", {name: median(each) for name, each in tasks.items()})
    report("The parse of an unrelated DAG", {name: median(each) for name, each in parses.items()})
