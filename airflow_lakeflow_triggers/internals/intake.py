"""
Takes a DAG's asset events into its ledger, inside the scheduler's transaction, which holds the DAG's row lock.

A timetable is given events and no session, so the session is taken from an event. An event that starts no
run must leave the queue, or it would be offered again in every loop, and keep other DAGs waiting.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from airflow.models.asset import (
    AssetDagRunQueue,
    AssetEvent,
    AssetWatcherModel,
    DagScheduleAssetReference,
    association_table,
)
from airflow.models.dag_version import DagVersion
from airflow.models.dagrun import DagRun
from airflow.models.trigger import Trigger
from airflow.utils.state import DagRunState
from pydantic import ValidationError
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.zones import plain
from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.internals.asset_state import SessionStore, most_characters
from airflow_lakeflow_triggers.internals.assets import GROUP
from airflow_lakeflow_triggers.internals.guard import guarded
from airflow_lakeflow_triggers.stored import ledger_asset
from airflow_lakeflow_triggers.watching.batches import RECEIPT_KEY, Batch, format1_changes, is_format1
from airflow_lakeflow_triggers.watching.chain import commit
from airflow_lakeflow_triggers.watching.conditions import Condition, asset_part
from airflow_lakeflow_triggers.watching.first_look import FIRST_SEEN_KEY, FirstSeen
from airflow_lakeflow_triggers.watching.ledger import Ledger, NewRun
from airflow_lakeflow_triggers.watching.messages import MESSAGES, Alarm, FirstSeenRequest, Message, Proposal
from airflow_lakeflow_triggers.watching.packing import Entry

_MOST_ADOPTED = 1000
_IDS_PER_QUERY = 500

log = logging.getLogger(__name__)


def take_events(
    dag_id: str | None, condition: Condition, events: Sequence[AssetEvent]
) -> list[tuple[datetime, list[AssetEvent]]]:
    """Return the ``run_after`` and the events of each run to create."""
    session = Session.object_session(events[0])
    assert session is not None
    # Watchers send theirs again. Any other would be lost, so after a fault it stays in the queue.
    spent = [event.id for event in events if _is_from_a_watcher(event)]
    runs: list[tuple[datetime, list[AssetEvent]]] = []
    if dag_id is not None:
        with guarded(session, dag_id, "take this DAG's changes") as outcome:
            intake = _Intake(session, dag_id, condition, plain(max(event.timestamp for event in events)))
            started = [(run.run_after, _existing(session, run.event_ids)) for run in intake.take(events)]
        if outcome.succeeded:
            runs, spent = started, [event.id for event in events]
    for start in range(0, len(spent), _IDS_PER_QUERY):
        queued = delete(AssetDagRunQueue).where(
            AssetDagRunQueue.asset_event_id.in_(spent[start : start + _IDS_PER_QUERY])
        )
        session.execute(queued.where(AssetDagRunQueue.target_dag_id == dag_id) if dag_id else queued)
    return runs


def open_ledger(session: Session, dag_id: str, now: datetime) -> Ledger:
    """Open a DAG's ledger. The caller holds the DAG's row lock."""
    store = SessionStore.named(session, ledger_asset(dag_id))
    if store is None:
        raise LakeflowError(
            f"the asset {ledger_asset(dag_id)} does not exist. Check that the DAG is being parsed."
        )
    return Ledger(store, now, most_characters(session))


def _is_from_a_watcher(event: AssetEvent) -> bool:
    return (
        event.asset.group == GROUP
        and isinstance(event.extra, dict)
        and event.extra.get("from_trigger") is True
    )


def _existing(session: Session, event_ids: Sequence[int]) -> list[AssetEvent]:
    """Return the events that ``db clean`` has left."""
    return list(filter(None, (session.get(AssetEvent, each) for each in event_ids)))


class _Intake:
    def __init__(self, session: Session, dag_id: str, condition: Condition, now: datetime) -> None:
        self._session = session
        self._dag_id = dag_id
        self._condition = condition
        self._ledger = open_ledger(session, dag_id, now)

    def take(self, events: Sequence[AssetEvent]) -> list[NewRun]:
        by_watcher: dict[int, list[AssetEvent]] = defaultdict(list)
        for event in events:
            asset = event.asset
            if _is_from_a_watcher(event):
                by_watcher[asset.id].append(event)
            elif asset.group == GROUP:
                self._ledger.run_alone(Entry(asset=asset.name, event_id=event.id))  # It was made by hand.
            else:
                keys = [asset_part("name", asset.name), asset_part("uri", asset.uri)]
                keys += [asset_part("alias", alias.name) for alias in event.source_aliases]
                self._ledger.add_event(
                    asset.name, [key for key in keys if key in self._condition.parts], event.id
                )
        for its_events in by_watcher.values():
            self._hear(its_events)
        return self._ledger.start_runs(self._condition)

    def _hear(self, events: Sequence[AssetEvent]) -> None:
        """Act on one watcher's messages."""
        asset = events[0].asset
        store = SessionStore(self._session, asset.id)
        proposed: dict[str, int] = {}
        for event in events:
            match self._read(event):
                case Proposal(key=key):
                    proposed.setdefault(key, event.id)
                case Alarm() as alarm:
                    self._ledger.raise_alarm(alarm, asset.name, event.id)
                case FirstSeenRequest() as request:
                    first_seen = self._first_seen(asset.id, asset.name, store, request)
                    if not request.looks_back:
                        first_seen = max(first_seen, self._live_since(asset.id) or request.started)
                    first_seen = min(first_seen, request.started)
                    store.set(FIRST_SEEN_KEY, FirstSeen(started=request.started, at=first_seen).to_json())
        if not proposed:
            return
        was_format1 = is_format1(store.get(RECEIPT_KEY))

        def enter(batch: Batch) -> None:
            self._ledger.add_batch(batch, asset.name, store, proposed[batch.key])

        if commit(store, proposed, enter):
            self._ledger.note_watched(asset.name, self._referred_at(asset.id))
            if was_format1:
                self._adopt_format1_runs()

    def _read(self, event: AssetEvent) -> Message | None:
        try:
            message = MESSAGES.validate_python(event.extra.get("payload"))
        except ValidationError:
            log.warning(
                "Asset event %s is from another release. Its watcher will find its changes again.", event.id
            )
            return None
        return message if message.sender == self._condition.sender_for(event.asset.name) else None

    def _referred_at(self, asset_id: int) -> datetime:
        reference = self._session.get_one(
            DagScheduleAssetReference, {"asset_id": asset_id, "dag_id": self._dag_id}
        )
        return plain(reference.created_at)

    def _first_seen(
        self, asset_id: int, asset: str, store: SessionStore, request: FirstSeenRequest
    ) -> datetime:
        """Return when Airflow first saw the places that a watcher has no state for."""
        referred_at = self._referred_at(asset_id)
        if store.get(RECEIPT_KEY) is not None:
            # They were added by an edit after its last report. That made a version, unless the last never ran.
            reported = request.last_report or request.started
            versions = select(func.min(DagVersion.created_at)).where(DagVersion.dag_id == self._dag_id)
            edited_at = self._session.scalar(versions.where(DagVersion.created_at > reported))
            return max(referred_at, plain(edited_at or reported))
        fired = select(AssetEvent.id).join(association_table, association_table.c.event_id == AssetEvent.id)
        fired = fired.where(AssetEvent.asset_id == asset_id, AssetEvent.timestamp > referred_at)
        was_cleared = self._ledger.summary.watched.get(asset) == referred_at or self._session.scalar(
            fired.limit(1)
        )
        return request.started if was_cleared else referred_at

    def _live_since(self, asset_id: int) -> datetime | None:
        """Return when a watcher was first due to run: Airflow stores none while its DAG is paused."""
        query = select(func.max(Trigger.created_date)).join(
            AssetWatcherModel, AssetWatcherModel.trigger_id == Trigger.id
        )
        created = self._session.scalar(query.where(AssetWatcherModel.asset_id == asset_id))
        return plain(created) if created else None

    def _adopt_format1_runs(self) -> None:
        """Copy the changes of runs that may yet be retried out of their events, which ``db clean`` deletes."""
        unfinished = (
            select(DagRun.run_after, association_table.c.event_id)
            .join(association_table, association_table.c.dag_run_id == DagRun.id)
            .where(DagRun.dag_id == self._dag_id, DagRun.state != DagRunState.SUCCESS)
        )
        for run_after, event_id in self._session.execute(
            unfinished.order_by(DagRun.id.desc()).limit(_MOST_ADOPTED)
        ).all():
            event = self._session.get_one(AssetEvent, event_id)
            if _is_from_a_watcher(event) and (changes := format1_changes(event.extra)) is not None:
                entry = Entry(asset=event.asset.name, event_id=event_id)
                self._ledger.adopt(plain(run_after), entry, changes)
            self._session.expire(event, ["extra"])
