"""Stands between a client and a loopback server, to count requests, and to alter, throttle or cut them."""

import re
import select
import socket
import ssl
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

SLOW_DOWN = b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Relay(ThreadingTCPServer):
    daemon_threads, block_on_close = True, False

    def __init__(self, upstream, alter=bytes, alter_reply=bytes, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream, self.url = (
            int(upstream.rpartition(":")[2]),
            f"http://127.0.0.1:{self.server_address[1]}",
        )
        self.requests, self.fault, self.when, self.alter = [], None, b"", alter
        self.alter_reply = alter_reply
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
            self.url = self.url.replace("http", "https")
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseRequestHandler):
    def handle(self):
        relay, client, cutting = self.server, self.request, False
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.upstream)) as upstream:
            while data := (ready := select.select([client, upstream], [], [])[0][0]).recv(65536):
                if ready is upstream:
                    client.sendall(data[: len(data) // 2] if cutting else relay.alter_reply(data))
                    if cutting:
                        return
                    continue
                if line := re.match(rb"[A-Z]+ \S+ HTTP", data):
                    relay.requests.append(line[0])
                    if relay.fault == "throttle" and relay.when in line[0]:
                        client.sendall(SLOW_DOWN)
                        return
                    cutting = relay.fault == "cut" and relay.when in line[0]
                upstream.sendall(relay.alter(data))
