"""A stand-in for the worker and the triggerer around one operator."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from airflow.sdk.exceptions import TaskDeferred

from airflow_lakeflow_triggers.calendars.zones import utc_now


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
