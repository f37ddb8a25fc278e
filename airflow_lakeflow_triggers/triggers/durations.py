"""The trigger that notices a slow job or task."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from functools import partial

from airflow.triggers.base import BaseTrigger, TaskSuccessEvent, TriggerEvent

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.internals.supervisor import task_states
from airflow_lakeflow_triggers.triggers.base import Serialised
from airflow_lakeflow_triggers.triggers.threads import Worker

JOB_KEY = ""

_ENDED = ("success", "failed", "skipped", "upstream_failed", "removed")
_ACTIVE = ("running", "deferred")


class DurationTrigger(Serialised, BaseTrigger):
    """
    Fires with the keys that have run past their limits, or ends its task when the run's other tasks have ended.

    :param limits: Seconds by task key, as JSON. The empty key is the whole job.
    :param began: When each of those was first seen running, as JSON.
    """

    def __init__(self, dag_id: str, run_id: str, own_task_id: str, limits: str, began: str) -> None:
        super().__init__()
        self.dag_id = dag_id
        self.run_id = run_id
        self.own_task_id = own_task_id
        self.limits = limits
        self.began = began

    async def run(self) -> AsyncIterator[TriggerEvent]:
        limits: dict[str, int] = json.loads(self.limits)
        began: dict[str, str] = json.loads(self.began)
        worker, since = Worker(), utc_now()
        while True:
            await asyncio.sleep(min(max((utc_now() - since).total_seconds() / 50, 1), 10))
            try:
                states = await worker.call(partial(task_states, self.dag_id, self.run_id))
            except Exception as error:
                self.log.warning("Cannot read the state of tasks: %s", error)
                continue
            if all(state in _ENDED for name, state in states.items() if name != self.own_task_id):
                yield TaskSuccessEvent()
                return
            active = {JOB_KEY} | {
                name if name in limits else re.sub(r"_\d+$", "", name)
                for name, state in states.items()
                if state in _ACTIVE
            }
            began = {key: began.get(key, utc_now().isoformat()) for key in limits if key in active}
            slow = [
                key
                for key, at in began.items()
                if utc_now() - datetime.fromisoformat(at) > timedelta(seconds=limits[key])
            ]
            if slow:
                yield TriggerEvent({"slow": slow, "began": began})
                return
