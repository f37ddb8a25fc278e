"""A look at a large bucket when each request takes 50 ms. Fake servers answer, so that their CPU is not timed."""

import json
import multiprocessing
import os

from google.auth.credentials import AnonymousCredentials
from google.cloud import storage
from obstore.store import S3Store

from airflow_lakeflow_triggers import FileArrival
from benchmarks.measure import race, report
from benchmarks.polls import idle_step
from tests import servers
from tests.fakes.gcs import fake_gcs, gcs_connection
from tests.fakes.s3 import FakeS3

OBJECTS = 100_000


def serve(fake, pipe):
    """Send the server's URL, and then, when asked, how many requests it has had since."""
    keys = [f"in/day={n // 1000:03}/part-{n * 2654435761 % 2**32:08x}.parquet" for n in range(OBJECTS)]
    with fake(sorted(keys), delay=0.05) as bucket:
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


def obstore_listing(url):
    keys = {"access_key_id": servers.KEY, "secret_access_key": servers.SECRET, "region": "us-east-1"}
    store = S3Store("lake", endpoint=url, client_options={"allow_http": True}, **keys)
    return lambda: store.list("in", return_arrow=True).collect()


def google_listing(url):
    client = storage.Client("p", AnonymousCredentials(), client_options={"api_endpoint": url})
    return lambda: list(client.list_blobs("lake", prefix="in/"))


def compare(scheme, fake, connection, peer, listing):
    pipe, other_end = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(fake, other_end), daemon=True).start()
    url = pipe.recv()
    os.environ["AIRFLOW_CONN_SLOW"] = json.dumps(connection(url))
    contestants = {
        "watcher": idle_step(FileArrival(f"{scheme}://lake/in", conn_id="slow", poll_interval=60)),
        peer: listing(url),
    }
    report(
        f"Idle look at {OBJECTS:,} objects in dated folders on {scheme}://, 50 ms a request",
        race(contestants, 5),
    )
    report("Its requests", {name: requests_of(pipe, each) for name, each in contestants.items()}, "requests")
    pipe.send(False)


if __name__ == "__main__":
    compare("s3", FakeS3, servers.aws_connection, "obstore's plain listing, into Arrow", obstore_listing)
    compare("gs", fake_gcs, gcs_connection, "the plain listing of Google's SDK", google_listing)
