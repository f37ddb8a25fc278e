"""Local tasks on Sail, embedded or as a server."""

import json
import sys

import pytest
from deltalake import DeltaTable

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.project import read_project
from demo.sandbox import free_port
from tests import servers
from tests.support import ROOT

NOTEBOOK = {"notebook_task": {"notebook_path": "a.py"}}
WRITER = """
spark.range(3).write.mode("overwrite").saveAsTable("shop.orders")
# COMMAND ----------
# MAGIC %sql
# MAGIC USE SCHEMA shop; INSERT INTO orders VALUES (:n);
# MAGIC CREATE OR REPLACE VIEW total AS SELECT sum(id) AS n FROM orders; CREATE TABLE gone (n INT); DROP TABLE gone
"""
READER = """
from pyspark.sql.functions import udf
total = spark.table("main.shop.total").select(udf(lambda n: n * 2, "long")("n")).first()[0]
spark.range(1).write.mode("overwrite").saveAsTable("shop.orders")
dbutils.notebook.exit((total, [each.tableName for each in spark.sql("SHOW TABLES IN shop").collect()]))
"""


def write_then_read(run, **settings):
    run(NOTEBOOK, {"a.py": WRITER}, {"n": "7"}, **settings)
    assert run(NOTEBOOK, {"a.py": READER}, **settings)[0] == str((20, ["orders", "total"]))


def test_next_task_reads_and_overwrites_what_one_saved(run, tmp_path):
    write_then_read(run, spark={"warehouse": "w"})
    assert DeltaTable(tmp_path / "w/main/shop/orders").count() == 1
    assert not (tmp_path / "spark-warehouse").exists()


def test_every_way_leads_to_one_session_with_the_clusters_conf_and_an_error_is_named(run, caplog):
    source = """
from databricks.connect import DatabricksSession
from databricks.sdk.runtime import dbutils as imported
from pyspark.dbutils import DBUtils
from pyspark.sql import SparkSession
session = SparkSession.getActiveSession()
assert session is SparkSession.builder.master("local").getOrCreate() is DatabricksSession.builder.serverless(True).getOrCreate()
assert DBUtils(session) is imported is dbutils
print(dbutils.notebook.entry_point.getDbutils().notebook().getContext().jobId().get())
session.stop()
spark.sql("SELECT hour(timestamp_seconds(0))").display()
spark.sql("SELECT missing FROM range(1)").collect()
"""
    conf = {"spark.sql.session.timeZone": "Asia/Tokyo", "spark.master": "local[*, 4]"}
    task = {"spark_python_task": {"python_file": "a.py"}, "new_cluster": {"spark_conf": conf}}
    with pytest.raises(LakeflowError, match=r"AnalysisException: .*missing"):
        run(task, {"a.py": source}, spark={"warehouse": "w"})
    assert "j" in caplog.messages
    assert "|9|" in [line.replace(" ", "") for line in caplog.messages]


def test_table_update_finds_the_warehouses_table_by_name():
    example = ROOT / "dags_examples" / "sales"
    entry = next(each for each in read_project(example, {}).entries if each.key == "best_seller")
    assert entry.triggers[0].spec.tables[0].url == str(example / "data/warehouse/main/shop/revenue")


@pytest.mark.servers
def test_same_notebooks_run_on_a_separate_spark_connect_server(run, tmp_path, monkeypatch):
    port = free_port()
    monkeypatch.setenv("AIRFLOW_CONN_CLUSTER", json.dumps({"host": "sc://127.0.0.1", "port": port}))
    monkeypatch.setattr(servers, "program", lambda _: sys.executable)
    with servers.running("sail", "-m pysail spark server --ip 127.0.0.1 --port {port}", port):
        write_then_read(run, spark={"warehouse": "w", "conn_id": "cluster"})
        source = "dbutils.notebook.exit(spark.client._builder.endpoint)"
        assert run(NOTEBOOK, {"a.py": source}, spark={"conn_id": "cluster"})[0] == f"127.0.0.1:{port}"


@pytest.mark.servers
def test_warehouse_and_volume_in_a_bucket(run, monkeypatch):
    with servers.minio() as endpoint:
        client = servers.aws_client("s3", endpoint)
        client.create_bucket(Bucket="lake")
        monkeypatch.setenv("AIRFLOW_CONN_LAKE", json.dumps(servers.aws_connection(endpoint)))
        settings = {
            "spark": {"warehouse": "s3://lake/w"},
            "connections": {"storage": "lake"},
            "locations": {"/Volumes/c/s/v": "s3://lake/v"},
        }
        write_then_read(run, **settings)
        assert "Contents" not in client.list_objects_v2(Bucket="lake", Prefix="w/main/shop/gone")
        source = """
dbutils.fs.put("/Volumes/c/s/v/in/a.csv", "n\\n5")
dbutils.fs.mv("/Volumes/c/s/v/in", "/Volumes/c/s/v/done", True)
names = [each.name for each in dbutils.fs.ls("/Volumes/c/s/v")]
dbutils.notebook.exit((names, spark.read.csv("/Volumes/c/s/v/done", header=True).first().n))
"""
        assert run(NOTEBOOK, {"a.py": source}, **settings)[0] == str((["done/"], "5"))
