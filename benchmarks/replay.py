"""Running the past again, through the command line and the page, on PostgreSQL. Only the API server runs meanwhile."""

from functools import partial

from benchmarks.live import running
from benchmarks.measure import SCRATCH, race, report
from benchmarks.polls import make_files

FOLDERS = {"small": 100, "large": 100_000, "per_file": 1000}
DAGS = f"""
for name in {list(FOLDERS)}:
    trigger = FileArrival(DATA / name, per_file=name == "per_file", since="2100-01-01", ignore_empty=False)
    with LakeflowDag(name, trigger):
        work()
with LakeflowDag("windows", TumblingWindow("2026-01-01", "1h"), is_paused_upon_creation=True):
    work()
"""
# The windows before it are then gaps, which a rerun fills.
LATEST_WINDOW = """
INSERT INTO dag_run (dag_id, run_id, run_type, state, logical_date, data_interval_start, data_interval_end, run_after)
VALUES ('windows', 'latest', 'scheduled', 'success', '2026-06-01Z', '2026-06-01Z', '2026-06-01 01:00Z', '2026-06-02Z')
"""
LONG_AGO = "--from 2020-01-01"
COMMANDS = {
    "limit: airflow pools list": ("pools list", "default_pool"),
    "probe of 100 files": (f"lakeflow probe {SCRATCH}/small -O ignore_empty=false", "day=0"),
    "probe of 100,000": (f"lakeflow probe {SCRATCH}/large -O ignore_empty=false", "day="),
    "replay of 100 files": (f"lakeflow replay small {LONG_AGO}", "1 run,"),
    "replay of 100,000 files, in 100 runs": (f"lakeflow replay large {LONG_AGO}", "100 runs"),
    "replay of 1,000 files, in a run each": (f"lakeflow replay per_file {LONG_AGO}", "1,000 runs"),
    "rerun of 24 windows": ("lakeflow rerun windows --from 2026-01-01 --to 2026-01-02", "24 windows"),
    "rerun of 1,008": ("lakeflow rerun windows --from 2026-02-01 --to 2026-03-15", "1,008"),
}

if __name__ == "__main__":
    for name, count in FOLDERS.items():
        make_files(SCRATCH / name, count)
    with running(DAGS) as (airflow, database):
        for dag_id in FOLDERS:
            airflow.watching(dag_id)
        for component in ("scheduler", "triggerer", "dag-processor"):
            airflow.kill(component)

        database.rows(LATEST_WINDOW)

        def command(arguments, expected):
            printed = airflow.cli(*arguments.split()).stdout
            assert expected in printed, printed[-500:]
            database.rows("DELETE FROM dag_run WHERE run_type <> 'scheduled'")

        def preview(dag_id):
            path = f"/lakeflow/dags/{dag_id}/replay?start=2020-01-01T00:00"
            assert f"{FOLDERS[dag_id]:,} changes" in airflow.client.get(path).text

        report("Commands", race({name: partial(command, *each) for name, each in COMMANDS.items()}, 3))
        previews = {f"{FOLDERS[name]:,} files": partial(preview, name) for name in ("small", "large")}
        report("The page's preview of a replay", race(previews, 3))
