"""Real servers, started once. These tests need the cloud providers, so they import them only when run."""

import json

import pytest

from tests import file_servers, servers


def server_fixture(start):
    @pytest.fixture(scope="package", name=start.__name__)
    def fixture():
        with start() as server:
            yield server

    return fixture


minio, moto, azurite = map(server_fixture, (servers.minio, servers.moto, servers.azurite))
gcs, mlflow, postgres = map(server_fixture, (servers.gcs, servers.mlflow, servers.postgres))
mysql = server_fixture(servers.mysql)
openssh, samba = map(server_fixture, (file_servers.openssh, file_servers.samba))
vsftpd, vsftpd_tls = map(server_fixture, (file_servers.vsftpd, file_servers.vsftpd_tls))


@pytest.fixture
def connect(monkeypatch):
    """Define the Airflow connection "it". The machine's own identity is one that nothing accepts."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "the-machine")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the-machine")
    return lambda fields: monkeypatch.setenv("AIRFLOW_CONN_IT", json.dumps(fields))
