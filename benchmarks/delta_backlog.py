"""A backlog of Delta commits on MinIO, with 50 ms added to each request."""

import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

from airflow_lakeflow_triggers.hooks.storage import open_store
from airflow_lakeflow_triggers.sources import delta
from airflow_lakeflow_triggers.sources.base import BEGINNING
from benchmarks.measure import SCRATCH, report
from benchmarks.object_stores import connect
from benchmarks.polls import make_table
from tests import servers
from tests.fakes.relay import Relay

COMMITS, DELAY, FIRST_RUN = 5000, 0.05, 1000


def delayed(request):
    time.sleep(DELAY)
    return request


def read_backlog():
    """Return the seconds until there were enough commits for a run, and until all were read."""
    source = delta.DeltaSource("table", open_store("s3://lake/table/_delta_log", "slow"))
    start, cursor, read, first_run = time.perf_counter(), {}, 0, None
    while read < COMMITS:
        changes = source.poll(cursor, BEGINNING).changes
        cursor, read = {"table": changes[-1].position}, read + len(changes)
        if first_run is None and read >= FIRST_RUN:
            first_run = time.perf_counter() - start
    return first_run, time.perf_counter() - start


if __name__ == "__main__":
    make_table(SCRATCH / "table", COMMITS)
    with servers.minio() as url, Relay(url, alter=delayed) as relay:
        relay.socket.listen(128)
        connect("slow", relay.url)
        client = servers.aws_client("s3", url)
        client.create_bucket(Bucket="lake")

        def upload(file):
            client.put_object(Bucket="lake", Key=f"table/_delta_log/{file.name}", Body=file.read_bytes())

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(upload, (SCRATCH / "table" / "_delta_log").glob("*.json")))
        first_run, whole = read_backlog()
        with patch.object(delta, "_MOST_READERS", 1):
            _, one_at_a_time = read_backlog()
    report(
        f"Reading {COMMITS:,} commits",
        {"watcher": whole, "one at a time": one_at_a_time, f"watcher, the first {FIRST_RUN:,}": first_run},
    )
