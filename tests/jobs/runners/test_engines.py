"""Local tasks on real Spark and dbt."""

import pytest

from tests.servers import SERVERS

pytestmark = pytest.mark.servers

PYTHON = str(SERVERS / "engines" / "bin" / "python")


def test_notebook_has_a_spark_session_from_its_first_line_and_binds_widgets_in_sql(run, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    cells = [
        "from pyspark.sql import functions as F\ndoubled = F.udf(lambda n: n * 2, 'long')(F.col('id'))",
        "rows = spark.range(sc.parallelize('abc').count()).select(doubled.alias('n'))",
        "rows.createOrReplaceTempView('rows')\nrows.display()",
        "# MAGIC %sql\n# MAGIC SELECT :day, '${day}', \"$day\", sum(n) FROM rows",
        "dbutils.notebook.exit(list(_sqldf.first()))",
    ]
    files = {"a.py": "\n# COMMAND ----------\n".join(cells)}
    output, log = run({"notebook_task": {"notebook_path": "a.py"}}, files, {"day": "'; --"}, python=PYTHON)
    assert output == str(["'; --"] * 3 + [6])
    assert "|  4|" in log


def test_task_waits_for_its_streams_and_has_its_clusters_conf_and_its_locations(run, tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    source = """
from pyspark.sql import SparkSession
rows = SparkSession.getActiveSession().readStream.schema("n long").json("/Volumes/c/s/v/in")
writer = rows.selectExpr("hour(timestamp_seconds(n))").writeStream.format("csv").trigger(availableNow=True)
writer.option("checkpointLocation", "/Volumes/c/s/v/progress").start("/Volumes/c/s/v/out")
"""
    conf = {"spark.sql.session.timeZone": "Asia/Tokyo", "spark.ui.enabled": False}
    task = {"spark_python_task": {"python_file": "a.py"}, "new_cluster": {"spark_conf": conf}}
    run(
        task,
        {"a.py": source, "data/in/a.json": '{"n": 0}'},
        python=PYTHON,
        locations={"/Volumes/c/s/v": "data"},
    )
    assert [each.read_text() for each in tmp_path.glob("data/out/*.csv")] == ["9\n"]


def test_dbt_builds_a_model_with_a_job_parameter(run, tmp_path):
    commands = ["dbt run --vars 'day: {{job.parameters.day}}'", "dbt show --inline 'SELECT * FROM days'"]
    task = {"dbt_task": {"commands": commands, "project_directory": "shop", "profiles_directory": "profiles"}}
    files = {
        "shop/dbt_project.yml": "name: shop\nprofile: shop\nflags: {send_anonymous_usage_stats: false}",
        "shop/models/days.sql": "SELECT 'on {{ var(\"day\") }}' AS day",
        "shop/profiles/profiles.yml": "shop: {target: a, outputs: {a: {type: duckdb, path: shop.duckdb}}}",
    }
    assert any("on 2027-01-05" in line for line in run(task, files, python=PYTHON)[1])
