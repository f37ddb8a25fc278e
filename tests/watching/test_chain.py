"""
The promise, against a model: every change seen is given to exactly one run, and stays with it.

Two copies of each watcher race. Their every read, write and listing is a point where they may crash, and
where anything else may happen: files land, the scheduler takes some events and loses others, the DAG is
paused or edited, the database is cleaned, or a run is cleared and reads its changes again.
"""

import random
from collections import Counter
from contextlib import suppress
from functools import reduce
from itertools import count
from operator import and_, or_

import pytest
from airflow.sdk import Asset

from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.watching import batches, cursors
from airflow_lakeflow_triggers.watching.batches import Receipt
from airflow_lakeflow_triggers.watching.ledger import RUN_PREFIX, RunRecord, forget_run
from tests.watching.world import Folder, World

PLACES = ("s3://lake/one", "s3://lake/two")
STAYING = [(PLACES[0], "csv"), (PLACES[0], "json"), (PLACES[1], "csv")]
ASSET = "asset name rates"


class Crash(BaseException):
    pass


class Simulation:
    def __init__(self, seed, crash_at=None, *, conditions=False):
        self.random, self.crash_at, self.points = random.Random(seed), crash_at, count()
        self.conditions, self.chaos = conditions, False
        self.folders = {url: InterruptedFolder(self) for url in PLACES}
        self.in_flight, self.busy, self.watchers, self.records = [], set(), {}, {}
        self.happened = Counter()
        self.marker = self.random.choice([None, "_SUCCESS"])
        self.world = World(self.definition(), self.random.choice([1, 4]), folder=self.folders.get)
        self.world.watchers.clear()

    def definition(self):
        """The triggers that stay, with any timers and in any order, and perhaps some that come and go."""
        choose, triggers = self.random.choice, []
        for url, suffix in [
            *STAYING,
            *self.random.sample([(PLACES[0], "xml"), (PLACES[1], "xml")], choose([0, 1, 2])),
        ]:
            selection = choose([{"suffix": suffix}, {"pattern": f"*.{suffix}"}])
            rules = {"max_changes": choose([1, 3, 50]), "quiet_period": choose([0, 0, 10])}
            triggers.append(
                FileArrival(url, marker=self.marker if url == PLACES[1] else None, **selection, **rules)
            )
        self.random.shuffle(triggers)
        if not self.conditions:
            return triggers
        triggers += choose([[], [Asset("rates")]])
        while len(triggers) > 1:
            triggers.append(reduce(choose([and_, or_]), [triggers.pop(0), triggers.pop(0)]))
        return triggers[0]

    def point(self):
        if not self.chaos:
            return
        if next(self.points) == self.crash_at or (self.crash_at is None and self.random.random() < 0.01):
            raise Crash
        if self.random.random() < 0.06:
            self.something_happens()

    def something_happens(self):
        weights = {
            self.land: 15,
            self.schedule: 30,
            self.step: 48,
            self.pause: 2,
            self.edit: 2,
            self.clean: 2,
            self.clear: 2,
        }
        [event] = self.random.choices(list(weights), list(weights.values()))
        self.happened[event.__name__] += 1
        event()

    def land(self):
        folder = self.folders[self.random.choice(PLACES)]
        for _ in range(self.random.choice([1, 1, 6])):
            folder.put(
                f"{len(folder.files)}.{self.random.choice(['csv', 'csv', 'json', 'xml', 'txt'])}",
                self.world.seconds,
            )
        if self.random.random() < 0.5:
            folder.put("_SUCCESS", self.world.seconds, len(folder.files))

    def schedule(self):
        self.random.shuffle(self.in_flight)
        arrived = self.random.randint(len(self.in_flight) // 2, len(self.in_flight))
        # Some events are lost, some are late, and some come twice.
        if not self.world.paused:
            self.deliver(
                [each for each in self.in_flight[:arrived] if self.random.random() < 0.9],
                self.random.random() < 0.3,
            )
        del self.in_flight[: self.random.randint(0, arrived)]

    def deliver(self, messages, asset_event):
        self.world.deliver(messages, [ASSET] if asset_event and ASSET in self.world.condition.parts else [])
        for key in set(self.world.ledger.keys(RUN_PREFIX)) - self.records.keys():
            self.records[key] = self.changes_of(key)

    def changes_of(self, key):
        return RunRecord.parse(self.world.ledger.get(key)).changes(self.world.ledger)

    def pause(self):
        self.world.paused = not self.world.paused and self.random.random() < 0.5

    def edit(self):
        """The second copy of each watcher has not heard of the edit, as on a triggerer that was frozen."""
        self.world.define(self.definition())
        self.watchers = {key: watcher for key, watcher in self.watchers.items() if key[1] == 1}

    def clean(self):
        self.in_flight.clear()
        for key in self.random.sample(sorted(self.records), len(self.records) // 2):
            forget_run(self.world.ledger, key)
            del self.records[key]

    def clear(self):
        for key in self.random.sample(sorted(self.records), min(3, len(self.records))):
            assert self.changes_of(key) == self.records[key]

    def step(self, which=None, seconds=None):
        self.world.seconds += self.random.choice([0, 1, 6, 70]) if seconds is None else seconds
        which = which or (self.random.choice(sorted(self.world.assets)), self.random.choice([0, 0, 1]))
        if which in self.busy:
            return
        self.busy.add(which)
        watcher = self.watchers.pop(which, None) or self.world.new_watcher(
            which[0], lambda store: Interrupted(self, store)
        )
        with suppress(Crash):
            for message in watcher.step().messages:
                self.point()
                self.in_flight.append((which[0], message))
            self.watchers[which] = watcher
        self.busy.remove(which)

    def settle(self):
        calm = 0
        while calm < 5:
            before = [self.world.stores[asset].get("receipt") for asset in self.world.assets]
            for asset in self.world.assets:
                self.step((asset, 0), 700)
            self.deliver(self.in_flight, asset_event=False)
            self.in_flight.clear()
            calm = (
                calm + 1
                if before == [self.world.stores[asset].get("receipt") for asset in self.world.assets]
                else 0
            )

    def run(self, events):
        self.chaos = True
        for _ in range(events):
            self.something_happens()
        self.chaos = self.world.paused = False
        self.watchers.clear()
        self.settle()
        if self.conditions:
            self.check_that_the_condition_was_obeyed()
            self.conditions = False
            self.edit()
        for folder in self.folders.values():
            folder.put("last.csv", self.world.seconds)
            folder.put("_SUCCESS", self.world.seconds)
        self.settle()
        self.check()

    def check_that_the_condition_was_obeyed(self):
        waiting = {
            key
            for each in self.world.ledger.keys("pending/")
            for key in self.world.ledger.get(each)["triggers"]
        }
        assert not self.world.condition.satisfied_by(waiting)

    def check(self):
        given = Counter(change["path"] for run in self.world.runs for change in run)
        landed = {(url, name) for url, folder in self.folders.items() for name in folder.files}
        owed = {f"{url}/{name}" for url, name in landed if (url, name.partition(".")[2]) in STAYING}
        assert set(given.values()) == {1}
        assert {path for path in given if not path.endswith(".xml")} == owed
        assert not self.world.alarms
        for asset, [spec, *_] in self.world.assets.items():
            store = self.world.stores[asset]
            receipt = Receipt.of(store.get("receipt"))
            cursor = receipt.cursors[0].load(store)
            assert cursor == {"": cursor[""], **self.folders[spec.url].files}
            # What a loser left is kept until the chain has passed it.
            left = {*store.keys("layer/"), *store.keys("batch/")} - receipt.layer_keys
            assert all(int(key.split("/")[1]) > receipt.sequence for key in left)
        ledger = self.world.ledger
        assert {key: self.changes_of(key) for key in ledger.keys(RUN_PREFIX)} == self.records
        kept = {part.key for key in self.records for part in RunRecord.parse(ledger.get(key)).parts}
        assert (set(ledger.keys("changes/")), ledger.keys("pending/")) == (kept, [])


class InterruptedFolder(Folder):
    def __init__(self, simulation):
        super().__init__()
        self.simulation = simulation

    def walk(self, skip):
        listing = super().walk(skip)
        self.simulation.point()
        return listing


class Interrupted:
    def __init__(self, simulation, store):
        self.simulation, self.store = simulation, store

    def __getattr__(self, name):
        def request(*arguments):
            self.simulation.point()
            result = getattr(self.store, name)(*arguments)
            self.simulation.point()
            return result

        return request


@pytest.fixture(autouse=True)
def tiny_parts(monkeypatch):
    monkeypatch.setattr(cursors, "_TAIL_ENTRIES", 2)
    monkeypatch.setattr(cursors, "_PART_ENTRIES", 4)
    monkeypatch.setattr(batches, "_PART_CHARACTERS", 300)


@pytest.mark.parametrize("seed", [1])
def test_crash_at_every_step_loses_and_repeats_nothing(seed):
    rehearsal = Simulation(seed, crash_at=-1)
    rehearsal.run(25)
    steps = next(rehearsal.points)
    assert steps > 50
    for crash_at in range(steps):
        Simulation(seed, crash_at).run(25)


@pytest.mark.parametrize("conditions", [False, True], ids=["lists", "conditions"])
def test_racing_watchers_that_keep_crashing_through_pauses_edits_cleans_and_clears(conditions):
    runs, happened = 0, Counter()
    for seed in range(20):
        simulation = Simulation(seed, conditions=conditions)
        simulation.run(150)
        runs += len(simulation.world.runs)
        happened += simulation.happened
    assert runs > 250
    assert min(happened.values()) > 40
