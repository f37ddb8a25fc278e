"""A live Airflow on the first release, with work half-done everywhere, is upgraded and finishes it all, once."""

import time
from datetime import UTC, datetime

import pytest

from demo.sandbox import Sandbox, wait_for
from tests import servers
from tests.slow.conftest import QUICK_RECOVERY
from tests.support import ROOT, first_release, write

pytestmark = pytest.mark.servers

DAGS = """
@task
def work(changes=(), run_id=None, dag_run=None):
    if (DATA / "broken").exists() and (dag_run.dag_id.endswith("failed") or "2026-01-02T" in run_id):
        raise ValueError("not yet")
    with (DATA / f"{dag_run.dag_id.removeprefix(ID + '_')}.done").open("a") as done:
        done.writelines(f"{name}\\n" for name in [Path(each["path"]).name for each in changes] or [dag_run.logical_date.day])

triggers = {
    "held": [FileArrival(DATA / "held", pattern=each, min_count=2) for each in ("*.csv", "*.xml")],
    "marked": FileArrival(DATA / "marked", marker="_SUCCESS"),
    "failed": FileArrival(DATA / "failed"),
}
for name, trigger in triggers.items():
    with LakeflowDag(f"{ID}_{name}", trigger) as dag:
        work(dag.changes)
with DAG(f"{ID}_sensor"):
    work(FileArrivalSensor(task_id="wait", url=str(DATA / "sensor")).output)
with LakeflowDag(f"{ID}_windows", TumblingWindow("2026-01-01", "1 day", "2026-01-05", depends_on=WindowDependency())):
    work()
"""


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    old = first_release(tmp_path_factory.mktemp("first-release"))
    if old is None:
        pytest.skip("this checkout has no history, so the first release is not to be had")
    with servers.postgres() as database:
        settings = {**QUICK_RECOVERY, "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database.url, "PYTHONPATH": old}
        with Sandbox.create(tmp_path_factory.mktemp("airflow"), servers.PLAIN_PYTHON, **settings) as sandbox:
            yield sandbox


@pytest.mark.timeout(900)
def test_upgrade(dag, airflow):
    def land(*names):
        for name in names:
            write(dag.data / name)

    def done():
        return {file.stem: sorted(file.read_text().split()) for file in dag.data.glob("*.done")}

    def held(name):
        assets = airflow.assets(f"{dag.id}_{name}")
        return sum(airflow.api(f"assets/{each['id']}/state-store/health")["value"]["held"] for each in assets)

    land(
        "broken",
        "held/1.csv",
        "held/2.csv",
        "held/1.xml",
        "held/2.xml",
        "marked/1/a",
        "marked/1/_SUCCESS",
        "failed/a",
        "sensor/a",
    )
    dag.deploy(DAGS, "_sensor")
    dag.trigger("_sensor")
    before = {
        "held": ["1.csv", "1.xml", "2.csv", "2.xml"],
        "marked": ["a"],
        "sensor": ["a"],
        "windows": ["1"],
    }
    wait_for(lambda: done() == before, "the first release to work", 300)
    land("held/3.csv", "held/3.xml", "marked/2/b")
    waiting = dag.trigger("_sensor")
    [failed], [window] = (
        wait_for(lambda each=each: dag.runs("failed", suffix=each), each) for each in ("_failed", "_windows")
    )
    wait_for(lambda: dag.states(waiting)["wait"] == "deferred", "the sensor to wait")
    wait_for(lambda: (held("held"), held("marked")) == (2, 1), "the changes to be held")
    assert airflow.state(f"{dag.id}_held", "receipt")["version"] == 1

    for component in list(airflow.processes):
        airflow.kill(component)
    airflow.environment["PYTHONPATH"] = str(ROOT)
    airflow.__enter__()
    for name in ("held", "marked", "failed"):
        wait_for(lambda name=name: airflow.state(f"{dag.id}_{name}", "receipt")["version"] == 2, name)
    airflow.cli(
        "db", "clean", "--yes", "--tables", "asset_event", "--clean-before-timestamp", datetime.now(UTC)
    )
    (dag.data / "broken").unlink()
    land("held/4.csv", "held/4.xml", "marked/2/c", "marked/2/_SUCCESS", "sensor/b")
    dag.clear(failed)
    dag.clear(window)

    after = {
        "held": [f"{number}.{kind}" for number in "1234" for kind in ("csv", "xml")],
        "marked": ["a", "b", "c"],
        "failed": ["a"],
        "sensor": ["a", "b"],
        "windows": ["1", "2", "3", "4"],
    }
    wait_for(lambda: sum(map(len, done().values())) >= sum(map(len, after.values())), "all to finish", 300)
    time.sleep(8)  # Long enough for a repeat to show.
    assert done() == after
