"""An Airflow on PostgreSQL that tests may kill, one test at a time."""

import pytest

from demo.sandbox import Sandbox
from tests import servers

QUICK_RECOVERY = {
    # An idle scheduler creates one run of a DAG each time it wakes.
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": 0.05,
    # How long a dead triggerer's triggers wait for another.
    "AIRFLOW__TRIGGERER__JOB_HEARTBEAT_SEC": 1,
    "AIRFLOW__TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": 5,
    # How long a dead scheduler's tasks do.
    "AIRFLOW__SCHEDULER__SCHEDULER_HEALTH_CHECK_THRESHOLD": 20,
    "AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": 10,
    "AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": 0,
}


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    with servers.postgres() as database:
        settings = {**QUICK_RECOVERY, "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database.url}
        with Sandbox.create(tmp_path_factory.mktemp("airflow"), servers.PLAIN_PYTHON, **settings) as sandbox:
            yield sandbox
