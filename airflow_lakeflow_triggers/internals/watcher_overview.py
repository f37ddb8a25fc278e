"""How every watcher stands. The REST API would take several requests a DAG, and this takes a few queries in all."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any

from airflow.jobs.job import Job
from airflow.models.asset import AssetModel, AssetWatcherModel, DagScheduleAssetReference
from airflow.models.asset_state_store import AssetStateStoreModel
from airflow.models.dag import DagModel
from airflow.models.trigger import Trigger
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.words import counted, listing
from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.internals.airflow_overview import BrokenFile, problem_of_dag
from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.internals.assets import GROUP
from airflow_lakeflow_triggers.internals.awaited_dags import missing_upstreams
from airflow_lakeflow_triggers.internals.firings import FAILURES_COUNT_FOR, latest_firings, recent_failures
from airflow_lakeflow_triggers.internals.ledger_runs import name_of
from airflow_lakeflow_triggers.internals.problems import Problem, State, standing
from airflow_lakeflow_triggers.sources.base import MOST_NAMED
from airflow_lakeflow_triggers.stored import StateError, dag_of_asset, ledger_asset
from airflow_lakeflow_triggers.watching.health import HEALTH_KEY, Health, Hold
from airflow_lakeflow_triggers.watching.ledger import PENDING_PREFIX, SUMMARY_KEY, Summary
from airflow_lakeflow_triggers.watching.packing import Entry

_OVERDUE = timedelta(minutes=6)
_STARTING = timedelta(minutes=2)
_UNMATCHED_COUNT_FOR = timedelta(days=1)
_UNMATCHED_NAMED = 3


def watchers(
    session: Session,
    is_shown: Callable[[DagModel], bool],
    faults: Mapping[str, str],
    broken: Mapping[str, BrokenFile],
) -> list[dict[str, Any]]:
    """
    Return each watcher as plain JSON.

    :param faults: What the scheduler cannot do, by DAG.
    :param broken: The files that do not import, by DAG.
    """
    query = select(DagModel, AssetModel.name, AssetModel.extra).select_from(DagScheduleAssetReference)
    query = query.join(DagModel).join(AssetModel).where(AssetModel.group == GROUP).order_by(AssetModel.id)
    rows = [(dag, name, extra) for dag, name, extra in session.execute(query) if is_shown(dag)]
    dag_ids = {dag.dag_id for dag, _, _ in rows}
    reports = {name: Health.of(stored) for name, stored in _stored(session, HEALTH_KEY)}
    summaries = {}
    for name, stored in _stored(session, SUMMARY_KEY):
        with suppress(StateError):  # The scheduler's fault says so.
            summaries[dag_of_asset(name)] = Summary.parse(stored)
    in_vain = missing_upstreams(session)
    created, hosted = _triggers(session)
    firings = latest_firings(session, dag_ids)
    failures = recent_failures(session, dag_ids, [each for each in summaries if summaries[each].alarms])
    return [
        _Watcher(
            dag=dag,
            asset=name,
            about=extra or {},
            report=reports.get(name),
            summary=summaries.get(dag.dag_id) or Summary(),
            created=created.get(name),
            has_triggerer=name in hosted,
            fault=faults.get(dag.dag_id) or in_vain.get(name),
            file=broken.get(dag.dag_id),
            firings=firings.get(dag.dag_id, []),
            failures=failures[dag.dag_id],
            pending_names=partial(_pending_names, session),
        ).to_json()
        for dag, name, extra in rows
    ]


def _stored(session: Session, key: str) -> list[tuple[str, Any]]:
    """Return the value of one key in each of this package's assets, by name."""
    ours = select(AssetModel.id).where(AssetModel.group == GROUP)
    query = select(AssetModel.name, AssetStateStoreModel.value).join(
        AssetStateStoreModel, AssetStateStoreModel.asset_id == AssetModel.id
    )
    # By the whole primary key, so that no ledger's rows are scanned.
    rows = session.execute(
        query.where(AssetStateStoreModel.asset_id.in_(ours), AssetStateStoreModel.key == key)
    )
    return [(name, json.loads(value)) for name, value in rows]


def _pending_names(session: Session, asset: str) -> tuple[str, ...]:
    store = SessionStore.named(session, ledger_asset(dag_of_asset(asset)))
    if store is None:
        return ()
    entries = map(Entry.model_validate, store.get_many(store.keys(PENDING_PREFIX, limit=MOST_NAMED)).values())
    parts = (part for entry in entries if entry.asset == asset for part in entry.parts)
    return tuple(
        islice((name_of(change) for part in parts for change in store.get(part.key) or ()), MOST_NAMED)
    )


def _triggers(session: Session) -> tuple[dict[str, datetime], set[str]]:
    """Return when each asset's trigger was created, and the assets whose trigger a live triggerer has."""
    alive = set(session.scalars(select(Job.id).where(Job.is_alive_clause(["TriggererJob"]))))
    query = select(AssetModel.name, Trigger.created_date, Trigger.triggerer_id).select_from(AssetWatcherModel)
    query = query.join(AssetModel).join(Trigger, Trigger.id == AssetWatcherModel.trigger_id)
    rows = session.execute(query).all()
    return {name: created for name, created, _ in rows}, {name for name, _, host in rows if host in alive}


