"""The trigger that a data sensor defers to."""

import asyncio
import json
from collections.abc import AsyncIterator
from functools import partial

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_lakeflow_triggers.calendars.spans import back_off
from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
from airflow_lakeflow_triggers.internals.supervisor import AssetStore, redact
from airflow_lakeflow_triggers.specs.data import load_trigger
from airflow_lakeflow_triggers.triggers.base import Serialised
from airflow_lakeflow_triggers.triggers.data import seconds_until
from airflow_lakeflow_triggers.triggers.threads import Sleeper, Worker
from airflow_lakeflow_triggers.watching import rules
from airflow_lakeflow_triggers.watching.sensing import Sensing

_FAILURES_BEFORE_WAKING = 5


class ChangeWaitTrigger(Serialised, BaseTrigger):
    """
    Wakes a sensor when it has changes to take, or when looking keeps failing. It takes nothing.

    :param kind: The name of the spec's class.
    :param spec: The spec, as JSON.
    :param asset: The asset that holds the sensor's cursor, if it has one.
    """

    def __init__(self, kind: str, spec: str, asset: str | None) -> None:
        super().__init__()
        self.kind = kind
        self.spec = spec
        self.asset = asset

    async def run(self) -> AsyncIterator[TriggerEvent]:
        spec = load_trigger({"kind": self.kind, "spec": json.loads(self.spec)})
        store, sleeper = AssetStore(self.asset) if self.asset else None, Sleeper()
        start = partial(Sensing, spec, AirflowConnections(), store, wake=sleeper.wake)
        sensing: Sensing | None = None
        worker, failures = Worker(), 0
        while failures < _FAILURES_BEFORE_WAKING:
            try:
                if sensing is None:
                    sensing = await worker.call(start)
                if await worker.call(partial(sensing.look, everywhere=False)):
                    break
            except Exception as error:
                self.log.error("Cannot look at %s", redact(str(error)))
                await asyncio.sleep(
                    back_off(rules.FASTEST_POLL, failures, rules.SLOWEST_POLL).total_seconds()
                )
                sensing, failures = None, failures + 1
            else:
                failures = 0
                await sleeper.sleep(seconds_until(sensing.next_look))
        yield TriggerEvent(None)
