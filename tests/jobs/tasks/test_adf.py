"""Starting a pipeline once, against a fake factory that Azure's real SDK talks to."""

from datetime import timedelta

import pytest

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.loading import dag_of
from tests.fakes.adf import fake_adf
from tests.jobs.adf.test_factories import SCHEDULE, trigger

pytestmark = pytest.mark.servers

CONNECTION = "AIRFLOW_CONN_AZURE_DATA_FACTORY_DEFAULT"
TIMED_OUT = (504, {"error": {"code": "GatewayTimeout", "message": "No answer in time"}})


@pytest.fixture
def adf(tmp_path_factory, monkeypatch, pauses):
    with fake_adf(tmp_path_factory.mktemp("tls")) as (fake, certificate):
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", certificate)
        monkeypatch.setenv(CONNECTION, fake.connection())
        monkeypatch.setattr("airflow_lakeflow_triggers.hooks.adf._LISTED_WITHIN", timedelta(0))
        yield fake


@pytest.fixture
def task(read, task_of):
    parameters = {"at": "@utcNow()", "n": 2, "list": ["a"]}
    project = read(
        {"trigger/t.json": trigger("Schedule", SCHEDULE, parameters=parameters)}, pipelines={"*": "adf"}
    )
    dag = dag_of(project.entries[0])
    return task_of(dag.get_task("p"), dag)


def test_run_whose_request_timed_out_is_found_and_not_started_again(task, adf):
    adf.start("p", {"n": 3})
    adf.start("p", {}, invokedBy={"name": "hourly", "invokedByType": "ScheduleTrigger"})
    adf.start("p", {}, runStart=(utc_now() - timedelta(minutes=1)).isoformat())
    adf.after_start = [TIMED_OUT]
    assert (task.start(), task.resume(task.fired()), len(adf.runs)) == ("4", "4", 4)


@pytest.mark.parametrize("refusal", [TIMED_OUT, (429, {}, {"Retry-After": "17"})])
def test_request_that_started_nothing_is_sent_again(task, adf, refusal):
    adf.refusals = [refusal]
    assert (task.start(), len(adf.runs)) == ("1", 1)


@pytest.mark.parametrize("is_cleared", [False, True])
def test_worker_that_dies_before_it_saves_the_runs_id_starts_no_other(task, adf, is_cleared):
    task.start()
    task.state["remote_run"]["run_id"] = None
    if is_cleared:
        task.clear()
    assert (task.start(), len(adf.runs)) == ("1", 1)


def test_retry_does_not_mistake_its_failed_run_for_the_new_one(task, adf):
    task.start()
    adf.runs[0]["status"] = "Failed"
    with pytest.raises(LakeflowError, match="The run failed"):
        task.resume(task.fired())
    adf.refusals = [TIMED_OUT]
    assert task.start() == "2"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"password": "wrong-client-secret"}, "answered 401.*credentials"),
        ({"password": ""}, "needs a client id, a secret and tenantId"),
        ({"factory_name": ""}, "names no factory"),
        ({"subscriptionId": ""}, "Add subscriptionId"),
        ({"cloud_environment": "Mars"}, "AzureUSGovernment"),
        ({"key_path": "/key.json"}, "key_path is not supported"),
    ],
)
def test_wrong_connection_is_named_and_heals(task, adf, monkeypatch, fields, message):
    monkeypatch.setenv(CONNECTION, adf.connection(**fields))
    with pytest.raises(LakeflowError, match=f"azure_data_factory_default.*{message}") as error:
        task.start()
    assert "client-secret" not in str(error.value)
    monkeypatch.setenv(CONNECTION, adf.connection())
    assert (task.start(), len(adf.runs)) == ("1", 1)
