"""A watcher with real sources, beside a fake clock, a fake state store and a model of the scheduler."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
from airflow_lakeflow_triggers.watching.chain import commit
from airflow_lakeflow_triggers.watching.health import Reporter
from airflow_lakeflow_triggers.watching.state import Batch
from airflow_lakeflow_triggers.watching.watcher import Watcher


class MemoryStore:
    """Holds values as strict JSON text, as the database does."""

    def __init__(self):
        self.values = {}
        self.written = 0
        self.requests = 0

    def get(self, key):
        self.requests += 1
        return json.loads(self.values.get(key, "null"))

    def set(self, key, value):
        self.requests += 1
        self.values[key] = json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        self.written += len(self.values[key])

    def delete(self, key):
        self.values.pop(key, None)

    def keys(self, prefix):
        return [key for key in self.values if key.startswith(prefix)]


class World:
    def __init__(self, spec, max_active_runs=1, run_seconds=0, folder=None):
        self.spec, self.max_active_runs, self.run_seconds = spec, max_active_runs, run_seconds
        self.connections = AirflowConnections()
        if folder:
            self.connections.store = lambda url, conn_id: folder
        self.store = MemoryStore()
        self.epoch, self.seconds = datetime.now(UTC), 0.0
        self.runs, self.started_at = [], []
        self.paused = False
        self.restart()

    def now(self):
        return self.epoch + timedelta(seconds=self.seconds)

    def active_runs(self):
        return sum(self.seconds < start + self.run_seconds for start in self.started_at)

    def new_watcher(self, store=None):
        store = store or self.store
        return Watcher(
            self.spec,
            self.connections,
            store,
            Reporter(store, "test"),
            self.active_runs,
            self.max_active_runs,
            self.now,
        )

    def restart(self, spec=None):
        self.spec = spec or self.spec
        self.watcher, self.wake_at = self.new_watcher(), self.now()

    def deliver(self, proposals):
        sent = [
            Batch.model_validate_json(json.dumps(each.model_dump(mode="json"), ensure_ascii=False))
            for each in proposals
        ]
        for batch in commit(self.store, sent):
            if batch.changes:
                self.runs.append(batch.changes)
                self.started_at.append(self.seconds)

    def wait(self, seconds=10):
        """Let time pass, and return the runs that started meanwhile."""
        until, before = self.seconds + seconds, len(self.runs)
        while (wake := (self.wake_at - self.epoch).total_seconds()) <= until:
            self.seconds = max(self.seconds, wake)
            step = self.watcher.step()
            self.wake_at = step.next_at
            if step.proposals and not self.paused:
                self.deliver(step.proposals)
        self.seconds = until
        return self.runs[before:]

    def names(self, seconds=10):
        return [sorted(Path(change["path"]).name for change in run) for run in self.wait(seconds)]

    def kinds(self, seconds=10):
        return [[(change["kind"], Path(change["path"]).name) for change in run] for run in self.wait(seconds)]

    @property
    def health(self):
        return self.store.get("health")