@dataclass(frozen=True, kw_only=True)
class _Watcher:
    """
    All that is known of one watcher.

    :param about: Its asset's ``extra``.
    :param created: When its trigger was created, if it has one.
    :param failures: How many of its DAG's firings have failed lately.
    :param pending_names: Names some of an asset's changes that wait in the ledger.
    """

    dag: DagModel
    asset: str
    about: Mapping[str, Any]
    report: Health | None
    summary: Summary
    created: datetime | None
    has_triggerer: bool
    fault: str | None
    file: BrokenFile | None
    firings: list[dict[str, Any]]
    failures: int
    pending_names: Callable[[str], tuple[str, ...]]

    def to_json(self) -> dict[str, Any]:
        health = self._health()
        problems = [] if self.dag.is_paused else list(self._problems(health))
        return {
            "dag_id": self.dag.dag_id,
            "asset": self.asset,
            **standing(problems, *self._doing(health)),
            **health.model_dump(mode="json", exclude={"version", "reported_at", "silence"}),
            "connections": self._connections,
            "awaited": self.summary.condition.awaited(self.summary.pending),
            "firings": self.firings,
        }

    @property
    def _connections(self) -> list[str]:
        return list(self.about.get("connections", ()))

    @property
    def _is_starting(self) -> bool:
        if self.created is None:
            return True
        has_reported = self.report is not None and self.report.reported_at >= self.created
        return not has_reported and utc_now() - self.created < _STARTING

    def _health(self) -> Health:
        """Return its report, with what waits in the ledger counted as held."""
        health = self.report or Health(reported_at=utc_now(), source=self.dag.timetable_description or "")
        health = health.model_copy(update={"source": self.about.get("watches", health.source)})
        condition, pending = self.summary.condition, self.summary.pending
        awaited = condition.awaited(pending)
        own = [key for key, part in condition.parts.items() if part.asset == self.asset and key in pending]
        if not (awaited and own):
            return health
        rest = Hold(
            in_ledger=True,
            names=self.pending_names(self.asset),
            waiting_for=f"the rest of its condition ({'; '.join(awaited)})",
            count=sum(pending[key] for key in own),
        )
        return health.model_copy(
            update={
                "held": health.held + rest.count,
                "holds": (*health.holds, rest),
                "waiting_for": " and for ".join(filter(None, [health.waiting_for, rest.waiting_for])),
            }
        )

    def _doing(self, health: Health) -> tuple[State, str | None]:
        """Say what it is doing, for when it has no problem."""
        if self.dag.is_paused:
            return "paused", "Changes are kept, and fire once the DAG is unpaused."
        if self.created is None:
            return "starting", "It starts when its DAG is next parsed."
        if self._is_starting:
            return "starting", "It has not finished its first look."
        return "holding" if health.held else "ok", health.waiting_for and f"Waiting for {health.waiting_for}."

    def _problems(self, health: Health) -> Iterator[Problem]:
        if self.file:
            yield problem_of_dag(self.file, "Changes are kept until then.")
        elif self.fault:
            yield Problem("scheduling", "stopped", self.fault)
        elif stop := self._stop():
            yield Problem("unwatched", "stopped", *stop)
        elif not self._is_starting:
            yield from self._reported(health)
        if self.failures:
            yield Problem(
                "runs",
                "failing",
                f"{counted(self.failures, 'run')} failed in the last {FAILURES_COUNT_FOR.days} days.",
                "No other run gets those changes. Mend the cause and clear each run, or mark it as successful.",
            )

    def _stop(self) -> tuple[str, str] | None:
        """Say why it is not looking, and what to do."""
        now, parsed = utc_now(), self.dag.last_parsed_time
        if self.created is None and parsed and now - parsed > _OVERDUE:
            return "It starts when its DAG is next parsed, which is overdue.", "Check the DAG processor."
        if self._is_starting:
            return None
        if not self.has_triggerer:
            return "No live triggerer is running it.", "Check the triggerer, and its capacity."
        if self.report is None or now - self.report.reported_at > self.report.silence + _OVERDUE:
            return "It has stopped reporting.", "Check the triggerer's log."
        return None

    def _reported(self, health: Health) -> Iterator[Problem]:
        if health.error:
            remedy = f"Check {self._way_in()}. It keeps trying, and loses no change meanwhile."
            yield Problem("source", "failing", f"Cannot watch {health.error.removesuffix('.')}.", remedy)
        if health.overdue:
            yield Problem("overdue", "failing", health.overdue, "Ask whoever sends it, or correct expect.")
        if health.missing:
            yield Problem(
                "missing",
                "warning",
                f"Waiting for {listing(health.missing)} to be created.",
                f"If it should exist by now, check its spelling and {self._way_in()}.",
            )
        if self._last_arrival_was_unmatched(health):
            yield Problem(
                "unmatched",
                "warning",
                f"No filter matched what arrived last: {', '.join(health.unmatched_names[:_UNMATCHED_NAMED])}.",
                "If it should have run, widen the filter and replay what was missed. If not, add it to ignore.",
            )

    def _way_in(self) -> str:
        names = [f'"{each}"' for each in self._connections]
        if not names:
            return "that the triggerer can reach it"
        return f"the connection{'s' if len(names) > 1 else ''} {listing(names)}"

    def _last_arrival_was_unmatched(self, health: Health) -> bool:
        """Return whether a filter looks wrong. Strays that come with wanted files are only counted."""
        at = health.unmatched_at
        if at is None or health.held or utc_now() - at > _UNMATCHED_COUNT_FOR:
            return False
        return not (self.firings and datetime.fromisoformat(self.firings[0]["at"]) >= at)
