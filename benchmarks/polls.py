"""What a whole idle step of a watcher costs, on local files and on a Delta table."""

import json
import os
import time

import fsspec
from deltalake import DeltaTable

from airflow_lakeflow_triggers import FileArrival, TableUpdate
from benchmarks.measure import SCRATCH, race, report
from tests.support import append_rows
from tests.watching.world import World


def make_files(root, count, per_folder=1000):
    for number in range(count):
        folder = root / f"day={number // per_folder}"
        if number % per_folder == 0:
            folder.mkdir(parents=True)
        (folder / f"part-{number * 2654435761 % 2**32:08x}.parquet").touch()
    return root


def bare_scan(folder):
    with os.scandir(folder) as entries:
        for entry in entries:
            bare_scan(entry.path) if entry.is_dir() else entry.stat()


def idle_step(spec):
    """Return a function that takes one idle step of a watcher that has its baseline."""
    world = World(spec.model_copy(update={"since": spec.since or World(spec).now()}))
    assert world.wait(1) == []
    assert world.health["last_good_poll"], world.health
    return lambda: world.wait(60)


def make_table(table, commits):
    append_rows(table)
    log = table / "_delta_log"
    add = next(
        line for line in map(json.loads, (log / f"{0:020}.json").read_text().splitlines()) if "add" in line
    )
    for version in range(1, commits):
        add["add"]["path"] = f"part-{version}.parquet"
        info = {"commitInfo": {"timestamp": int(time.time() * 1000), "operation": "WRITE"}}
        (log / f"{version:020}.json").write_text(f"{json.dumps(info)}\n{json.dumps(add)}\n")
    DeltaTable(table).create_checkpoint()
    return table


if __name__ == "__main__":
    for count, per_folder in ((100, 100), (100_000, 1000), (100_000, 5)):
        root = make_files(SCRATCH / f"{count}-{per_folder}", count, per_folder)
        contestants = {
            "watcher": idle_step(FileArrival(root, poll_interval=60)),
            "limit: os.scandir with stat": lambda root=root: bare_scan(root),
            "fsspec find": lambda root=root: fsspec.filesystem("file").find(str(root), detail=True),
        }
        report(f"Idle poll of {count:,} local files, {per_folder:,} to a folder", race(contestants))

    table = make_table(SCRATCH / "table", 5000)
    contestants = {
        "watcher": idle_step(TableUpdate(table, poll_interval=60)),
        "opening the table, just checkpointed": lambda: DeltaTable(table).version(),
    }
    report("Idle poll of a local Delta table with 5,000 commits", race(contestants, 21))
