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


def test_dbt_builds_a_model_with_a_job_parameter(run, tmp_path):
    commands = ["dbt run --vars 'day: {{job.parameters.day}}'", "dbt show --inline 'SELECT * FROM days'"]
    task = {"dbt_task": {"commands": commands, "project_directory": "shop", "profiles_directory": "profiles"}}
    files = {
        "shop/dbt_project.yml": "name: shop\nprofile: shop\nflags: {send_anonymous_usage_stats: false}",
        "shop/models/days.sql": "SELECT 'on {{ var(\"day\") }}' AS day",
        "shop/profiles/profiles.yml": "shop: {target: a, outputs: {a: {type: duckdb, path: shop.duckdb}}}",
    }
    assert any("on 2027-01-05" in line for line in run(task, files, python=PYTHON)[1])
