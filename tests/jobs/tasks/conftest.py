import asyncio
import json
import time
from types import SimpleNamespace

import pytest
from airflow.sdk.exceptions import TaskDeferred
from databricks.sdk.service import jobs

from airflow_lakeflow_triggers.calendars.zones import utc_now
from tests.fakes.databricks import FakeDatabricks
from tests.fakes.http import serve


class Task:
    """Takes an operator through its tries as a worker and a triggerer would, in a stand-in for Airflow's context."""

    def __init__(self, operator, dag=None):
        self.operator, self.state, self.deferred = operator, {}, None
        self.ti = SimpleNamespace(
            max_tries=0, try_number=1, map_index=-1, start_date=utc_now(), xcom_push=lambda *_: None
        )
        run = SimpleNamespace(
            run_id="manual__1", run_type="manual", conf={}, start_date=utc_now(), logical_date=None, run_after=utc_now(), consumed_asset_events=[]
        )  # fmt: skip
        store = SimpleNamespace(get=self.state.get, set=self.state.__setitem__)
        self.context = {
            "task_state_store": store,
            "ti": self.ti,
            "dag_run": run,
            "run_id": run.run_id,
            "dag": dag,
        }

    def start(self):
        """Run until the task defers, and return the id of the run that it waits for."""
        with pytest.raises(TaskDeferred) as deferred:
            self.operator.execute(self.context)
        self.deferred = deferred.value
        return self.deferred.trigger.run_id

    def clear(self):
        self.ti.max_tries += 1

    def fired(self):
        async def first_event():
            return await anext(self.deferred.trigger.run())

        return json.loads(json.dumps(asyncio.run(first_event()).payload))

    def resume(self, event):
        return self.operator.resume_execution(self.deferred.method_name, {"event": event}, self.context)


@pytest.fixture
def task_of():
    return Task


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that the worker sleeps, without sleeping them."""
    slept = []
    monkeypatch.setattr(
        "airflow_lakeflow_triggers.hooks.remote.time",
        SimpleNamespace(sleep=slept.append, monotonic=lambda: time.monotonic() + sum(slept)),
    )
    return slept


@pytest.fixture
def databricks(monkeypatch):
    fake = FakeDatabricks({7: jobs.JobSettings(name="seven")})
    with serve(fake) as port:
        connection = {
            "conn_type": "databricks",
            "host": "127.0.0.1",
            "port": port,
            "schema": "http",
            "password": "dummy-token",
        }
        monkeypatch.setenv("AIRFLOW_CONN_DATABRICKS_DEFAULT", json.dumps(connection))
        yield fake
    assert fake.faults == []
