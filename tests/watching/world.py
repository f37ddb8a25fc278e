"""Watchers with real sources, beside a fake clock, a fake state store and a model of the scheduler."""

import json
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.dags.conditions import alternatives_of, condition_of, watchable
from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
from airflow_lakeflow_triggers.sources.stores.base import Store, make_stamp, nanoseconds
from airflow_lakeflow_triggers.stored import ledger_asset, twin_assets
from airflow_lakeflow_triggers.triggers.data import seconds_until
from airflow_lakeflow_triggers.triggers.threads import Sleeper, Worker, launch
from airflow_lakeflow_triggers.watching import health
from airflow_lakeflow_triggers.watching.chain import commit
from airflow_lakeflow_triggers.watching.first_look import FIRST_SEEN_KEY, FirstSeen
from airflow_lakeflow_triggers.watching.ledger import Ledger, RunRecord
from airflow_lakeflow_triggers.watching.messages import MESSAGES, Alarm, FirstSeenRequest, Proposal
from airflow_lakeflow_triggers.watching.names import watcher_assets
from airflow_lakeflow_triggers.watching.proposer import Assignment
from airflow_lakeflow_triggers.watching.tracker import Surroundings
from airflow_lakeflow_triggers.watching.watcher import Watcher


class MemoryStore:
    """Holds values as strict JSON text, as the database does."""

    def __init__(self, values=None):
        self.values = {key: json.dumps(value).encode() for key, value in (values or {}).items()}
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
        return sorted(key for key in self.values if key.startswith(prefix))


