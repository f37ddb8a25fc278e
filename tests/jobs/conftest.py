import json
from textwrap import dedent

import pytest

from airflow_lakeflow_triggers.jobs.project import read_project
from tests.support import write


@pytest.fixture
def read(tmp_path):
    """Write some files, as text or as JSON, and read them as a project."""

    def read_files(files, only=None, **settings):
        for name, content in files.items():
            write(
                tmp_path / name,
                dedent(content).lstrip("\n") if isinstance(content, str) else json.dumps(content, indent=1),
            )
        return read_project(tmp_path, settings, only)

    return read_files
