import shutil

import pytest

from tests import servers
from tests.internals.triggerer import Triggerer
from tests.metadata import Metadata, connected_to, empty, migrate


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    file = tmp_path_factory.mktemp("migrated") / "airflow.db"
    with connected_to(f"sqlite:///{file}"):
        migrate()
    return file


@pytest.fixture
def metadata(migrated, tmp_path):
    """An empty Airflow database on SQLite, for this test alone."""
    file = shutil.copy(migrated, tmp_path)
    with connected_to(f"sqlite:///{file}"):
        yield Metadata(tmp_path / "dags")


@pytest.fixture(scope="session")
def postgres_url():
    with servers.postgres() as server:
        with connected_to(server.url):
            migrate()
        yield server.url


@pytest.fixture(scope="session")
def mysql_url():
    with servers.mysql() as server:
        with connected_to(server.url):
            migrate()
        yield server.url


@pytest.fixture
def postgres_metadata(postgres_url, tmp_path):
    with connected_to(postgres_url):
        empty()
        yield Metadata(tmp_path / "dags")


@pytest.fixture
def mysql_metadata(mysql_url, tmp_path):
    with connected_to(mysql_url):
        empty()
        yield Metadata(tmp_path / "dags")


@pytest.fixture(
    params=[
        pytest.param("metadata", id="sqlite"),
        pytest.param("postgres_metadata", id="postgres", marks=pytest.mark.servers),
        pytest.param("mysql_metadata", id="mysql", marks=pytest.mark.servers),
    ]
)
def any_metadata(request):
    """As ``metadata``, and in `make test-all` on PostgreSQL and on MySQL too."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def triggerer(any_metadata, monkeypatch):
    return Triggerer(any_metadata, monkeypatch)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "in"
