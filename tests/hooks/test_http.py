import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
from airflow.sdk import Connection

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.hooks.http import open_http


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/silent":
            self.rfile.read()
            return
        _, is_redirect, target = self.path.partition("/to/")
        self.send_response(302 if is_redirect else 200)
        self.send_header("Location", target)
        self.end_headers()
        self.wfile.write(json.dumps({"path": self.path, **self.headers}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def hosts():
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Echo) as one,
        ThreadingHTTPServer(("127.0.0.1", 0), Echo) as two,
    ):
        for server in (one, two):
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield [f"http://127.0.0.1:{server.server_port}" for server in (one, two)]
        one.shutdown()
        two.shutdown()


def get(host, path="/", **extra):
    url, session = open_http(Connection(conn_id="it", conn_type="http", host=host, extra=json.dumps(extra)))
    with session:
        return session.get(url + path, timeout=600)


def test_options_are_not_sent_as_headers(hosts):
    seen = get(hosts[0], **{"X-Key": 7, "verify_ssl": "False", "timeout": "9", "trust_env": "false"}).json()
    assert seen["X-Key"] == "7"
    assert not {"verify_ssl", "verify", "timeout", "trust_env"} & seen.keys()


def test_connections_proxy_wins_over_the_environments(hosts, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "")
    for extra in ({"proxy": hosts[1]}, {"proxies": {"http": hosts[1]}}):
        assert get(hosts[0], **extra).json()["path"] == f"{hosts[0]}/"
    assert get(hosts[0], trust_env=False).json()["path"] == "/"


def test_connections_certificates_win_over_the_environments(hosts, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "/absent/machine.pem")
    with pytest.raises(OSError, match=r"own\.pem"):
        get(hosts[0].replace("http", "https"), verify_ssl="/absent/own.pem")


def test_headers_do_not_follow_a_redirect_to_another_host(hosts):
    assert "X-Key" in get(hosts[0], f"/to/{hosts[0]}/", **{"X-Key": "k"}).json()
    assert "X-Key" not in get(hosts[0], f"/to/{hosts[1]}/", **{"X-Key": "k"}).json()


def test_redirects_can_be_limited(hosts):
    assert get(hosts[0], f"/to/{hosts[1]}/", allow_redirects=False).status_code == 302
    with pytest.raises(requests.TooManyRedirects):
        get(hosts[0], f"/to/{hosts[1]}/", max_redirects=0)


def test_connections_timeout_is_kept_to(hosts):
    with pytest.raises(requests.Timeout):
        get(hosts[0], "/silent", timeout=0.05)


def test_srv_lookup_is_refused_by_name(hosts):
    with pytest.raises(SourceError, match='"it" has "srv_lookup"'):
        get(hosts[0], srv_lookup=True)
