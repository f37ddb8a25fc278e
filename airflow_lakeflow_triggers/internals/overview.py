"""
How every watcher and window DAG stands: the data behind ``status`` and the page.

The REST API could give most of this, at several requests a DAG. Here the watchers take four queries in all.
"""

import json
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from airflow.jobs.job import Job
from airflow.models.asset import (
    AssetEvent,
    AssetModel,
    AssetWatcherModel,
    DagScheduleAssetReference,
    association_table,
)
from airflow.models.asset_state_store import AssetStateStoreModel
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.trigger import Trigger
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.internals.faults import scheduling_faults
from airflow_lakeflow_triggers.internals.window_overview import clock_dags, window_dags
from airflow_lakeflow_triggers.watching.health import HEALTH_KEY, Health

BROKEN = ("failing", "stopped")

_ORDER = (*BROKEN, "holding", "starting", "ok", "paused")
_OVERDUE = timedelta(minutes=6)
_STARTING = timedelta(minutes=2)
_FIRINGS = 3


def overview(session: Session, dag_ids: Collection[str] | None = None) -> dict[str, list[dict[str, Any]]]:
    """Return the watchers and the window DAGs as plain JSON, the broken first. ``dag_ids`` limits them."""
    shown = partial(_is_shown, dag_ids=dag_ids)
    faults = scheduling_faults(session)
    found = {
        "watchers": _watchers(session, dag_ids),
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


def _watchers(session: Session, dag_ids: Collection[str] | None) -> list[dict[str, Any]]:
    ours = AssetModel.group == "lakeflow"
    reports = select(AssetStateStoreModel.asset_id, AssetStateStoreModel.value).where(
        AssetStateStoreModel.key == HEALTH_KEY
    )
    stored = dict(session.execute(reports).all())
    triggers = select(AssetWatcherModel.asset_id, Trigger.created_date, Job).join(
        Trigger, Trigger.id == AssetWatcherModel.trigger_id
    )
    hosts = {
        asset_id: rest
        for asset_id, *rest in session.execute(triggers.outerjoin(Job, Job.id == Trigger.triggerer_id))
    }
    firings = _firings(session)
    query = (
        select(DagModel, AssetModel.id, AssetModel.name)
        .select_from(DagScheduleAssetReference)
        .join(DagModel)
        .join(AssetModel)
    )
    watchers = []
    for dag, asset_id, name in session.execute(query.where(ours)):
        if _is_shown(dag, dag_ids):
            health = Health.model_validate(json.loads(stored[asset_id])) if asset_id in stored else None
            state, reason = _judge(dag, health, *hosts.get(asset_id, (None, None)))
            shown = health or Health(reported_at=utc_now(), source=dag.timetable_description or "")
            fields = shown.model_dump(mode="json", exclude={"version", "reported_at", "silence"})
            watchers.append(
                {
                    "dag_id": dag.dag_id,
                    "asset": name,
                    "state": state,
                    "reason": reason,
                    **fields,
                    "firings": firings[asset_id],
                }
            )
    return watchers


def _judge(
    dag: DagModel, health: Health | None, created: datetime | None, triggerer: Job | None
) -> tuple[str, str | None]:
    now = utc_now()
    if dag.is_paused:
        return "paused", "Changes are kept, and fire once the DAG is unpaused."
    if dag.has_import_errors:
        return "stopped", "Its DAG has an import error. Changes are kept until that is mended."
    if created is None:
        if dag.last_parsed_time and now - dag.last_parsed_time > _OVERDUE:
            return (
                "stopped",
                "It starts when its DAG is next parsed, which is overdue. Check the DAG processor.",
            )
        return "starting", "It starts when its DAG is next parsed."
    is_new = now - created < _STARTING and (health is None or health.reported_at < created)
    if is_new:
        return "starting", "It has not finished its first look."
    if triggerer is None or not triggerer.is_alive():
        return "stopped", "No live triggerer is running it. Check the triggerer, and its capacity."
    if health is None or now - health.reported_at > health.silence + _OVERDUE:
        return "stopped", "It has stopped reporting. A look may be hanging: check the triggerer's log."
    if health.error:
        return "failing", health.error
    return "holding" if health.held else "ok", health.waiting_for and f"Waiting for {health.waiting_for}."


def _firings(session: Session) -> dict[int, list[dict[str, Any]]]:
    newest_first = (
        func.row_number().over(partition_by=AssetEvent.asset_id, order_by=DagRun.id.desc()).label("place")
    )
    ranked = (
        select(AssetEvent.asset_id, DagRun.run_id, DagRun.state, DagRun.run_after, newest_first)
        .join(association_table, association_table.c.event_id == AssetEvent.id)
        .join(DagRun, DagRun.id == association_table.c.dag_run_id)
        .where(AssetEvent.asset_id.in_(select(AssetModel.id).where(AssetModel.group == "lakeflow")))
        .subquery()
    )
    found: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for asset_id, run_id, state, at, _ in session.execute(
        select(ranked).where(ranked.c.place <= _FIRINGS).order_by(ranked.c.place)
    ):
        found[asset_id].append({"run_id": run_id, "state": str(state), "at": at.isoformat()})
    return found
