"""The real command, with every provider installed and logging."""

import json
import subprocess
import sys

import pytest

from tests.contract import places

pytestmark = pytest.mark.servers


@pytest.mark.parametrize("kind", ["S3", "Azure", "Gcs", "Sftp", "Smb"])
def test_json_is_alone_on_standard_output(request, connect, kind):
    place = getattr(places, kind)(request)
    path = place.change()
    if kind == "Azure":
        connect({**place.good, "conn_type": "adls"})
    command = [sys.executable, "-m", "airflow", "lakeflow", "probe", f"{place.url}/in", "--conn-id", "it"]
    done = subprocess.run([*command, "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [change["path"] for change in json.loads(done.stdout)["changes"]] == [path]
    assert "hunter2" not in done.stderr
