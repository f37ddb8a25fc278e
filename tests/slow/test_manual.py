"""A newcomer follows the tutorial and the how-to pages, from a built wheel, in an Airflow with its default settings."""

import json
import re
import shutil
import subprocess
import sys
import time
from itertools import zip_longest
from pathlib import Path

import pytest

from demo.sandbox import Sandbox, wait_for
from tests.file_servers import USER, OpenSsh
from tests.manual.pages import DOCS, snippets_of
from tests.support import ROOT, write

pytestmark = [pytest.mark.servers, pytest.mark.timeout(1200)]

AIRFLOWS_DEFAULTS = {
    "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": True,
    "AIRFLOW__CORE__MP_START_METHOD": "",
    "AIRFLOW__DAG_PROCESSOR__BUNDLE_REFRESH_CHECK_INTERVAL": 5,
    "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": 300,
}


class Newcomer:
    """Saves each file that a page shows, types each command, and waits for the output that the page promises."""

    def __init__(self, airflow, clone, landing):
        self.airflow, self.clone = airflow, clone
        self.own_values = {"/tmp/landing": str(landing)}

    def read(self, page):
        snippets = snippets_of(DOCS / page)
        for example, own in self.own_values.items():
            snippets = [each._replace(text=each.text.replace(example, own)) for each in snippets]
        return snippets

    def follow(self, snippets):
        for snippet, following in zip_longest(snippets, snippets[1:]):
            if snippet.file:
                folder = self.airflow.home if snippet.file.startswith("dags/") else self.clone
                write(folder / snippet.file, snippet.text)
            elif snippet.language == "sh":
                self.type(snippet.text, following.text if following and following.language == "text" else "")

    def type(self, commands, promised):
        """In what is promised, "..." stands for any text."""
        lines = [
            ".*".join(re.escape(part.strip()) for part in each.split("...")) for each in promised.splitlines()
        ]
        deadline = time.monotonic() + 180
        while True:
            done = subprocess.run(
                ["bash", "-ec", commands],
                cwd=self.clone,
                env=self.airflow.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            transcript = f"$ {commands}{done.stdout[-3000:]}{done.stderr[-3000:]}"
            print(transcript)
            if done.returncode == 0 and all(re.search(line, done.stdout) for line in lines):
                return
            only_asks = commands.startswith(("airflow lakeflow history", "airflow lakeflow status"))
            assert only_asks, transcript
            assert time.monotonic() < deadline, transcript
            time.sleep(3)


def uv(*arguments):
    subprocess.run([Path(sys.executable).with_name("uv"), "--quiet", *arguments], check=True)


@pytest.fixture(scope="module")
def newcomer(tmp_path_factory):
    """Someone who had Airflow without this package, and has followed the tutorial."""
    folder = tmp_path_factory.mktemp("newcomer")
    clone, environment, pins = folder / "clone", folder / "env", ROOT / "constraints.txt"
    shutil.copytree(ROOT / "airflow_lakeflow_triggers", clone / "airflow_lakeflow_triggers")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, clone)
    uv("venv", "--seed", "--python", sys.executable, environment)
    uv("pip", "install", "--python", environment, "--constraints", pins, "apache-airflow")
    airflow = Sandbox.create(folder / "airflow", environment / "bin" / "python", **AIRFLOWS_DEFAULTS)
    del airflow.environment["AIRFLOW__DAG_PROCESSOR__DAG_IMPORTER_CONFIGS"]
    airflow.environment.pop("PYTHONPATH", None)
    airflow.environment["PIP_CONSTRAINT"] = str(pins)

    newcomer = Newcomer(airflow, clone, folder / "landing")
    install, *rest = newcomer.read("tutorial.md")
    newcomer.follow([install])
    with airflow:
        newcomer.follow(rest)
        yield newcomer
    shutil.rmtree(environment)


def test_tutorial_leads_from_a_wheel_to_triggered_runs(newcomer):
    first, second = newcomer.airflow.finished("orders", 2)[:2]
    assert set(newcomer.airflow.tasks(first)) == {"changes", "count_orders"}
    assert "monday.csv has 2 orders." in newcomer.airflow.log(first, "count_orders")
    assert [Path(each["path"]).name for each in newcomer.airflow.xcom(second, "changes")] == ["tuesday.csv"]


def test_how_to_test_a_dag(newcomer):
    newcomer.follow(newcomer.read("how-to/test-a-dag.md"))
    assert "manual" in {run["run_type"] for run in newcomer.airflow.runs("orders", "success")}


def test_how_to_replay(newcomer):
    newcomer.follow(newcomer.read("how-to/replay.md"))
    assert sum(run["dag_run_id"].startswith("replay__") for run in newcomer.airflow.runs("orders")) == 1


def test_how_to_wait_for_several_files(newcomer):
    newcomer.follow(newcomer.read("how-to/wait-for-several-files.md"))
    assert len(newcomer.airflow.runs("catalogue")) == 1


def test_how_to_alert_on_a_missing_file(newcomer):
    newcomer.follow(newcomer.read("how-to/alert-on-a-missing-file.md"))
    [alarm] = newcomer.airflow.runs("sales")
    wait_for(lambda: "Tell the team: " in newcomer.airflow.log(alarm, "changes"), "the callback")
    assert newcomer.airflow.tasks(alarm)["load"]["state"] == "upstream_failed"


def test_how_to_watch_sftp(newcomer):
    with OpenSsh.running() as server:
        write(server.files / "outbox" / "invoice.csv", "1234567")
        newcomer.own_values |= {
            "files.partner.example": "127.0.0.1",
            '"port": 22': f'"port": {server.port}',
            '"shop"': json.dumps(USER),
            "/etc/airflow/partner_key": str(server.home / "key"),
            "ssh-ed25519 AAAA...": server.host_key,
            "/outbox": str(server.files / "outbox"),
        }
        install, *rest = newcomer.read("how-to/watch-sftp.md")
        newcomer.follow([install])
        for component in ("scheduler", "triggerer"):
            newcomer.airflow.kill(component)
            newcomer.airflow.start(component)
        newcomer.follow(rest)
    assert "Fetched 7 bytes." in newcomer.airflow.log(newcomer.airflow.runs("invoices")[0], "fetch")


def test_commands_of_the_upgrade_page_work(newcomer):
    """What becomes of stored state in an upgrade is in test_upgrade.py."""
    newcomer.follow(newcomer.read("how-to/upgrade.md"))
    assert newcomer.airflow.listing("importErrors", "import_errors") == []
