"""A real Airflow, on PostgreSQL and with its default settings, for the benchmarks that need one."""

from contextlib import contextmanager

from benchmarks.measure import SCRATCH
from demo.sandbox import Sandbox
from tests import servers
from tests.support import write

HEADER = f"""
from pathlib import Path
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.sdk import DAG, task
from airflow_lakeflow_triggers import *
from airflow_lakeflow_triggers.sensors import FileArrivalSensor
DATA = Path({str(SCRATCH)!r})
work = task(task_id="work")(lambda: None)

@task(task_id="work")
def note_the_time(dag=None):
    (DATA / f"{{dag.dag_id}}.began").touch()
"""


@contextmanager
def running(dags, python=servers.PLAIN_PYTHON, **environment):
    """Start Airflow with one file of DAGs. Yield it, and its database."""
    with servers.postgres() as database:
        settings = {
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database.url,
            "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": 300,
            "AIRFLOW_CONN_FS_DEFAULT": "fs://",
        }
        sandbox = Sandbox.create(SCRATCH / "airflow", python, **settings, **environment)
        write(sandbox.dags / "dags.py", HEADER + dags)
        with sandbox:
            yield sandbox, database
