"""Connections that are refused before any server is contacted."""

import json

import pytest

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.hooks.storage import open_store


@pytest.mark.parametrize(
    ("url", "fields", "problem"),
    [
        ("ftp://127.0.0.1:1/in", {"host": "127.0.0.2"}, "is for the host 127.0.0.2"),
        ("ftp://other@127.0.0.1:1/in", {"login": "me"}, "is for another user"),
        ("ftp:///in", {}, "names no host"),
        ("ftp://127.0.0.1:1/in", {"extra": {"username": "me"}}, '"username" in its extra'),
        ("ftp://127.0.0.1:1/in", {"extra": {"timeout": "soon"}}, '"timeout"'),
        ("ftp://127.0.0.1:1/in", {"extra": {"tls": "maybe"}}, '"tls"'),
        ("ftp://127.0.0.1:1/in", {"extra": {"tls": "tlsv1"}}, '"implicit"'),
        ("ftp://127.0.0.1:1/in", {"extra": {"encoding": "elvish"}}, '"encoding"'),
        ("ftp://127.0.0.1:1/in", {"extra": {"verify": "/ca.pem"}}, "not encrypted"),
        ("ftps://127.0.0.1:1/in", {"extra": {"verify": "/absent.pem"}}, '"verify"'),
        ("ftp://127.0.0.1:1/in", {"conn_type": "sftp"}, 'of the type "sftp"'),
        ("s3://lake/in", {"conn_type": "wasb"}, 'Use one of the type "aws"'),
        ("gs://lake/in", {"conn_type": "aws"}, 'of the type "aws"'),
        ("az://lake/in", {"conn_type": "azure_data_lake"}, 'Use one of the type "wasb"'),
    ],
)
def test_setting_that_cannot_be_followed_is_refused_by_name(monkeypatch, url, fields, problem):
    monkeypatch.setenv("AIRFLOW_CONN_IT", json.dumps({"conn_type": "ftp", "password": "hunter2", **fields}))
    with pytest.raises(SourceError, match=f'the connection "it" .*{problem}'):
        list(open_store(url, "it").walk(lambda name: False))


def test_missing_connection_is_named():
    with pytest.raises(SourceError, match='the connection "absent" cannot be used'):
        open_store("ftp://127.0.0.1:1/in", "absent")
