"""A loopback HTTP server that answers with a function."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


@contextmanager
def serve(answer, tls=None):
    """Yield the port. ``answer(method, path, fields)`` returns JSON, or a status, JSON and any headers."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length") or 0))
            if "urlencoded" in self.headers.get("Content-Type", ""):
                fields = dict(parse_qsl(body.decode()))
            else:
                fields = json.loads(body) if body else dict(parse_qsl(url.query))
            reply = answer(self.command, unquote(url.path), fields)
            status, document, *headers = reply if isinstance(reply, tuple) else (200, reply)
            data = json.dumps(document).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            for name, value in dict(*headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = respond  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
