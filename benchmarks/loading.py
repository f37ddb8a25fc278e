"""Files to DAGs: 1,000 jobs of 10 tasks, and what one worker pays for its own job."""

import os
import subprocess
import sys
import time

import yaml

from benchmarks.measure import SCRATCH, race, report

JOBS, TASKS = 1000, 10
os.environ["AIRFLOW__DAG_FACTORY__ENABLE_TELEMETRY"] = "False"

# Each runs in a fresh process, as in the DAG processor, and times only what follows its imports.
SET_UP = """
import time
from pathlib import Path
from airflow.sdk import DAG
from airflow.providers.standard.operators.bash import BashOperator
{imports}
start = time.perf_counter()
{work}
assert len(dags) == {count} and all(len(dag.tasks) == 10 for dag in dags.values())
print(time.perf_counter() - start)
"""
OURS = "from airflow_lakeflow_triggers import load_jobs"
PLAIN = """
dags = {}
for job in range(1000):
    with DAG(f"job_{job}_x", schedule="0 6 * * *", auto_register=False) as dags[job]:
        tasks = [BashOperator(task_id=f"t{n}", bash_command=f"python t.py {job} {n}", retries=1) for n in range(10)]
        for earlier, later in zip(tasks, tasks[1:]):
            earlier >> later
"""


def job(number):
    tasks = [
        {
            "task_key": f"t{n}",
            "max_retries": 1,
            "spark_python_task": {"python_file": "t.py", "parameters": ["${var.env}", str(n)]},
        }
        | ({"depends_on": [{"task_key": f"t{n - 1}"}]} if n else {})
        for n in range(TASKS)
    ]
    return {
        f"job_{number}_x": {
            "schedule": {"quartz_cron_expression": "0 0 6 * * ?", "timezone_id": "UTC"},
            "tasks": tasks,
        }
    }


def bundle(name, jobs):
    root = SCRATCH / name
    (root / "resources").mkdir(parents=True)
    (root / "databricks.yml").write_text("include: [resources/*.yml]\nvariables: {env: {default: prod}}")
    (root / "resources" / "t.py").write_text("print('done')")
    for number in range(jobs):
        (root / "resources" / f"{number}.yml").write_text(yaml.dump({"resources": {"jobs": job(number)}}))
    return str(root)


def for_dag_factory():
    operator = "airflow.providers.standard.operators.bash.BashOperator"
    dags = {
        f"job_{number}_x": {
            "schedule": "0 6 * * *",
            "tasks": [
                {
                    "task_id": f"t{n}",
                    "operator": operator,
                    "bash_command": f"python t.py {number} {n}",
                    "retries": 1,
                }
                | ({"dependencies": [f"t{n - 1}"]} if n else {})
                for n in range(TASKS)
            ],
        }
        for number in range(JOBS)
    }
    (SCRATCH / "factory.yml").write_text(yaml.dump(dags))
    return str(SCRATCH / "factory.yml")


class Timed:
    """A clock for ``race`` that moves by what each child process reports."""

    total = 0.0

    def __call__(self):
        return self.total

    def child(self, imports, work, count=JOBS, **environment):
        def run():
            script = SET_UP.format(imports=imports, work=work, count=count)
            done = subprocess.run(
                [sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
            self.total += float(done.stdout.split()[-1])

        return run


if __name__ == "__main__":
    clock, large, small = Timed(), bundle("large", JOBS), bundle("small", 10)
    importer = """
from airflow.dag_processing.dagbag import DagBag
import airflow_lakeflow_triggers.dags.importer
"""
    config = {
        "AIRFLOW__DAG_PROCESSOR__DAG_IMPORTER_CONFIGS": '["airflow_lakeflow_triggers.dags.importer.LakeflowImporter"]'
    }
    contestants = {
        "load_jobs": clock.child(OURS, f"dags = load_jobs({large!r})"),
        "limit: plain Python": clock.child("", PLAIN),
        "dag-factory": clock.child(
            "from dagfactory import load_yaml_dags",
            f"found = {{}}; load_yaml_dags(found, config_filepath={for_dag_factory()!r}); dags = found",
        ),
        "the importer, with Airflow's checks of each DAG": clock.child(
            importer, f"dags = DagBag({large!r}).dags", **config
        ),
    }
    report(f"Loading {JOBS:,} jobs of {TASKS} tasks", race(contestants, 3, clock))

    worker = {"_AIRFLOW_PARSING_CONTEXT_DAG_ID": "job_7_x", **config}
    contestants = {
        f"in a bundle of {count:,}": clock.child(
            importer, f"dags = DagBag({root + '/databricks.yml/job_7_x'!r}).dags", 1, **worker
        )
        for count, root in ((10, small), (JOBS, large))
    }
    report("A worker loading its own job through the importer", race(contestants, 3, clock))

    def cli(*arguments):
        return lambda: subprocess.run(
            [sys.executable, "-m", "airflow", *arguments], capture_output=True, check=True
        )

    contestants = {
        "check, 10 jobs": cli("lakeflow", "check", small),
        "limit: airflow version": cli("version"),
        "check, 1,000 jobs": cli("lakeflow", "check", large),
        "next, 1,000 jobs": cli("lakeflow", "next", large),
    }
    report("The command line", race(contestants, 3, time.perf_counter))
