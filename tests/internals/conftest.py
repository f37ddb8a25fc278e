import shutil

import pytest

from tests.metadata import Metadata, connected_to, migrate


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
