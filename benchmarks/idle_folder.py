"""The CPU that an idle local folder of 100,000 files takes over ten minutes, beside the first release's."""

import subprocess
import sys

from benchmarks.measure import SCRATCH, report
from benchmarks.polls import make_files
from tests.support import ROOT, first_release

SECONDS = 600
SETUP = f"""
import asyncio, sys, time
from datetime import UTC, datetime
from airflow_lakeflow_triggers import FileArrival
from tests.watching import world
spec = FileArrival(sys.argv[1], since=datetime.now(UTC))

async def measure(watch):
    task = asyncio.ensure_future(watch())
    await asyncio.sleep(20)  # The baseline is not idle work.
    before = time.process_time()
    await asyncio.sleep({SECONDS})
    assert not task.done()
    print(time.process_time() - before)
"""
NOW = "asyncio.run(measure(lambda: world.LiveWorld(spec).run()))"
FIRST = """
async def watch():
    world.World.now = lambda _: datetime.now(UTC)
    watching = world.World(spec)
    while True:
        step = watching.watcher.step()
        watching.deliver(step.proposals)
        await asyncio.sleep((step.next_at - watching.now()).total_seconds())
asyncio.run(measure(watch))
"""

if __name__ == "__main__":
    folder = make_files(SCRATCH / "files", 100_000)
    checkouts = {"watcher": (ROOT, NOW), "the first release": (first_release(SCRATCH / "first"), FIRST)}
    processes = {
        name: subprocess.Popen(
            [sys.executable, "-c", SETUP + code, folder], cwd=checkout, stdout=subprocess.PIPE
        )
        for name, (checkout, code) in checkouts.items()
    }
    used = {name: float(process.communicate()[0].split()[-1]) for name, process in processes.items()}
    report("An idle local folder of 100,000 files, over ten minutes", used, "s of CPU")
