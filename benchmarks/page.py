"""
The status page and the commands with 500 DAGs and 100,000 firings, on PostgreSQL, beside Airflow's own list of DAGs.

Only the API server runs. The DAGs are parsed as usual, and their runs and ledgers are written directly.
"""

import json
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import httpx
from airflow.models.asset import AssetModel
from airflow.models.asset_state_store import AssetStateStoreModel
from airflow.models.dagrun import DagRun
from airflow.utils.session import create_session
from sqlalchemy import insert, select, text

from airflow_lakeflow_triggers.stored import ledger_asset
from airflow_lakeflow_triggers.watching.batches import Part
from airflow_lakeflow_triggers.watching.ledger import CHANGES_PREFIX, RunRecord, run_key
from airflow_lakeflow_triggers.watching.packing import Entry
from benchmarks.measure import SCRATCH, race, report
from demo.sandbox import Sandbox, wait_for
from tests import servers
from tests.metadata import Metadata, connected_to, migrate

DATA_DAGS, WINDOW_DAGS, WINDOWS = 450, 50, 200
BUSIEST = 55_100
"""The firings of the first DAG. Each other has 100, which makes 100,000."""

NOW = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
START = NOW - timedelta(hours=WINDOWS)
DAGS = f"""
triggers = [FileArrival(f"/data/{{number}}") for number in range({DATA_DAGS})]
triggers += [TumblingWindow("{START.isoformat()}", "1h")] * {WINDOW_DAGS}
for number, trigger in enumerate(triggers):
    with LakeflowDag(f"dag_{{number}}", trigger):
        EmptyOperator(task_id="work")
"""


def run_row(dag_id, number, at, run_type, **more):
    state = "failed" if number % 150 == 149 else "success"
    return {
        "dag_id": dag_id,
        "run_id": f"run_{number}",
        "run_after": at,
        "run_type": run_type,
        "state": state,
        **more,
    }


def add_firings(session):
    assets = dict(session.execute(select(AssetModel.name, AssetModel.id)).all())
    runs, state = [], []
    for dag in range(DATA_DAGS):
        ledger = assets[ledger_asset(f"dag_{dag}")]
        for number in range(100 if dag else BUSIEST):
            at, key = NOW - timedelta(seconds=30 * (BUSIEST - number)), f"{CHANGES_PREFIX}{number}/0"
            changes = [{"kind": "created", "path": f"/data/{dag}/orders-{dag}-{number}.csv", "size": 1}]
            record = RunRecord(entries=[Entry(asset="", parts=[Part(key=key, changes=1, characters=80)])])
            runs.append(run_row(f"dag_{dag}", number, at, "asset_triggered"))
            for name, value in ((key, changes), (run_key(at), record.to_json())):
                state.append({"asset_id": ledger, "key": name, "value": json.dumps(value), "updated_at": at})
    session.execute(insert(DagRun.__table__), runs)
    session.execute(insert(AssetStateStoreModel.__table__), state)


def add_windows(session):
    runs = []
    for dag in range(DATA_DAGS, DATA_DAGS + WINDOW_DAGS):
        for number in range(WINDOWS):
            start, end = START + timedelta(hours=number), START + timedelta(hours=number + 1)
            dates = {"logical_date": start, "data_interval_start": start, "data_interval_end": end}
            runs.append(run_row(f"dag_{dag}", number, end, "scheduled", **dates))
    session.execute(insert(DagRun.__table__), runs)


def fill(url):
    with connected_to(url):
        migrate()
        metadata = Metadata(SCRATCH / "dags")
        metadata.deploy(DAGS)
        with create_session() as session:
            add_firings(session)
            add_windows(session)
            session.execute(text("ANALYZE"))
        metadata.parse()  # It saves each record of windows.


def is_up(airflow):
    with suppress(httpx.TransportError):
        return httpx.get(f"{airflow.url}/api/v2/version", trust_env=False).is_success
    return False


if __name__ == "__main__":
    with servers.postgres() as database, ExitStack() as stack:
        fill(database.url)
        airflow = Sandbox.create(SCRATCH / "airflow", AIRFLOW__DATABASE__SQL_ALCHEMY_CONN=database.url)
        airflow.start("api-server")
        stack.callback(airflow.kill, "api-server")
        wait_for(lambda: is_up(airflow), "the API server")
        pages = {
            "the list of DAGs": ("/lakeflow/", "of 500 DAGs"),
            f"a DAG with {BUSIEST:,} firings, and a chart of them all": (
                "/lakeflow/dags/dag_0?chart=month",
                "55,100 runs",
            ),
            "a window DAG": ("/lakeflow/dags/dag_499", "1 window failed"),
            "a search for that DAG's oldest file": ("/lakeflow/search?q=orders-0-0.csv", "took it"),
            "a search that finds nothing": ("/lakeflow/search?q=nothing", "Nothing is known"),
            "Airflow's own list, of 50 DAGs": ("/ui/dags?limit=50&dag_runs_limit=14", "dag_0"),
        }

        def load(path, expected):
            assert expected in airflow.client.get(path).text, path

        report(
            "500 DAGs and 100,000 firings",
            race({name: partial(load, *each) for name, each in pages.items()}, 5),
        )
        commands = (
            "lakeflow status",
            "lakeflow history dag_1",
            "lakeflow history dag_0 --path orders-0-0.csv",
            "lakeflow windows dag_499",
            "pools list",
        )
        contestants = {
            f"airflow {each}": partial(airflow.cli, *each.split(), check=False) for each in commands
        }
        assert "run_0" in contestants["airflow lakeflow history dag_0 --path orders-0-0.csv"]().stdout
        report("Commands on the same database. The last is the limit for any", race(contestants, 3))
