import json

import pytest

from tests.fakes.warehouse import serve_warehouse, warehouse_connection


@pytest.fixture
def warehouse(monkeypatch):
    """A fake SQL warehouse, which is the Airflow connection "sql"."""
    with serve_warehouse() as fake:
        monkeypatch.setenv("AIRFLOW_CONN_SQL", json.dumps(warehouse_connection(fake)))
        yield fake
