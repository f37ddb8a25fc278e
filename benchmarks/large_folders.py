"""A million files: memory, time and stored state. And how long a poll keeps the event loop from other triggers."""

import asyncio
import resource
import shutil
import time

import psutil
from airflow.providers.standard.triggers.file import FileTrigger

from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.triggers.threads import Worker
from benchmarks.measure import SCRATCH, race, report
from benchmarks.polls import bare_scan, make_files
from tests.watching.world import World


def watch(root):
    world = World(FileArrival(root, poll_interval=60, since="2100-01-01"))
    assert world.wait(1) == []
    return world


async def longest_stall(work):
    task, longest = asyncio.ensure_future(work), 0.0
    while not task.done():
        before = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - before - 0.001)
    return longest


async def airflows_polls(root):
    try:
        await asyncio.wait_for(
            anext(FileTrigger(f"{root}/**/*.absent", recursive=True, poke_interval=1).run()), 5
        )
    except TimeoutError:
        return


async def our_polls(world):
    for _ in range(5):
        await Worker().call(lambda: world.wait(60))


if __name__ == "__main__":
    small, large = make_files(SCRATCH / "small", 100_000), make_files(SCRATCH / "large", 1_000_000)
    before = psutil.Process().memory_info().rss
    million = watch(large)
    million.wait(60)
    # The fake store's own copy of the state would be in the database.
    state = sum(map(len, million.store.values.values()))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before - state
    report("A watcher of 1,000,000 files", {"most memory, through its baseline and a poll": peak / 1e6}, "MB")

    million.store.written = 0
    (large / "new").touch()
    assert len(million.wait(120)) == 1
    report("Stored state", {"written for one new file": million.store.written, "the whole": state}, "bytes")

    tenth = watch(small)
    contestants = {
        "100,000 files": lambda: tenth.wait(60),
        "1,000,000 files": lambda: million.wait(60),
        "limit: os.scandir with stat, 1,000,000": lambda: bare_scan(large),
    }
    report("Idle poll", race(contestants, 3))
    del million
    shutil.rmtree(large)

    stalls = {"watcher": our_polls(tenth), "Airflow's FileTrigger": airflows_polls(small)}
    report(
        "Longest stall of the event loop, 100,000 files",
        {name: asyncio.run(longest_stall(each)) for name, each in stalls.items()},
    )
