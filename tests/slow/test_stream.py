"""Files and dependent windows flow through routine upkeep on a live Airflow, on each database."""

import sys
import threading
import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from demo.sandbox import Sandbox, wait_for
from tests import servers
from tests.slow.conftest import QUICK_RECOVERY
from tests.support import write

pytestmark = pytest.mark.servers

DAGS = """
csv, xml = (FileArrival(DATA, pattern=each, poll_interval=0.5, max_changes=200) for each in ("*.csv", "*.xml"))
with LakeflowDag(ID, {triggers}, max_active_runs=3):
    EmptyOperator(task_id="work")
hours = TumblingWindow("2026-01-01", "1 hour", "2026-01-03", depends_on=WindowDependency())
days = TumblingWindow("2026-01-01", "1 day", "2026-01-03", depends_on=WindowDependency(ID + "_hours"))
for name, trigger in (("hours", hours), ("days", days)):
    with LakeflowDag(f"{{ID}}_{{name}}", trigger):
        EmptyOperator(task_id="work")
"""
CLEANED = "dag_run,task_instance,asset_event,log"


@pytest.fixture(scope="module", params=[servers.postgres, servers.mysql], ids=["postgres", "mysql"])
def database(request):
    with request.param() as server:
        yield server


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, database):
    settings = {**QUICK_RECOVERY, "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database.url}
    python = servers.PLAIN_PYTHON if database.url.startswith("postgres") else sys.executable
    with Sandbox.create(tmp_path_factory.mktemp("airflow"), python, **settings) as sandbox:
        yield sandbox


@pytest.mark.timeout(900)
def test_stream_loses_and_repeats_nothing(dag, airflow, database):
    dag.deploy(DAGS.format(triggers="[csv]"))
    files, stop, batches, windows = [], threading.Event(), {}, {}

    def stream():
        while not stop.wait(0.1) or len(files) < 500:
            files.append(str(write(dag.data / f"{len(files)}.csv")))

    def given():
        """Add what the database has now to what it had before it was cleaned."""
        batches.update(servers.ledger_batches(database.url, dag.id))
        query = "SELECT id, dag_id, logical_date FROM dag_run WHERE state = 'success' AND dag_id LIKE %s AND logical_date IS NOT NULL"
        windows.update({number: window for number, *window in database.rows(query, f"{dag.id}%")})
        return [change["path"] for changes in batches.values() for change in changes]

    def flows(after):
        landed = len(files)
        wait_for(lambda: len(given()) > landed, f"files to flow after {after}", 300, 1)

    def restart(*components):
        for component in components:
            airflow.kill(component)
            airflow.start(component)

    writer = threading.Thread(target=stream)
    writer.start()
    try:
        wait_for(lambda: given() and len(windows) > 3, "files and windows to flow", 300, 0.5)
        airflow.kill("scheduler")
        given()
        airflow.cli(
            "db",
            "clean",
            "--yes",
            "--skip-archive",
            "--tables",
            CLEANED,
            "--clean-before-timestamp",
            datetime.now(UTC),
        )
        assert 0 < len(windows) < 50, "the clean must come in the middle of the windows"
        airflow.start("scheduler")
        dag.file.touch()
        flows("db clean")

        restart("triggerer", "scheduler")
        flows("kills")
        dag.write(DAGS.format(triggers="[xml, csv]"))
        wait_for(lambda: "xml" in airflow.state(dag.id, "health")["source"], "the edit")
        flows("an edit")

        dag.pause()
        time.sleep(3)
        dag.write(DAGS.format(triggers="[csv, xml]"))
        dag.pause(False)
        restart("triggerer")
        flows("a pause, an edit and a kill")
    finally:
        stop.set()
        writer.join()

    wait_for(lambda: set(given()) == set(files) and len(windows) >= 50, "every file and window", 400, 2)
    wait_for(lambda: not dag.runs("queued", "running"), "the last runs")
    assert sorted(given()) == sorted(files)
    assert (len(windows), set(Counter(map(tuple, windows.values())).values())) == (50, {1})
    assert airflow.xcom(dag.runs()[-1], "changes") == batches[max(batches)]
    print(f"{len(files)} files in {len(batches)} runs, and {len(windows)} windows")


def test_thousands_of_long_paths_reach_a_task_by_trigger_and_by_sensor(dag, airflow):
    for number in range(2000):
        write(dag.data / f"{number:0162}")
    dag.deploy("""
        count = task(task_id="count")(lambda changes: len(changes))
        with LakeflowDag(ID, FileArrival(DATA), max_active_runs=4) as dag:
            count(dag.changes)
        with DAG(ID + "_sensor"):
            count(FileArrivalSensor(task_id="wait", url=str(DATA)).output)
    """)

    def counted(suffix=""):
        return sum(airflow.xcom(run, "count") for run in dag.runs("success", suffix=suffix))

    while counted("_sensor") < 2000:
        dag.trigger("_sensor")
        assert dag.finished(len(dag.runs(suffix="_sensor")), "_sensor")[-1]["state"] == "success"
    wait_for(lambda: counted() >= 2000, "every file", every=2)
    assert (counted(), counted("_sensor"), dag.runs("failed")) == (2000, 2000, [])
