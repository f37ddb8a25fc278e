"""Tries a DAG's sources once, in a triggerer, for the page's test of a connection."""

import json
from functools import partial

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
from airflow_lakeflow_triggers.internals.trials import Attempt
from airflow_lakeflow_triggers.specs.data import DataTrigger, load_trigger
from airflow_lakeflow_triggers.triggers.threads import Worker
from airflow_lakeflow_triggers.watching.health import storable
from airflow_lakeflow_triggers.watching.sensing import Sensing


async def try_sources(specs: str) -> str:
    """Look at what each of some stored triggers watches, and return the attempts as JSON. It stores nothing."""
    attempts = []
    for spec in map(load_trigger, json.loads(specs)):
        if not spec.has_changes and not spec.conn_ids:
            continue  # A clock.
        try:
            error = await Worker().call(partial(_look, spec))
        except LakeflowError as failure:
            error = storable(str(failure))
        attempts.append(Attempt(storable(spec.describe()), sorted(spec.conn_ids), error))
    return json.dumps(attempts)


def _look(spec: DataTrigger) -> str | None:
    sensing = Sensing(spec.model_copy(update={"since": utc_now()}), AirflowConnections(), purpose="probe")
    sensing.look()
    return storable(f"{', '.join(sensing.missing)} does not exist.") if sensing.missing else None
