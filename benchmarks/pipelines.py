"""An update of a Lakeflow pipeline from start to end, beside a notebook that writes the same two tables."""

from deltalake import DeltaTable

from benchmarks.local_tasks import local_task
from benchmarks.measure import SCRATCH, race, report
from tests.support import write

ROWS_PER_FILE = 1000
PIPELINE = """
CREATE OR REFRESH STREAMING TABLE orders (CONSTRAINT paid EXPECT (amount > 0) ON VIOLATION DROP ROW)
AS SELECT * FROM STREAM read_files('{landing}', format => 'csv');
CREATE OR REFRESH MATERIALIZED VIEW revenue AS SELECT country, sum(amount) AS amount FROM orders GROUP BY country;
"""
NOTEBOOK = """
rows = spark.read.csv("{landing}", header=True, schema="id INT, country STRING, amount INT")
rows.where("amount > 0").write.mode("overwrite").saveAsTable("plain_orders")
revenue = spark.sql("SELECT country, sum(amount) AS amount FROM plain_orders GROUP BY country")
revenue.write.mode("overwrite").saveAsTable("plain_revenue")
"""


def compare(count):
    landing, settings = SCRATCH / f"landing-{count}", {"spark": {"warehouse": f"warehouse-{count}"}}
    rows = "".join(f"{number},c{number % 20},{number % 8}\n" for number in range(ROWS_PER_FILE))
    for number in range(count):
        write(landing / f"{number}.csv", f"id,country,amount\n{rows}", age=3600)
    write(SCRATCH / "etl.sql", PIPELINE.format(landing=landing))
    write(SCRATCH / "plain.py", NOTEBOOK.format(landing=landing))
    pipelines = {"etl": {"catalog": "main", "schema": "shop", "libraries": [{"file": {"path": "etl.sql"}}]}}

    def update(**options):
        fields = {"pipeline_id": "${resources.pipelines.etl.id}", **options}
        return local_task("pipeline_task", fields, settings, pipelines=pipelines)

    contestants = {
        "a full refresh": update(full_refresh=True),
        "an update with nothing new": update(),
        "limit: a notebook, told the schema": local_task(
            "notebook_task", {"notebook_path": "plain.py"}, settings
        ),
    }
    report(f"A pipeline on {count:,} CSV files of {ROWS_PER_FILE:,} rows", race(contestants, 3))
    written = [DeltaTable(table).count() for table in SCRATCH.glob(f"warehouse-{count}/*/*/*orders")]
    assert written == [count * ROWS_PER_FILE * 7 // 8] * 2, written


if __name__ == "__main__":
    compare(10)
    compare(2000)
