"""Airflow's database: the times that it can hold, and its connections."""

import os
from datetime import UTC, datetime

from airflow import settings

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.calendars.zones import LAST_MOMENT

# Airflow uses MySQL's TIMESTAMP. One time outside its range fails the sync of every DAG in the same file.
_ON_MYSQL = Window(datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC), datetime(2038, 1, 19, 3, 14, 7, tzinfo=UTC))
_ELSEWHERE = Window(datetime.min.replace(tzinfo=UTC), LAST_MOMENT)


def storable_times() -> Window:
    """Return the first and the last time that a run can have."""
    return _ON_MYSQL if (settings.SQL_ALCHEMY_CONN or "").startswith("mysql") else _ELSEWHERE


def read_connections_from_database() -> None:
    """Have this process look for connections there too, as Airflow's own commands do."""
    os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")
