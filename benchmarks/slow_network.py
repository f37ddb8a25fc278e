"""A look at a large bucket when each request takes 50 ms. A fake S3 answers, so that the server's CPU is not timed."""

import json
import multiprocessing
import os

from obstore.store import S3Store

from airflow_lakeflow_triggers import FileArrival
from benchmarks.measure import race, report
from benchmarks.polls import idle_step
from tests import servers
from tests.fakes.s3 import FakeS3

OBJECTS = 100_000


def serve(pipe):
    """Send the server's URL, and then, when asked, how many requests it has had since."""
    keys = [f"in/day={n // 1000:03}/part-{n * 2654435761 % 2**32:08x}.parquet" for n in range(OBJECTS)]
    with FakeS3(sorted(keys), delay=0.05) as bucket:
        pipe.send(bucket.url)
        while pipe.recv():
            pipe.send(len(bucket.requests))
            bucket.requests.clear()


def requests_of(pipe, function):
    for step in (lambda: None, function):
        step()
        pipe.send(True)
        count = pipe.recv()
    return count


if __name__ == "__main__":
    pipe, other_end = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(other_end,), daemon=True).start()
    url = pipe.recv()
    os.environ["AIRFLOW_CONN_SLOW"] = json.dumps(servers.aws_connection(url))
    keys = {"access_key_id": servers.KEY, "secret_access_key": servers.SECRET, "region": "us-east-1"}
    plain = S3Store("lake", endpoint=url, client_options={"allow_http": True}, **keys)
    contestants = {
        "watcher": idle_step(FileArrival("s3://lake/in", conn_id="slow", poll_interval=60)),
        "obstore's plain listing, into Arrow": lambda: plain.list("in", return_arrow=True).collect(),
    }
    report(f"Idle look at {OBJECTS:,} objects in dated folders, 50 ms a request", race(contestants, 5))
    report("Its requests", {name: requests_of(pipe, each) for name, each in contestants.items()}, "requests")
