"""The triggers that watch data: one for each kind of source, all the same loop."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import ClassVar

from airflow.sdk.observability import stats
from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from airflow_lakeflow_triggers.calendars.spans import back_off
from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
from airflow_lakeflow_triggers.internals.supervisor import AssetStore, count_runs, redact
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.specs.files import FileArrival
from airflow_lakeflow_triggers.specs.models import ModelUpdate
from airflow_lakeflow_triggers.specs.sql import SqlChange
from airflow_lakeflow_triggers.specs.tables import TableUpdate
from airflow_lakeflow_triggers.triggers.base import Serialised
from airflow_lakeflow_triggers.triggers.threads import Worker
from airflow_lakeflow_triggers.watching import rules
from airflow_lakeflow_triggers.watching.health import Reporter
from airflow_lakeflow_triggers.watching.watcher import Step, Watcher


async def sleep_until(moment: datetime) -> None:
    """Sleep until a time, or not at all if it has passed."""
    await asyncio.sleep(max(0.0, (moment - utc_now()).total_seconds()))


class WatcherTrigger(Serialised, BaseEventTrigger):
    """
    Proposes batches of changes to a ``DataArrivalTimetable``. ``LakeflowDag`` sets both up.

    :param spec: What to watch: a spec, or its JSON.
    :param dag_id: The DAG that the batches are for.
    :param asset: The name of the asset that holds the state. It also keeps Airflow from merging the
        triggers of two DAGs that watch the same place.
    :param max_active_runs: That DAG's limit.
    """

    spec_type: ClassVar[type[DataTrigger]]

    def __init__(self, spec: DataTrigger | str, dag_id: str, asset: str, max_active_runs: int = 1) -> None:
        super().__init__()
        # As text, which no serialiser can hand back in another shape. That would restart the trigger.
        self.spec = spec if isinstance(spec, str) else json.dumps(spec.to_json())
        self.dag_id = dag_id
        self.asset = asset
        self.max_active_runs = max_active_runs

    async def run(self) -> AsyncIterator[TriggerEvent]:
        spec = self.spec_type.model_validate_json(self.spec)
        store, worker = AssetStore(self.asset), Worker("poll")
        reporter = Reporter(store, spec.describe(), redact)
        active_runs = partial(count_runs, self.dag_id, ["queued", "running"])
        start = partial(
            Watcher, spec, AirflowConnections(), store, reporter, active_runs, self.max_active_runs
        )
        watcher: Watcher | None = None
        failures = 0
        while True:
            try:
                if watcher is None:
                    watcher = await worker.call(start)
                step = await worker.call(watcher.step)
            except Exception as error:
                # A trigger that ends is restarted every few seconds, with nothing on show.
                watcher = None
                stats.incr("lakeflow.errors", tags={"dag_id": self.dag_id})
                with suppress(Exception):
                    await Worker("state").call(partial(reporter.report, utc_now(), {self.asset: error}))
                await sleep_until(utc_now() + back_off(rules.FASTEST_POLL / 5, failures, rules.SLOWEST_POLL))
                failures += 1
                continue
            failures = 0
            self._measure(step)
            for batch in step.proposals:
                yield TriggerEvent(batch.model_dump(mode="json"))
            await sleep_until(step.next_at)

    def _measure(self, step: Step) -> None:
        tags = {"dag_id": self.dag_id}
        for took in step.looks:
            if took is None:
                stats.incr("lakeflow.errors", tags=tags)
            else:
                stats.timing("lakeflow.poll_duration", took, tags=tags)
        for lag in step.lags:
            stats.timing("lakeflow.lag", lag, tags=tags)
        stats.gauge(
            "lakeflow.held_changes", step.held, tags={**tags, "watcher": self.asset.rpartition("/")[2]}
        )


class FileArrivalTrigger(WatcherTrigger):
    """Watches a folder, as a :class:`~airflow_lakeflow_triggers.FileArrival` says."""

    spec_type = FileArrival


class TableUpdateTrigger(WatcherTrigger):
    """Watches tables, as a :class:`~airflow_lakeflow_triggers.TableUpdate` says."""

    spec_type = TableUpdate


class ModelUpdateTrigger(WatcherTrigger):
    """Watches a model registry, as a :class:`~airflow_lakeflow_triggers.ModelUpdate` says."""

    spec_type = ModelUpdate


class SqlChangeTrigger(WatcherTrigger):
    """Watches a database, as a :class:`~airflow_lakeflow_triggers.SqlChange` says."""

    spec_type = SqlChange


TRIGGERS: dict[str, type[WatcherTrigger]] = {
    trigger.spec_type.__name__: trigger for trigger in WatcherTrigger.__subclasses__()
}
"""Each trigger, by the name of its spec."""
