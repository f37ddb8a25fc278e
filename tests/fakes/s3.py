"""A fake S3 that only lists, for what MinIO and moto cannot show: a slow network, and buckets of other kinds."""

import threading
import time
from bisect import bisect_right
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

OBJECT = (
    "<Contents><Key>{}</Key><LastModified>2020-01-01T00:00:00.000Z</LastModified>"
    "<ETag>&quot;9dd4e461268c8034f5c8564e155c67a6&quot;</ETag><Size>1</Size></Contents>"
)
SESSION = (
    "<CreateSessionResult><Credentials><SessionToken>the-session</SessionToken><SecretAccessKey>s</SecretAccessKey>"
    "<AccessKeyId>k</AccessKeyId><Expiration>2099-01-01T00:00:00Z</Expiration></Credentials></CreateSessionResult>"
)


class FakeS3(ThreadingHTTPServer):
    """Lists ``keys`` in the order given, whatever the bucket and the prefix, ``delay`` seconds late."""

    block_on_close, request_queue_size = False, 128

    def __init__(self, keys, delay=0):
        super().__init__(("127.0.0.1", 0), Listings)
        self.keys, self.delay, self.requests, self.failing = keys, delay, [], None
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Listings(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        self.server.requests.append({**query, **self.headers})
        time.sleep(self.server.delay)
        body = (SESSION if "session" in query else self.page(query)).encode()
        self.send_response(403 if self.server.failing in query.values() else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def page(self, query):
        keys = self.server.keys
        start = int(query.get("continuation-token") or bisect_right(keys, query.get("start-after", "")))
        end = start + 1000
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{end}</NextContinuationToken>"
        before, after = OBJECT.split("{}")
        objects = before + (after + before).join(keys[start:end]) + after if keys[start:end] else ""
        return f"<ListBucketResult>{objects}{more if end < len(keys) else ''}</ListBucketResult>"

    def log_message(self, *_):
        pass
