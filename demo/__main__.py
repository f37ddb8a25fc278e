"""Lands a file, and narrates what a real Airflow does about it."""

import argparse
import json
import shutil
import signal
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

from deltalake import DeltaTable

from demo.sandbox import Sandbox, wait_for

EXAMPLES = Path(__file__).parents[1] / "dags_examples"
ROUNDS = (
    ("Landing", "id,product,amount\n1,tea,4\n2,coffee,9\n3,tea,6\n"),
    ("Overwriting", "id,product,amount\n1,tea,4\n2,coffee,12\n3,tea,6\n4,cocoa,5\n"),
)
SALES = (("tea", 4), ("coffee", 9), ("tea", 6), ("coffee", -9))


def say(text):
    print(text, flush=True)


def succeeded(airflow, dag_id, count):
    run = airflow.finished(dag_id, count)[-1]
    if run["state"] != "success":
        raise SystemExit(
            f"{dag_id} failed:\n" + "".join(airflow.log(run, task) for task in airflow.tasks(run))
        )
    return run


def show_files_and_commits(airflow):
    data = airflow.dags / "orders" / "data"
    for dag_id in ("load_orders", "total_orders"):
        airflow.watching(dag_id)
    (data / "landing").mkdir(parents=True)
    for number, (verb, csv) in enumerate(ROUNDS, 1):
        say(f"\n{verb} landing/orders.csv")
        (data / "landing" / "orders.csv").write_text(csv)
        landed = time.time()
        for dag_id, cause in (
            ("load_orders", "a {kind} file of {size} bytes"),
            ("total_orders", "commit {version} to {table}"),
        ):
            run = succeeded(airflow, dag_id, number)
            after = datetime.fromisoformat(run["start_date"]).timestamp() - landed
            why = cause.format(**airflow.xcom(run, "changes")[0])
            say(f"  {dag_id} started {after:.1f} s later, for {why}, and succeeded")
        say("  The totals table now holds:")
        for row in sorted(
            DeltaTable(data / "totals").to_pyarrow_table(engine="datafusion").to_pylist(), key=str
        ):
            say(f"    {row['product']:<8}{row['total']:>4}")


def show_nightly_job(airflow):
    say("\nRunning a nightly Databricks job, a pipeline and then a notebook, with no Databricks and no Java")
    airflow.watching("best_seller")
    landing = airflow.dags / "sales" / "data" / "landing"
    landing.mkdir(parents=True)
    (landing / "sales.json").write_text("\n".join(json.dumps({"product": p, "amount": n}) for p, n in SALES))
    airflow.api("dags/nightly_sales/dagRuns", "POST", {"logical_date": None})
    succeeded(airflow, "nightly_sales", 1)
    say(f"  nightly_sales took {len(SALES)} sales, dropped the refund, and wrote main.shop.revenue")
    run = succeeded(airflow, "best_seller", 1)
    say(f"  That commit started best_seller, which says: {airflow.xcom(run, 'announce')}")


def show_backfill(airflow):
    say("\nBackfilling a day: each hourly window waits for the one before, and the daily roll-up for all 24")
    for dag_id in ("hourly_load", "daily_roll_up"):
        airflow.api(f"dags/{dag_id}", "PATCH", {"is_paused": False})
    for done in (6, 12, 18, 24):
        succeeded(airflow, "hourly_load", done)
        say(f"  {done} of 24 hours are loaded")
        if done == 6:
            table = airflow.cli("lakeflow", "windows", "daily_roll_up").stdout
            say(
                "  $ airflow lakeflow windows daily_roll_up\n"
                + "\n".join(f"    {line}" for line in table.splitlines())
            )
    succeeded(airflow, "daily_roll_up", 1)
    say("  daily_roll_up ran, and succeeded")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", action="store_true", help="leave the UI up until Ctrl-C")
    keep = parser.parse_args().keep
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory(prefix="lakeflow-demo-", ignore_cleanup_errors=True) as scratch:
        home = Path(scratch) / "airflow"
        sandbox = Sandbox.create(
            home,
            AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION=True,
            AIRFLOW_CONN_WAREHOUSE=f'{{"conn_type": "sqlite", "host": "{home}/warehouse.db"}}',
        )
        shutil.copytree(EXAMPLES, sandbox.dags, dirs_exist_ok=True, ignore=shutil.ignore_patterns("data"))
        say("Starting a throw-away Airflow on SQLite")
        with sandbox as airflow:
            for dag_id in ("load_orders", "total_orders", "nightly_sales", "best_seller"):
                wait_for(
                    lambda dag_id=dag_id: airflow.api(f"dags/{dag_id}", "PATCH", {"is_paused": False}), dag_id
                )
            # A watcher starts at its DAG's next parse.
            (airflow.dags / "orders_jobs.py").touch()
            (airflow.dags / "sales" / "databricks.yml").touch()
            show_files_and_commits(airflow)
            show_nightly_job(airflow)
            show_backfill(airflow)
            if keep:
                say(f"\nThe UI is at {airflow.url} (admin, {airflow.password}). See Browse > Lakeflow.")
                say(f"Files go in {airflow.dags}/orders/data/landing. Ctrl-C stops everything.")
                try:
                    signal.pause()
                except KeyboardInterrupt:
                    print()
        say("\nStopped Airflow, and removed its folder.")


main()
