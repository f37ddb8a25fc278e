"""Real servers on loopback, for `make test-all` and the benchmarks. A missing one is a failure, never a skip."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from base64 import b64encode
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import sqlalchemy

from airflow_lakeflow_triggers.stored import ledger_asset
from demo.sandbox import free_port, wait_for
from tests.support import ROOT

KEY, SECRET = "dummy-key", "dummy-secret-hunter2"
AZURE_KEY = b64encode(SECRET.encode()).decode()

SERVERS = ROOT / ".servers"

# Without the cloud providers, which would double the time that every Airflow process takes to start.
PLAIN_PYTHON = ROOT / ".venv" / "bin" / "python"


def program(name):
    folders = [
        Path(sys.executable).parent,
        *SERVERS.glob("*/bin"),
        SERVERS / "node_modules" / ".bin",
        *Path("/usr/lib/postgresql").glob("*/bin"),
    ]
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if not found:
        raise RuntimeError(f"{name} is not installed. Run .ci/install-servers.")
    return found


class Postgres:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"postgresql+psycopg://postgres@127.0.0.1:{self.port}/postgres"

    def run(self, name, *arguments):
        user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        subprocess.run(
            [program(name), "-D", self.folder, *arguments],
            user=user,
            cwd="/",
            check=True,
            capture_output=True,
        )

    def rows(self, query, *values):
        import psycopg

        with psycopg.connect(self.url.replace("+psycopg", "")) as session:
            cursor = session.execute(query, values)
            return cursor.fetchall() if cursor.description else []

    def batches(self, dag_id):
        """The changes of each run of a DAG, whether or not its tasks have run."""
        return list(ledger_batches(self.url, dag_id).values())

    def control(self, action):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c max_connections=200"
        self.run("pg_ctl", "-o", options, "-l", f"{self.folder}/log", "-m", "fast", action)


@contextmanager
def postgres():
    with tempfile.TemporaryDirectory(prefix="lakeflow-postgres-") as folder:
        if os.geteuid() == 0:
            shutil.chown(folder, "postgres")
        server = Postgres(folder)
        server.run("initdb", "-A", "trust", "-U", "postgres", "-E", "UTF8")
        server.control("start")
        try:
            yield server
        finally:
            server.control("stop")


@contextmanager
def running(name, arguments, port, **environment):
    """Run a server until the block ends, and yield its URL."""
    with tempfile.TemporaryDirectory(prefix=f"lakeflow-{name}-", ignore_cleanup_errors=True) as folder:
        command = [program(name), *arguments.format(folder=folder, port=port).split()]
        with open(f"{folder}/.log", "w+") as log:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=os.environ | environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            try:
                wait_for(lambda: process.poll() is not None or is_listening(port), name, 120, 0.2)
                assert process.poll() is None, Path(log.name).read_text()
                yield f"http://127.0.0.1:{port}"
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


class MySql:
    def __init__(self, port):
        self.port = port
        self.url = f"mysql+pymysql://root@127.0.0.1:{port}/airflow"

    def rows(self, query, *values, database="airflow"):
        import pymysql

        session = pymysql.connect(
            host="127.0.0.1", port=self.port, user="root", database=database, autocommit=True
        )
        with session, session.cursor() as cursor:
            cursor.execute(query, values or None)
            return list(cursor.fetchall())


@contextmanager
def mysql():
    """Yield MySQL 8.4 with its default settings, and an empty database named airflow."""
    with tempfile.TemporaryDirectory(prefix="lakeflow-mysql-") as data:
        options = f"--no-defaults --datadir={data}" + (" --user=root" if os.geteuid() == 0 else "")
        subprocess.run(
            [program("mysqld"), *options.split(), "--initialize-insecure"], check=True, capture_output=True
        )
        server = MySql(free_port())
        listen = "--bind-address=127.0.0.1 --port={port} --socket={folder}/socket --mysqlx=OFF"
        with running("mysqld", f"{options} {listen}", server.port):
            server.rows("CREATE DATABASE airflow", database=None)
            yield server


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def minio():
    quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    keys = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    with running(
        "minio", "server --address 127.0.0.1:{port} {folder}/data", free_port(), **quiet, **keys
    ) as url:
        wait_for(lambda: httpx.get(f"{url}/minio/health/cluster").is_success, "MinIO", 60, 0.2)
        yield url


def moto():
    return running("moto_server", "-H 127.0.0.1 -p {port}", free_port())


@contextmanager
def azurite():
    """Yield the connection string of an account with blobs and queues."""
    options = "--inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent"
    account = {"AZURITE_ACCOUNTS": f"shoplake:{AZURE_KEY}"}
    with (
        running(
            "azurite-blob", "--blobHost 127.0.0.1 --blobPort {port} " + options, free_port(), **account
        ) as blobs,
        running(
            "azurite-queue", "--queueHost 127.0.0.1 --queuePort {port} " + options, free_port(), **account
        ) as queues,
    ):
        yield (
            f"DefaultEndpointsProtocol=http;AccountName=shoplake;AccountKey={AZURE_KEY};"
            f"BlobEndpoint={blobs}/shoplake;QueueEndpoint={queues}/shoplake"
        )


def gcs():
    return running("gcp-storage-emulator", "start -H 127.0.0.1 --port {port} --in-memory", free_port())


@contextmanager
def mlflow():
    quiet = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    arguments = "server --backend-store-uri sqlite:///{folder}/db -h 127.0.0.1 -p {port} -w 1"
    with running("mlflow", arguments, free_port(), **quiet) as url:
        httpx.get(f"{url}/health", timeout=120)
        yield url


def redis():
    return running("redis-server", "--bind 127.0.0.1 --port {port} --dir {folder}", free_port())


def aws_connection(endpoint, secret=SECRET):
    return {
        "conn_type": "aws",
        "login": KEY,
        "password": secret,
        "extra": {"endpoint_url": endpoint, "region_name": "us-east-1"},
    }


def aws_client(service, endpoint):
    import boto3

    return boto3.client(
        service, "us-east-1", endpoint_url=endpoint, aws_access_key_id=KEY, aws_secret_access_key=SECRET
    )


def ledger_batches(url, dag_id):
    """The changes that the ledger in a metadata database has for each run of a DAG, by its key."""
    query = "SELECT s.key, s.value FROM asset_state_store s JOIN asset a ON a.id = s.asset_id WHERE a.name = :name"
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
        state = dict(connection.execute(sqlalchemy.text(query), {"name": ledger_asset(dag_id)}).all())
    records = {key: json.loads(state[key]) for key in sorted(state) if key.startswith("run/")}
    parts = {
        key: [part["key"] for entry in each["entries"] for part in entry["parts"]]
        for key, each in records.items()
    }
    return {key: [change for part in parts[key] for change in json.loads(state[part])] for key in records}
