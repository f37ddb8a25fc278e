"""How every watcher stands. The REST API would take several requests a DAG, and this takes a few queries in all."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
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
from airflow_lakeflow_triggers.internals.assets import GROUP
from airflow_lakeflow_triggers.internals.upstreams import missing_upstreams
from airflow_lakeflow_triggers.stored import StateError, dag_of_asset
from airflow_lakeflow_triggers.watching.health import HEALTH_KEY, Health
from airflow_lakeflow_triggers.watching.ledger import SUMMARY_KEY, Summary

_OVERDUE = timedelta(minutes=6)
_STARTING = timedelta(minutes=2)
_FIRINGS = 3


def watchers(
    session: Session, is_shown: Callable[[DagModel], bool], faults: Mapping[str, str]
) -> list[dict[str, Any]]:
    """Return each watcher as plain JSON."""
    reports = {name: Health.of(stored) for name, stored in _stored(session, HEALTH_KEY)}
    summaries = {}
    for name, stored in _stored(session, SUMMARY_KEY):
        with suppress(StateError):  # The scheduler's fault says so.
            summaries[dag_of_asset(name)] = Summary.parse(stored)
    triggers = select(AssetWatcherModel.asset_id, Trigger.created_date, Job).join(
        Trigger, Trigger.id == AssetWatcherModel.trigger_id
    )
    hosts = {
        asset_id: rest
        for asset_id, *rest in session.execute(triggers.outerjoin(Job, Job.id == Trigger.triggerer_id))
    }
    firings, in_vain = _firings(session), missing_upstreams(session)
    query = (
        select(DagModel, AssetModel.id, AssetModel.name)
        .select_from(DagScheduleAssetReference)
        .join(DagModel)
        .join(AssetModel)
    )
    found = []
    for dag, asset_id, name in session.execute(query.where(AssetModel.group == GROUP)):
        if not is_shown(dag):
            continue
        summary = summaries.get(dag.dag_id) or Summary()
        awaited = summary.condition.awaited(summary.pending)
        health = reports.get(name)
        if health and awaited:
            parts = summary.condition.parts
            in_ledger = sum(
                count for key, count in summary.pending.items() if key in parts and parts[key].asset == name
            )
            waiting_for = " and for ".join(
                filter(None, [health.waiting_for, f"the rest of its condition ({'; '.join(awaited)})"])
            )
            health = health.model_copy(update={"held": health.held + in_ledger, "waiting_for": waiting_for})
        fault = faults.get(dag.dag_id) or in_vain.get(name)
        state, reason = _judge(dag, health, fault, *hosts.get(asset_id, (None, None)))
        shown = health or Health(reported_at=utc_now(), source=dag.timetable_description or "")
        fields = shown.model_dump(mode="json", exclude={"version", "reported_at", "silence"})
        entry = {"dag_id": dag.dag_id, "asset": name, "state": state, "reason": reason}
        found.append({**entry, **fields, "awaited": awaited, "firings": firings[asset_id]})
    return found


def _stored(session: Session, key: str) -> list[tuple[str, Any]]:
    """Return the value of one key in each of this package's assets, by name."""
    query = select(AssetModel.name, AssetStateStoreModel.value).join(
        AssetStateStoreModel, AssetStateStoreModel.asset_id == AssetModel.id
    )
    rows = session.execute(query.where(AssetModel.group == GROUP, AssetStateStoreModel.key == key))
    return [(name, json.loads(value)) for name, value in rows]


def _judge(
    dag: DagModel, health: Health | None, fault: str | None, created: datetime | None, triggerer: Job | None
) -> tuple[str, str | None]:
    now = utc_now()
    if dag.is_paused:
        return "paused", "Changes are kept, and fire once the DAG is unpaused."
    if dag.has_import_errors:
        return "stopped", "Its DAG has an import error. Changes are kept until that is mended."
    if fault:
        return "stopped", fault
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
        return "stopped", "It has stopped reporting. Check the triggerer's log."
    if health.error or health.overdue:
        return "failing", health.error or health.overdue
    return "holding" if health.held else "ok", health.waiting_for and f"Waiting for {health.waiting_for}."


def _firings(session: Session) -> dict[int, list[dict[str, Any]]]:
    newest_first = (
        func.row_number().over(partition_by=AssetEvent.asset_id, order_by=DagRun.id.desc()).label("place")
    )
    ranked = (
        select(AssetEvent.asset_id, DagRun.run_id, DagRun.state, DagRun.run_after, newest_first)
        .join(association_table, association_table.c.event_id == AssetEvent.id)
        .join(DagRun, DagRun.id == association_table.c.dag_run_id)
        .where(AssetEvent.asset_id.in_(select(AssetModel.id).where(AssetModel.group == GROUP)))
        .subquery()
    )
    found: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for asset_id, run_id, state, at, _ in session.execute(
        select(ranked).where(ranked.c.place <= _FIRINGS).order_by(ranked.c.place)
    ):
        found[asset_id].append({"run_id": run_id, "state": str(state), "at": at.isoformat()})
    return found
