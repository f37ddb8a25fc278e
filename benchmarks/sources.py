"""An idle look at a table in a database and at a user's function, beside the least that each must do."""

import json
import os
from functools import partial

from airflow_lakeflow_triggers import SqlChange, Watch
from benchmarks.measure import race, report
from benchmarks.polls import idle_step
from tests import servers


def versions(count):
    return {f"ticket-{number}": number for number in range(count)}


if __name__ == "__main__":
    for count in (100, 100_000):
        contestants = {
            "watcher": idle_step(
                Watch("benchmarks.sources:versions", arguments={"count": count}, poll_interval=60)
            ),
            "limit: the function alone": partial(versions, count),
        }
        report(f"Idle look at a function that returns {count:,} keys", race(contestants))

    login = {"conn_type": "postgres", "host": "127.0.0.1", "login": "postgres", "schema": "postgres"}
    with servers.postgres() as database:
        os.environ["AIRFLOW_CONN_IT"] = json.dumps(login | {"port": database.port})
        for count in (100, 5_000_000):
            table = f"rows_{count}"
            database.rows(f"CREATE TABLE {table} AS SELECT generate_series(1, {count}) AS id")
            database.rows(f"CREATE INDEX ON {table} (id)")
            database.rows(f"ANALYZE {table}")
            contestants = {
                "watcher": idle_step(SqlChange(conn_id="it", table=table, column="id", poll_interval=60)),
                "limit: connect, and ask for the highest id": partial(
                    database.rows, f"SELECT max(id) FROM {table}"
                ),
            }
            report(f"Idle look at an indexed column of {count:,} rows, on PostgreSQL", race(contestants))
