"""Each query must give the same types and rows on the embedded engine as on real Spark."""

import json
import sys
from pathlib import Path
from subprocess import run

import pytest

from tests.jobs.runtime.spark.queries import QUERIES
from tests.servers import SERVERS

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    def of(python, engine):
        folder = tmp_path_factory.mktemp(engine)
        script = Path(__file__).with_name("queries.py")
        done = run([python, script, engine], cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return json.loads((folder / "results.json").read_text())

    return of(sys.executable, "embedded"), of(SERVERS / "engines" / "bin" / "python", "spark")


@pytest.mark.parametrize("query", QUERIES)
def test_result_is_sparks(results, query):
    ours, sparks = results
    assert "error" not in sparks[query]
    assert ours[query] == sparks[query]
