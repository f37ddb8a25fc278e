"""A fake Google Cloud Storage that only lists, for what the emulator cannot show: pages, offsets and a slow network."""

import time
from bisect import bisect_left
from contextlib import contextmanager
from types import SimpleNamespace

from tests.fakes.http import serve

FIELDS = {"size": "1", "timeCreated": "2020-01-01T00:00:00.000Z", "generation": "1"}


@contextmanager
def fake_gcs(keys, delay=0):
    """Yield a server that lists some sorted ``keys``, whatever the bucket and the prefix, ``delay`` seconds late."""
    server = SimpleNamespace(keys=keys, requests=[])

    def answer(method, path, query):
        if not path.endswith("/o"):
            return {"name": "lake"}
        server.requests.append(query)
        time.sleep(delay)
        start = int(query.get("pageToken") or bisect_left(server.keys, query.get("startOffset", "")))
        end = start + 1000
        more = {"nextPageToken": str(end)} if end < len(server.keys) else {}
        return {"items": [{"name": key, **FIELDS} for key in server.keys[start:end]], **more}

    with serve(answer) as port:
        server.url = f"http://127.0.0.1:{port}"
        yield server


def gcs_connection(url):
    return {"conn_type": "google_cloud_platform", "extra": {"is_anonymous": True, "endpoint_url": url}}
