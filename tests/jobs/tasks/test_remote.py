"""A fake service, in a stand-in for Airflow's context."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from airflow.sdk.exceptions import TaskDeferred

from airflow_lakeflow_triggers.hooks.remote import Status
from airflow_lakeflow_triggers.jobs.tasks import remote
from airflow_lakeflow_triggers.operators import LakeflowJobOperator
from tests.support import at
from tests.watching.world import MemoryStore


def test_outage_after_submitting_still_defers_and_a_clear_cancels_the_run_that_it_replaces(monkeypatch):
    service, store = Mock(), MemoryStore()
    service.submit.side_effect = ["first", "second"]
    service.status.side_effect = [OSError("503"), Status(None, "RUNNING"), Status(None, "PENDING")]
    monkeypatch.setattr(remote, "connect", lambda where: service)
    for max_tries, run_id in enumerate(["first", "second"]):
        ti = SimpleNamespace(max_tries=max_tries, start_date=at("2027-01-01"))
        with pytest.raises(TaskDeferred) as deferred:
            LakeflowJobOperator(task_id="job", job_id=7).execute({"task_state_store": store, "ti": ti})
        assert deferred.value.trigger.run_id == run_id
    service.cancel.assert_called_once_with("first")
