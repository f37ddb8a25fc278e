"""A notebook task from start to end, on the embedded engine and on stock PySpark."""

import json
import logging
import os
from types import SimpleNamespace

import pyarrow
import pyarrow.compute
import pyarrow.parquet
from deltalake import DeltaTable, write_deltalake

from airflow_lakeflow_triggers.jobs.project import read_project
from airflow_lakeflow_triggers.jobs.runners.call import TaskCall
from airflow_lakeflow_triggers.jobs.runners.local.tasks import LOCAL_RUNNERS
from benchmarks.measure import SCRATCH, race, report
from tests.servers import SERVERS

# Stock PySpark has no Delta, so it gets the lighter work of plain Parquet.
NOTEBOOK = """
source, target, kind = map(dbutils.widgets.get, ("source", "target", "kind"))
rows = spark.read.format(kind).load(source).where("amount > 0").selectExpr("id", "amount * 2 AS doubled")
rows.write.format(kind).mode("overwrite").save(target)
"""


def task(kind, source, target, **settings):
    parameters = {"source": str(source), "target": str(target), "kind": kind}
    return local_task("notebook_task", {"notebook_path": "a.py", "base_parameters": parameters}, settings)


def local_task(kind, fields, settings, **resources):
    """Return a function that runs a job's only task, as a worker would."""
    jobs = {"j": {"tasks": [{"task_key": "t", kind: fields}]}}
    (SCRATCH / "job.yml").write_text(json.dumps({"resources": {"jobs": jobs, **resources}}))
    plan = read_project(SCRATCH / "job.yml", settings).entries[0].plan
    run = SimpleNamespace(conf=None, consumed_asset_events=[], run_type="manual")
    call = TaskCall(plan, plan.steps["t"], {"ti": None, "dag_run": run})
    call.log = logging.Logger("quiet", logging.ERROR)
    return lambda: LOCAL_RUNNERS[kind](call)


if __name__ == "__main__":
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    (SCRATCH / "a.py").write_text(NOTEBOOK)
    for count in (1000, 10_000_000):
        folder, ids = SCRATCH / str(count), pyarrow.arange(0, count)
        table = pyarrow.table({"id": ids, "amount": pyarrow.compute.bit_wise_and(ids, 7)})
        write_deltalake(folder / "delta", table)
        pyarrow.parquet.write_table(table, folder / "rows.parquet")
        stock = str(SERVERS / "engines" / "bin" / "python")
        contestants = {
            "embedded engine, Delta": task(
                "delta", folder / "delta", folder / "ours", spark={"warehouse": "w"}
            ),
            "stock PySpark, Parquet": task(
                "parquet", folder / "rows.parquet", folder / "theirs", python=stock
            ),
        }
        report(f"A notebook task that reads and writes {count:,} rows", race(contestants, rounds=3))
        written = DeltaTable(folder / "ours").count(), pyarrow.parquet.read_table(folder / "theirs").num_rows
        assert written == (count * 7 // 8,) * 2, written
