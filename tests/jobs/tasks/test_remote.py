"""A remote run's life, against a fake Databricks that the provider's real hook talks to."""

import pytest
from airflow.sdk.exceptions import AirflowTaskTimeout, TaskDeferred

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.operators import LakeflowJobOperator


@pytest.fixture
def task(task_of, databricks):
    return task_of(LakeflowJobOperator(task_id="job", job_id=7))


def busy(seconds):
    return 429, {"error_code": "REQUEST_LIMIT_EXCEEDED"}, {"Retry-After": str(seconds)}


def time_out(task):
    with pytest.raises(AirflowTaskTimeout):
        task.operator.resume_execution("__fail__", {"error": "Trigger timeout"}, task.context)


def test_finished_run_is_collected_without_asking_again(task, databricks):
    task.start()
    event = task.fired()
    databricks.refusals = [busy(3)]
    assert (task.resume(event), len(databricks.refusals)) == ("1", 1)


def test_retry_after_is_obeyed_for_minutes(task, databricks, pauses):
    databricks.refusals = [busy(20)]
    task.start()
    databricks.refusals = [busy(3), busy(120), busy(120), busy("Mon, 01 Jan 2018 00:00:00 GMT")]
    assert (task.resume(None), pauses, len(databricks.runs)) == ("1", [20, 3, 120, 120, 8], 1)


def test_service_that_stays_busy_fails_the_task_and_a_retry_finds_its_run(task, databricks, pauses):
    task.start()
    databricks.refusals = [busy(400)] * 2
    with pytest.raises(LakeflowError, match="answered 429"):
        task.resume(None)
    assert (task.start(), len(databricks.runs)) == ("1", 1)


def test_outage_after_submitting_still_defers(task, databricks):
    def fail_once(request):
        databricks.result_of = lambda request: "SUCCESS"
        raise ConnectionAbortedError

    databricks.result_of = fail_once
    assert task.start() == "1"


@pytest.mark.parametrize("end", [lambda task: task.clear(), time_out], ids=["cleared", "timed out"])
def test_new_run_starts_only_when_the_one_that_it_replaces_has_ended(task, databricks, end):
    databricks.result_of, databricks.cancels_slowly = lambda request: None, True
    task.start()
    end(task)
    assert (task.start(), set(databricks.cancelled), len(databricks.runs)) == ("1", {1}, 1)
    databricks.cancels_slowly = False
    with pytest.raises(TaskDeferred) as deferred:
        task.resume(task.fired())
    assert deferred.value.trigger.run_id == "2"


def test_retry_after_a_failed_run_starts_another(task, databricks):
    databricks.result_of = lambda request: "FAILED"
    task.start()
    with pytest.raises(LakeflowError, match="The run failed: FAILED"):
        task.resume(task.fired())
    assert (task.start(), databricks.cancelled) == ("2", [])


def test_run_that_the_first_release_stored_is_found_again(task, databricks):
    where = '["databricks", {"conn_id": "databricks_default"}]'
    databricks.runs.append({"idempotency_token": "t"})
    task.state["remote_run"] = {
        "version": 1,
        "max_tries": 0,
        "where": where,
        "token": "t",
        "replaces": None,
        "run_id": "1",
    }
    assert (task.start(), task.resume(None), len(databricks.runs)) == ("1", "1", 1)


def test_wrong_token_names_the_connection_and_the_remedy_but_not_the_token(task, databricks):
    databricks.refusals = [(403, {"message": "Invalid access token dummy-token"})]
    with pytest.raises(LakeflowError, match=r'"databricks_default"\) answered 403.*credentials') as error:
        task.start()
    assert "dummy-token" not in str(error.value)
    assert task.start() == "1"
