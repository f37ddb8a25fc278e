"""The example factory on a real Airflow, with Azurite and a fake ADF."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from demo.sandbox import Sandbox, wait_for
from tests import servers
from tests.fakes.adf import fake_adf
from tests.support import ROOT

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def factory(tmp_path_factory):
    with fake_adf(tmp_path_factory.mktemp("tls")) as fake_and_certificate:
        yield fake_and_certificate


@pytest.fixture(scope="module")
def azurite():
    with servers.azurite() as connection_string:
        yield connection_string


@pytest.fixture(scope="module")
def landing(azurite):
    from azure.storage.blob import BlobServiceClient

    return BlobServiceClient.from_connection_string(azurite).create_container("landing")


@pytest.fixture(scope="module")
def database():
    with servers.postgres() as server:
        yield server


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, azurite, landing, database, factory):
    adf, certificate = factory
    sandbox = Sandbox.create(
        tmp_path_factory.mktemp("airflow"),
        sys.executable,
        AIRFLOW__DATABASE__SQL_ALCHEMY_CONN=database.url,
        AIRFLOW_CONN_WASB_DEFAULT=json.dumps({"conn_type": "wasb", "extra": {"connection_string": azurite}}),
        AIRFLOW_CONN_AZURE_DATA_FACTORY_DEFAULT=adf.connection(),
        REQUESTS_CA_BUNDLE=certificate,
    )
    shutil.copytree(ROOT / "dags_examples" / "factory", sandbox.dags / "factory")
    with sandbox:
        for dag_id in ("sales_arrived", "daily", "half_daily"):
            assert wait_for(lambda dag_id=dag_id: sandbox.api(f"dags/{dag_id}"), dag_id)["is_paused"]
            sandbox.api(f"dags/{dag_id}", "PATCH", {"is_paused": False})
        sandbox.watching("sales_arrived")
        yield sandbox


def test_dependent_windows_run_their_pipelines_in_adf_from_the_cutover(airflow, factory):
    assert airflow.finished("daily")[0]["state"] == "success"
    started = factory[0].started
    assert sorted(started[:2], key=str) == [
        ("stage", {"start": f"2026-01-01T{hour}:00:00.0000000Z", "path": f"sales/2026/01/01/{hour}"})
        for hour in ("00", "12")
    ]
    assert started[2:] == [("publish", {"day": "2026-01-01", "copies": 2})]


def test_empty_blob_that_gets_its_content_runs_the_dag_once_with_its_name(airflow, landing):
    landing.upload_blob("sales/eu/{{ 1 }} é.CSV", b"")
    landing.upload_blob("sales/first.csv", b"x")
    airflow.finished("sales_arrived")
    landing.upload_blob("sales/eu/{{ 1 }} é.CSV", b"x", overwrite=True)
    assert [run["state"] for run in airflow.finished("sales_arrived", 2)] == ["success", "success"]
    ingested = [airflow.xcom(run, "ingest") for run in airflow.runs("ingest_sales")]
    assert ingested == ["landing/sales/first.csv", "landing/sales/eu/{{ 1 }} é.CSV"]


@pytest.mark.timeout(900)
def test_2000_blobs_at_once_get_2000_runs_each_with_its_own_name(airflow, landing, database):
    """The runs are created and left waiting for a pool: their 6,000 tasks would take an hour."""
    airflow.api("pools/default_pool", "PATCH", {"slots": 0}, update_mask="slots")
    with (airflow.dags / "factory" / "lakeflow.yml").open("a") as settings:
        settings.write("jobs: {sales_arrived: {dag: {max_active_runs: 2000}}}\n")
    wait_for(lambda: airflow.api("dags/sales_arrived")["max_active_runs"] == 2000, "the new limit")
    names = [f"sales/burst/{number}.csv" for number in range(2000)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: landing.upload_blob(name, b"x"), names))

    def burst():
        return [
            [change["path"] for change in run]
            for run in database.batches("sales_arrived")
            if "burst" in run[0]["path"]
        ]

    wait_for(lambda: len(burst()) >= 2000, "2,000 runs", 500, 5)
    assert sorted(burst()) == sorted([f"abfs://landing/{name}"] for name in names)
