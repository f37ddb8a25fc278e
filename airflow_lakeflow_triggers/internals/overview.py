"""How every watcher and window DAG stands: the data behind ``status`` and the page."""

from collections.abc import Collection
from functools import partial
from typing import Any

from airflow.models.dag import DagModel
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.internals.faults import scheduling_faults
from airflow_lakeflow_triggers.internals.watcher_overview import watchers
from airflow_lakeflow_triggers.internals.window_overview import clock_dags, window_dags

BROKEN = ("failing", "stopped")

_ORDER = (*BROKEN, "holding", "starting", "ok", "paused")


def overview(session: Session, dag_ids: Collection[str] | None = None) -> dict[str, list[dict[str, Any]]]:
    """Return the watchers and the window DAGs as plain JSON, the broken first. ``dag_ids`` limits them."""
    shown = partial(_is_shown, dag_ids=dag_ids)
    faults = scheduling_faults(session)
    found = {
        "watchers": watchers(session, shown, faults),
        "windows": window_dags(session, shown, faults),
        "schedules": clock_dags(session, shown, faults),
    }
    return {
        name: sorted(each, key=lambda one: (_ORDER.index(one["state"]), one["dag_id"]))
        for name, each in found.items()
    }


def _is_shown(dag: DagModel, dag_ids: Collection[str] | None) -> bool:
    # A stale DAG without an import error was removed on purpose.
    return (dag_ids is None or dag.dag_id in dag_ids) and (dag.has_import_errors or not dag.is_stale)