class World:
    """The DAG "orders". ``spec`` is whatever a DAG takes as its trigger, and ``folder`` replaces every store."""

    def __init__(
        self, spec, max_active_runs=1, run_seconds=0, folder=None, *, state=None, epoch=None, **options
    ):
        self.max_active_runs, self.run_seconds = max_active_runs, run_seconds
        health._reporters.clear()  # Watchers that earlier tests have left would make this one report less often.
        self.connections = AirflowConnections()
        if folder:
            self.connections.store = lambda url, conn_id: folder(url) if callable(folder) else folder
        self.stores = defaultdict(
            MemoryStore, {name: MemoryStore(each) for name, each in (state or {}).items()}
        )
        self.ledger = MemoryStore()
        shared = defaultdict(MemoryStore)
        self.connections.asset_state = lambda name: (
            self.ledger if name == ledger_asset("orders") else shared[name]
        )
        self.epoch, self.seconds = epoch or datetime.now(UTC), 0.0
        self.runs, self.alarms, self.started_at = [], [], []
        self.paused = False
        self.looks_back = options.pop("looks_back", True)
        self.most_characters = options.pop("most_characters", None)
        self.surroundings = options
        self.first_seen, self.assets = {}, {}
        self.restart(spec)

    def now(self):
        return self.epoch + timedelta(seconds=self.seconds)

    def active_runs(self):
        return sum(self.seconds < start + self.run_seconds for start in self.started_at)

    def define(self, spec):
        """Parse the DAG, as it now is. Airflow deletes the state of the assets that it no longer has."""
        self.spec = spec
        alternatives = [
            watchable("orders", each) if len(each) > 1 else each for each in alternatives_of(spec)
        ]
        self.condition = condition_of("orders", alternatives)
        self.assets = watcher_assets(
            "orders", {id(part): part for each in alternatives for part in each}.values()
        )
        twins = [twin for name, specs in self.assets.items() for twin in twin_assets(name, len(specs))]
        for name in self.stores.keys() - {*self.assets, *twins}:
            del self.stores[name]
        places = {
            name: {place for spec in specs for place in spec.places} for name, specs in self.assets.items()
        }
        for name in places:
            if name not in self.first_seen or places[name] - self.first_seen[name][1]:
                self.first_seen[name] = self.now(), places[name]
        self.first_seen = {name: (self.first_seen[name][0], places[name]) for name in places}

    def new_watcher(self, asset, wrap=lambda store: store):
        specs, store = self.assets[asset], wrap(self.stores[asset])
        twins = [wrap(self.stores[name]) for name in twin_assets(asset, len(specs))]
        assignment = Assignment(
            specs,
            asset,
            store,
            wrap(self.ledger),
            self.active_runs,
            self.max_active_runs,
            self.condition.digest,
            self.looks_back,
            twins,
        )
        return Watcher(
            assignment, Surroundings(self.connections, clock=self.now, state=store, **self.surroundings)
        )

    def restart(self, spec=None):
        if spec is not None:
            self.define(spec)
        self.watchers = {name: self.new_watcher(name) for name in self.assets}
        self.wake_at = dict.fromkeys(self.assets, self.now())

    def deliver(self, sent, events=()):
        """Take (asset, message) pairs, and events of ordinary assets, as one pass of the scheduler does."""
        ledger, proposed = Ledger(self.ledger, self.now(), self.most_characters), defaultdict(list)
        for key in events:
            ledger.add_event(key, [key], 0)
        for asset, original in sent:
            message = MESSAGES.validate_json(json.dumps(original.to_json(), ensure_ascii=False))
            assert len(json.dumps(original.to_json())) < 3000
            if asset not in self.assets or message.sender != self.condition.sender_for(asset):
                continue
            if isinstance(message, Proposal):
                proposed[asset].append(message.key)
            elif isinstance(message, Alarm):
                ledger.raise_alarm(message, asset, 0)
            elif isinstance(message, FirstSeenRequest):
                was_cleared = asset in ledger.summary.watched and not self.stores[asset].get("receipt")
                at = message.started if was_cleared or not message.looks_back else self.first_seen[asset][0]
                self.stores[asset].set(FIRST_SEEN_KEY, FirstSeen(started=message.started, at=at).to_json())
        for asset, keys in proposed.items():
            store = self.stores[asset]
            if commit(
                store, keys, lambda batch, asset=asset, store=store: ledger.add_batch(batch, asset, store, 0)
            ):
                ledger.note_watched(asset, self.first_seen[asset][0])
        for run in ledger.start_runs(self.condition):
            record = RunRecord.read(self.ledger, run.run_after)
            self.started_at.append(self.seconds)
            if record.alarm:
                self.alarms.append(record.alarm)
            else:
                self.runs.append(record.changes(self.ledger))

    def wait(self, seconds=10):
        """Let time pass, and return the runs that started meanwhile."""
        until, before = self.seconds + seconds, len(self.runs)
        while self.wake_at:
            asset = min(self.wake_at, key=self.wake_at.get)
            wake = (self.wake_at[asset] - self.epoch).total_seconds()
            if wake > until:
                break
            self.seconds = max(self.seconds, wake)
            turn = self.watchers[asset].step()
            self.wake_at[asset] = turn.next_at
            if turn.messages and not self.paused:
                self.deliver([(asset, message) for message in turn.messages])
                if any(isinstance(message, FirstSeenRequest) for message in turn.messages):
                    self.wake_at[asset] = self.now()  # So that a test's first look is at its time zero.
        self.seconds = until
        return self.runs[before:]

    def names(self, seconds=10):
        return [sorted(Path(change["path"]).name for change in run) for run in self.wait(seconds)]

    def kinds(self, seconds=10):
        return [[(change["kind"], Path(change["path"]).name) for change in run] for run in self.wait(seconds)]

    @property
    def store(self):
        """The state of the first watcher."""
        return self.stores[next(iter(self.assets))]

    @property
    def health(self):
        return self.store.get("health")


def watching(folder, max_active_runs=1, run_seconds=0, **options):
    world = World(FileArrival(folder, **options), max_active_runs, run_seconds)
    assert world.wait() == []
    return world


class Folder(Store):
    """A fake store, whose files are only stamps. Times are seconds from ``epoch``."""

    def __init__(self, files=(), content=(), *, atomic=True):
        self.files, self.content, self.atomic = dict(files), dict(content), atomic
        self.epoch = datetime.now(UTC)

    def put(self, name, seconds=0, size=1):
        self.files[name] = make_stamp(size, nanoseconds(self.epoch + timedelta(seconds=seconds)))

    def walk(self, skip):
        return iter(list(self.files.items()))

    def stamp(self, path):
        return self.files.get(path)

    def read(self, path):
        return self.content[path].encode()


class LiveWorld(World):
    """One watcher on real threads and real time, as a triggerer runs it."""

    def __init__(self, spec, **options):
        self.sleeper = Sleeper()
        super().__init__(spec, launch=launch, wake=self.sleeper.wake, **options)

    def now(self):
        return datetime.now(UTC)

    async def run(self):
        [(asset, watcher)], worker = self.watchers.items(), Worker()
        while True:
            turn = await worker.call(watcher.step)
            if turn.messages:
                self.deliver([(asset, message) for message in turn.messages])
            await self.sleeper.sleep(seconds_until(turn.next_at))

    @property
    def given(self):
        return [
            Path(change.get("path", str(change.get("version")))).name for run in self.runs for change in run
        ]
