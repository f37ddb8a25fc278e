"""A chain of windows on the real scheduler, with cleans, deletions, pauses and parses at random."""

from random import Random

import pytest

from airflow_lakeflow_triggers.internals.window_runs import WindowRuns
from tests.internals.windows import CHAIN, by_hour, delete_runs, executing, pass_gate, source, states

WINDOWS = 12


def pass_the_gate_that_is_ready(metadata):
    with metadata.session() as session:
        runs = WindowRuns(session, "chain")
        rows = runs.between(None, None)
        ready = [
            hour
            for hour, row in enumerate(rows)
            if row.state == "waiting" and not runs.describe(row)["blockers"]
        ]
    if ready:
        pass_gate(metadata, "chain", ready[0])


@pytest.mark.servers
@pytest.mark.parametrize("seed", range(3))
def test_every_window_succeeds_once_and_in_order(postgres_metadata, seed):
    metadata, random, worked = postgres_metadata, Random(seed), []
    metadata.deploy(source("chain", WINDOWS, CHAIN))

    def work():
        metadata.pause("chain", False)
        pass_the_gate_that_is_ready(metadata)
        for hour in executing(metadata, "chain"):
            metadata.finish(by_hour(metadata, "chain")[hour])
            worked.append(hour)
        metadata.schedule()

    def delete_a_run():
        runs = metadata.runs("chain")
        if len(runs) > 1:
            delete_runs(metadata, random.choice(runs))

    upsets = [
        metadata.parse,
        metadata.schedule,
        delete_a_run,
        lambda: metadata.pause("chain"),
        lambda: metadata.clean("dag_run"),
        lambda: metadata.clean("task_instance"),
    ]
    for _ in range(25):
        random.choice(upsets)()
        work()
    for _ in range(4 * WINDOWS):
        if states(metadata, "chain") != ["success"] * WINDOWS:
            metadata.parse()
            work()
    assert worked == list(range(WINDOWS))
    assert states(metadata, "chain") == ["success"] * WINDOWS
