"""A real Airflow, on PostgreSQL and with its default settings, for the benchmarks that need one."""

import re
from contextlib import contextmanager

import airflow_lakeflow_triggers
from benchmarks.measure import SCRATCH
from demo.sandbox import Sandbox
from tests import servers
from tests.support import write

HEADER = f"""
from pathlib import Path
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, task
DATA = Path({str(SCRATCH)!r})
work = task(task_id="work")(lambda: None)

@task(task_id="work")
def note_the_time(dag=None):
    (DATA / f"{{dag.dag_id}}.began").touch()
"""


def with_imports(dags):
    """Import only the names that a file uses, as each of its tasks pays for that."""
    names = sorted(set(re.findall(r"\w+", dags)) & set(airflow_lakeflow_triggers.__all__))
    return HEADER + "".join(f"from airflow_lakeflow_triggers import {name}\n" for name in names) + dags


@contextmanager
def running(*files, python=servers.PLAIN_PYTHON, **environment):
    """Start Airflow with some files of DAGs. Yield it, and its database."""
    with servers.postgres() as database:
        settings = {
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database.url,
            "AIRFLOW__CORE__MP_START_METHOD": "",
            "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": 300,
            "AIRFLOW_CONN_FS_DEFAULT": "fs://",
        }
        sandbox = Sandbox.create(SCRATCH / "airflow", python, **settings | environment)
        for number, dags in enumerate(files):
            write(sandbox.dags / f"dags_{number}.py", with_imports(dags))
        with sandbox:
            yield sandbox, database
