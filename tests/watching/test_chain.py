"""The promise, against a model: every change seen is given to exactly one run, whatever dies or races."""

import random
from contextlib import suppress
from itertools import count

import pytest

from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.sources.stores.base import Store, make_stamp
from airflow_lakeflow_triggers.stored import StateError
from airflow_lakeflow_triggers.watching import state
from tests.watching.world import World


class Crash(BaseException):
    pass


class Simulation:
    """Two watchers, whose every read, write and listing is a point where anything else may happen."""

    def __init__(self, seed, crash_at=None):
        self.random, self.crash_at, self.points = random.Random(seed), crash_at, count()
        self.files, self.in_flight, self.busy = {}, [], set()
        self.chaos = False
        spec = FileArrival(
            "s3://lake/in", suffix=".csv", max_changes=self.random.choice([1, 3, 50]), since="2000-01-01"
        )
        folder = Folder(self)
        self.world = World(spec, self.random.choice([1, 4]), folder=folder)
        self.watchers = [None, None]

    def point(self):
        if not self.chaos:
            return
        if next(self.points) == self.crash_at or (self.crash_at is None and self.random.random() < 0.02):
            raise Crash
        if self.random.random() < 0.15:
            self.something_happens()

    def something_happens(self):
        roll = self.random.random()
        if roll < 0.2:
            for _ in range(self.random.choice([1, 1, 6])):
                self.files[f"{len(self.files)}.{self.random.choice(['csv', 'csv', 'txt'])}"] = make_stamp(
                    1, 10**18
                )
        elif roll < 0.45:
            self.random.shuffle(self.in_flight)
            arrived = self.random.randint(0, len(self.in_flight))
            # Some events are lost, some are late, and some come twice.
            self.world.deliver([batch for batch in self.in_flight[:arrived] if self.random.random() < 0.8])
            del self.in_flight[: self.random.randint(0, arrived)]
        else:
            self.world.seconds += self.random.choice([0, 1, 6, 70])
            self.step(self.random.randrange(2))

    def step(self, which):
        if which in self.busy:
            return
        self.busy.add(which)
        watcher, self.watchers[which] = self.watchers[which], None
        with suppress(Crash, StateError):
            watcher = watcher or self.world.new_watcher(Interrupted(self))
            for batch in watcher.step().proposals:
                self.point()
                self.in_flight.append(batch)
            self.watchers[which] = watcher
        self.busy.remove(which)

    def settle(self):
        calm = 0
        while calm < 6:
            receipt = self.world.store.get("receipt")
            self.world.seconds += 700
            self.step(calm % 2)
            self.world.deliver(self.in_flight)
            self.in_flight.clear()
            calm = calm + 1 if receipt == self.world.store.get("receipt") else 0

    def run(self, events):
        self.chaos = True
        for _ in range(events):
            self.something_happens()
        self.chaos = False
        self.settle()
        # A loser's layer is tidied by the next commit.
        self.files["last.csv"] = make_stamp(1, 10**18)
        self.settle()

        given = sorted(change["path"] for run in self.world.runs for change in run)
        assert given == sorted(f"s3://lake/in/{name}" for name in self.files if name.endswith(".csv"))
        store = self.world.store
        receipt = state.parse_receipt(store.get("receipt"))
        assert state.load_cursor(store, receipt) == {"": "folder", **self.files}
        assert sorted(store.keys("layer/")) == sorted(key for layer in receipt.layers for key in layer.keys)


class Folder(Store):
    atomic = True

    def __init__(self, simulation):
        self.simulation = simulation

    def walk(self, skip):
        listing = list(self.simulation.files.items())
        self.simulation.point()
        return iter(listing)


class Interrupted:
    def __init__(self, simulation):
        self.simulation = simulation

    def __getattr__(self, name):
        def request(*arguments):
            self.simulation.point()
            result = getattr(self.simulation.world.store, name)(*arguments)
            self.simulation.point()
            return result

        return request


@pytest.fixture(autouse=True)
def tiny_layers(monkeypatch):
    monkeypatch.setattr(state, "_TAIL_ENTRIES", 2)
    monkeypatch.setattr(state, "_PART_ENTRIES", 4)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_crash_at_every_step_loses_and_repeats_nothing(seed):
    rehearsal = Simulation(seed, crash_at=-1)
    rehearsal.run(30)
    steps = next(rehearsal.points)
    assert steps > 20
    for crash_at in range(steps):
        Simulation(seed, crash_at).run(30)


def test_two_racing_watchers_that_keep_crashing_lose_and_repeat_nothing():
    runs = 0
    for seed in range(60):
        simulation = Simulation(seed)
        simulation.run(80)
        runs += len(simulation.world.runs)
    assert runs > 500
