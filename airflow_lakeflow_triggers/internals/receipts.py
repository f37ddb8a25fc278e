"""
Commits batches inside the scheduler's transaction, which holds the DAG's row lock.

A timetable is given events and no session, so the session is taken from an event. An event that starts no
run must leave the queue, or it would be offered again in every loop.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence

from airflow.models.asset import AssetDagRunQueue, AssetEvent
from pydantic import ValidationError
from sqlalchemy import delete
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.stored import StateError
from airflow_lakeflow_triggers.watching.chain import commit
from airflow_lakeflow_triggers.watching.state import Batch

log = logging.getLogger(__name__)


def commit_events(events: Sequence[AssetEvent]) -> list[list[AssetEvent]]:
    """
    Advance each asset's receipt, and return the events of each run to create.

    The scheduler calls this unguarded: an exception would stop every DAG. Only database errors may pass,
    for the scheduler to roll back and retry.
    """
    session = Session.object_session(events[0])
    assert session is not None
    by_hand = [event for event in events if not _from_watcher(event)]
    by_asset: dict[int, list[AssetEvent]] = defaultdict(list)
    for event in filter(_from_watcher, events):
        by_asset[event.asset_id].append(event)

    firing = [
        event
        for asset_id, each in by_asset.items()
        for event in _commit(SessionStore(session, asset_id), each)
    ]
    spent = {event.id for event in events} - {event.id for event in (*firing, *by_hand)}
    for event_id in spent:
        session.execute(delete(AssetDagRunQueue).where(AssetDagRunQueue.asset_event_id == event_id))
    return [[event] for event in firing] + ([by_hand] if by_hand else [])


def _from_watcher(event: AssetEvent) -> bool:
    return isinstance(event.extra, dict) and event.extra.get("from_trigger") is True


def _commit(store: SessionStore, events: list[AssetEvent]) -> list[AssetEvent]:
    proposals: list[tuple[Batch, AssetEvent]] = []
    for event in events:
        try:
            proposals.append((Batch.model_validate(event.extra.get("payload")), event))
        except ValidationError:
            log.error("Asset event %s is not a batch that this release can read. It is dropped.", event.id)
    try:
        taken = {id(batch) for batch in commit(store, [batch for batch, _ in proposals]) if batch.changes}
    except StateError as error:
        log.error("Asset %s: %s", events[0].asset_id, error)
        return []
    return [event for batch, event in proposals if id(batch) in taken]
