"""A real Airflow in a scratch folder, on loopback. The demo, the end-to-end tests and the benchmarks use it."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from base64 import urlsafe_b64encode
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import httpx
import psutil

COMPONENTS = {
    "api-server": ["api-server"],
    "scheduler": ["scheduler", "--skip-serve-logs"],
    "dag-processor": ["dag-processor"],
    "triggerer": ["triggerer", "--skip-serve-logs"],
}


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for(condition, what, seconds=180, every=0.5):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(every)
    return value


class Sandbox:
    """Talks to the Airflow in ``home``. As a context manager, it also starts and stops it."""

    def __init__(self, home, python=sys.executable):
        self.home = Path(home)
        self.dags = self.home / "dags"
        self.python = str(python)
        self.components, self.processes = dict(COMPONENTS), {}

    @classmethod
    def create(cls, home, python=sys.executable, **environment):
        sandbox, port = cls(home, python), free_port()
        sandbox.dags.mkdir(parents=True)
        (sandbox.home / "passwords.json").write_text(json.dumps({"admin": secrets.token_urlsafe(9)}))
        settings = {
            "API__HOST": "127.0.0.1",
            "API__PORT": port,
            "API__BASE_URL": f"http://127.0.0.1:{port}",
            "API__SECRET_KEY": secrets.token_hex(32),
            "API_AUTH__JWT_SECRET": secrets.token_hex(64),
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
            "CORE__FERNET_KEY": urlsafe_b64encode(secrets.token_bytes(32)).decode(),
            "CORE__LOAD_EXAMPLES": False,
            # From Python's default fork server, each task would take a second to import Airflow again.
            "CORE__MP_START_METHOD": "fork",
            "CORE__PARALLELISM": 8,
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": sandbox.home / "passwords.json",
            # By default SQLite waits 5 s for another writer, and the scheduler exits if that is not enough.
            "DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{sandbox.home.resolve()}/airflow.db?timeout=60",
            "DAG_PROCESSOR__BUNDLE_REFRESH_CHECK_INTERVAL": 1,
            "DAG_PROCESSOR__DAG_IMPORTER_CONFIGS": '["airflow_lakeflow_triggers.dags.importer.LakeflowImporter"]',
            "DAG_PROCESSOR__REFRESH_INTERVAL": 1,
        }
        own = {
            **{f"AIRFLOW__{name}": value for name, value in settings.items()},
            "AIRFLOW_HOME": home,
            "AWS_EC2_METADATA_DISABLED": "true",
            "DO_NOT_TRACK": "true",
            **environment,
        }
        (sandbox.home / "environment.json").write_text(
            json.dumps({name: str(value) for name, value in own.items()})
        )
        return sandbox

    @cached_property
    def environment(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        inherited.pop("PYTHONDONTWRITEBYTECODE", None)
        inherited["PATH"] = f"{Path(self.python).parent}{os.pathsep}{os.environ['PATH']}"
        return inherited | json.loads((self.home / "environment.json").read_text())

    @property
    def url(self):
        return self.environment["AIRFLOW__API__BASE_URL"]

    @property
    def password(self):
        return json.loads((self.home / "passwords.json").read_text())["admin"]

    def __enter__(self):
        try:
            self.cli("db", "migrate")
            for name in self.components:
                self.start(name)
            wait_for(self._healthy, f"Airflow to start (its logs are in {self.home})", 300)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.kill(name)

    def start(self, name):
        with (self.home / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [self.python, "-m", "airflow", *self.components[name]],
                env=self.environment,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def family(self, name):
        """A component's process, and every process below it."""
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.processes[name].pid)
            return [process, *process.children(recursive=True)]
        return []

    def cpu_seconds(self, name):
        return sum(sum(process.cpu_times()[:2]) for process in self.family(name))

    def signal(self, name, number):
        for process in self.family(name):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def kill(self, name):
        self.signal(name, signal.SIGKILL)
        process = self.processes.pop(name)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def _healthy(self):
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise RuntimeError(f"The {name} stopped:\n{(self.home / f'{name}.log').read_text()[-3000:]}")
        with suppress(httpx.TransportError):
            health = httpx.get(f"{self.url}/api/v2/monitor/health", trust_env=False).json()
            return all(
                health[part]["status"] == "healthy" for part in ("scheduler", "triggerer", "dag_processor")
            )
        return False

    def cli(self, *arguments, check=True):
        command = [self.python, "-m", "airflow", *map(str, arguments)]
        done = subprocess.run(command, env=self.environment, cwd=self.home, capture_output=True, text=True)
        if check and done.returncode:
            raise RuntimeError(f"airflow {arguments} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done

    @cached_property
    def client(self):
        client = httpx.Client(
            base_url=self.url, timeout=60, trust_env=False, limits=httpx.Limits(keepalive_expiry=2)
        )
        token = client.post("/auth/token", json={"username": "admin", "password": self.password}).json()
        client.headers["Authorization"] = f"Bearer {token['access_token']}"
        return client

    def api(self, path, method="GET", body=None, **query):
        """Call the REST API. A resource that is not there gives ``None``."""

        def taken():
            response = self.client.request(method, f"/api/v2/{path}", json=body, params=query)
            # On SQLite, Airflow undoes a backfill that meets another writer, and asks for it again.
            return response if response.status_code != 503 else None

        response = wait_for(taken, f"Airflow to take {method} {path}", 60)
        if response.status_code == 404:
            return None
        if response.is_error:
            raise RuntimeError(f"{method} {path}: {response.status_code} {response.text}")
        return response.json() if response.content else {}

    def listing(self, path, field, **query):
        found = []
        while page := (self.api(path, limit=100, offset=len(found), **query) or {}).get(field):
            found += page
            if len(page) < 100:
                break
        return found

    def runs(self, dag_id, *states):
        return self.listing(f"dags/{dag_id}/dagRuns", "dag_runs", order_by="id", state=list(states))

    def finished(self, dag_id, count=1, seconds=240):
        """Wait until at least ``count`` runs have ended, and return those that have."""

        def ended():
            runs = self.runs(dag_id, "success", "failed")
            return runs if len(runs) >= count else None

        return wait_for(ended, f"{count} runs of {dag_id} to end", seconds, every=1)

    def tasks(self, run):
        """A run's task instances, by task id."""
        return {
            each["task_id"]: each for each in self.listing(f"{path_of(run)}/taskInstances", "task_instances")
        }

    def xcom(self, run, task_id, key="return_value", **query):
        entry = self.api(f"{path_of(run)}/taskInstances/{task_id}/xcomEntries/{key}", **query)
        return entry and entry["value"]

    def log(self, run, task_id):
        folder = (
            self.home
            / "logs"
            / f"dag_id={run['dag_id']}"
            / f"run_id={run['dag_run_id']}"
            / f"task_id={task_id}"
        )
        return "".join(file.read_text() for file in sorted(folder.rglob("*.log")))

    def assets(self, dag_id):
        """The assets of a DAG's watchers."""
        found = self.listing("assets", "assets", dag_ids=[dag_id])
        return [asset for asset in found if asset["group"] == "lakeflow" and asset["scheduled_dags"]]

    def state(self, dag_id, key):
        """One value of the state of a DAG's first watcher."""
        for asset in self.assets(dag_id)[:1]:
            return (self.api(f"assets/{asset['id']}/state-store/{key}") or {}).get("value")
        return None

    def watching(self, dag_id):
        """Wait until a DAG's watcher has taken its baseline."""
        return wait_for(lambda: self.state(dag_id, "receipt"), f"{dag_id} to be watching", every=1)


def path_of(run):
    return f"dags/{run['dag_id']}/dagRuns/{quote(run['dag_run_id'])}"
