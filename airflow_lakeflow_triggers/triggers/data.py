"""
The trigger that watches data, whatever its kind.

Each task of a DAG builds its triggers, so the code that does the watching is imported only when one runs.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from airflow.sdk.observability import stats
from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.internals.supervisor import AssetStore, count_runs, redact
from airflow_lakeflow_triggers.specs.data import load_trigger
from airflow_lakeflow_triggers.stored import ledger_asset, twin_assets
from airflow_lakeflow_triggers.triggers.base import Serialised
from airflow_lakeflow_triggers.triggers.threads import Sleeper, Worker, launch, time_limit
from airflow_lakeflow_triggers.watching import rules

if TYPE_CHECKING:
    from airflow_lakeflow_triggers.watching.proposer import Turn
    from airflow_lakeflow_triggers.watching.watcher import Watcher


def seconds_until(moment: datetime) -> float:
    """Return how long it is until a time, or zero if that has passed."""
    return max(0.0, (moment - utc_now()).total_seconds())


class WatcherTrigger(Serialised, BaseEventTrigger):
    """
    Proposes batches of changes to a ``DataArrivalTimetable``. ``LakeflowDag`` sets both up.

    :param specs: The triggers that share this watcher, as JSON. No serialiser can hand text back in another
        shape, which would restart the trigger.
    :param dag_id: The DAG that the batches are for.
    :param asset: The name of the asset that holds the state. It also keeps Airflow from merging the
        triggers of two DAGs that watch the same place.
    :param max_active_runs: That DAG's limit.
    :param condition: The digest of that DAG's condition.
    :param looks_back: Whether history begins before Airflow first saw a trigger, or else when it first runs.
    """

    def __init__(
        self, specs: str, dag_id: str, asset: str, max_active_runs: int, condition: str, looks_back: bool
    ) -> None:
        super().__init__()
        self.specs = specs
        self.dag_id = dag_id
        self.asset = asset
        self.max_active_runs = max_active_runs
        self.condition = condition
        self.looks_back = looks_back

    async def run(self) -> AsyncIterator[TriggerEvent]:
        from airflow_lakeflow_triggers.watching.proposer import Turn

        worker, sleeper = Worker(), Sleeper()
        watcher: Watcher | None = None
        while True:
            try:
                watcher = watcher or await worker.call(partial(self._new_watcher, sleeper.wake))
                turn = await worker.call(watcher.step)
            except Exception as error:
                # Airflow itself is out of reach. A trigger that ends is restarted with nothing on show.
                self.log.error("Cannot watch for %s: %s", self.asset, redact(str(error)))
                watcher, turn = None, Turn(utc_now() + rules.FASTEST_POLL, has_failed=True)
            self._measure(turn)
            for message in turn.messages:
                yield TriggerEvent(message.to_json())
            await sleeper.sleep(seconds_until(turn.next_at))

    def _new_watcher(self, wake: Callable[[], None] | None = None) -> Watcher:
        from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
        from airflow_lakeflow_triggers.watching.proposer import Assignment
        from airflow_lakeflow_triggers.watching.tracker import Surroundings
        from airflow_lakeflow_triggers.watching.watcher import Watcher

        specs, store = list(map(load_trigger, json.loads(self.specs))), AssetStore(self.asset)
        assignment = Assignment(
            specs,
            self.asset,
            store,
            AssetStore(ledger_asset(self.dag_id)),
            partial(count_runs, self.dag_id, ["queued", "running"]),
            self.max_active_runs,
            self.condition,
            self.looks_back,
            list(map(AssetStore, twin_assets(self.asset, len(specs)))),
        )
        return Watcher(
            assignment,
            Surroundings(
                AirflowConnections(), launch=launch, time_limit=time_limit(), state=store, wake=wake
            ),
        )

    def _measure(self, turn: Turn) -> None:
        tags = {"dag_id": self.dag_id}
        if turn.has_failed:
            stats.incr("lakeflow.errors", tags=tags)
        for look in turn.looks:
            if look.took is None:
                stats.incr("lakeflow.errors", tags=tags)
            else:
                stats.timing("lakeflow.poll_duration", look.took, tags=tags)
        for lag in turn.lags:
            stats.timing("lakeflow.lag", lag, tags=tags)
        stats.gauge(
            "lakeflow.held_changes", turn.held, tags={**tags, "watcher": self.asset.rpartition("/")[2]}
        )


class _Format1Trigger(Serialised, BaseEventTrigger):
    """
    A watcher as format 1 stored it. It waits to be replaced at its DAG's next parse, and loses nothing by that.

    It cannot go on by itself: it does not know of the DAG's other triggers, whose state it would have to share.
    """

    def __init__(self, spec: str, dag_id: str, asset: str, max_active_runs: int = 1) -> None:
        super().__init__()
        self.spec = spec
        self.dag_id = dag_id
        self.asset = asset
        self.max_active_runs = max_active_runs

    async def run(self) -> AsyncIterator[TriggerEvent]:
        self.log.info("%s is watched again once its DAG has been parsed by this release.", self.asset)
        await asyncio.Event().wait()
        yield TriggerEvent(None)


class FileArrivalTrigger(_Format1Trigger):
    """A stored watcher of a folder."""


class TableUpdateTrigger(_Format1Trigger):
    """A stored watcher of tables."""


class ModelUpdateTrigger(_Format1Trigger):
    """A stored watcher of a model registry."""


class SqlChangeTrigger(_Format1Trigger):
    """A stored watcher of a database."""
