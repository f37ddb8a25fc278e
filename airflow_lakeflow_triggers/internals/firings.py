"""The runs that data has started: the latest of every DAG, and one DAG's as a list and as a chart."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from airflow.models.dagrun import DagRun
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunType
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.zones import plain, utc_now
from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.internals.ledger_runs import ledger_runs, open_ledger_state
from airflow_lakeflow_triggers.sources.base import Details
from airflow_lakeflow_triggers.stored import ledger_asset
from airflow_lakeflow_triggers.watching.ledger import RunRecord, run_key

FAILURES_COUNT_FOR = timedelta(days=7)

_LATEST, _PER_PAGE, _CHANGES_SHOWN = 3, 25, 100
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Firing(NamedTuple):
    """
    One run.

    :param changes: Its first few.
    :param total: How many it has.
    :param alarm: If it exists only to fail, why.
    """

    run_id: str
    state: str
    at: datetime
    changes: list[Details]
    total: int
    alarm: str | None


class Bar(NamedTuple):
    """How many of the runs of a stretch of time are in each state."""

    start: datetime
    end: datetime
    states: Counter[str]

    @property
    def total(self) -> int:
        """How many runs it has."""
        return self.states.total()


def _fired(dag_ids: Collection[str]) -> ColumnElement[bool]:
    return DagRun.dag_id.in_(dag_ids) & (DagRun.run_type == DagRunType.ASSET_TRIGGERED)


def latest_firings(session: Session, dag_ids: Collection[str]) -> dict[str, list[dict[str, Any]]]:
    """Return each DAG's last few firings as plain JSON, newest first."""
    place = func.row_number().over(partition_by=DagRun.dag_id, order_by=DagRun.id.desc()).label("place")
    ranked = select(DagRun.id, place).where(_fired(dag_ids)).subquery()
    query = select(DagRun.dag_id, DagRun.run_id, DagRun.state, DagRun.run_after)
    query = query.join(ranked, ranked.c.id == DagRun.id).where(ranked.c.place <= _LATEST)
    found = defaultdict(list)
    for dag_id, run_id, state, at in session.execute(query.order_by(ranked.c.place)):
        found[dag_id].append({"run_id": run_id, "state": str(state), "at": at.isoformat()})
    return found


def recent_failures(session: Session, dag_ids: Collection[str], with_alarms: Collection[str]) -> Counter[str]:
    """
    Count each DAG's firings that have failed lately. An alarm's run is left out, as its cause shows while it lasts.

    :param with_alarms: The DAGs that have ever had an alarm.
    """
    ended = func.coalesce(DagRun.end_date, DagRun.run_after)
    failed = (DagRun.state == DagRunState.FAILED, ended >= utc_now() - FAILURES_COUNT_FOR)
    query = select(DagRun.dag_id, func.count()).where(_fired(dag_ids), *failed).group_by(DagRun.dag_id)
    counts = Counter(dict(session.execute(query).all()))
    for dag_id in counts.keys() & set(with_alarms):
        times = session.scalars(select(DagRun.run_after).where(_fired([dag_id]), *failed))
        store = SessionStore.named(session, ledger_asset(dag_id))
        records = store.get_many(list(map(run_key, times))).values() if store else ()
        counts[dag_id] -= sum(isinstance(each, dict) and bool(each.get("alarm")) for each in records)
    return counts


def firings_before(
    session: Session, dag_id: str, before: datetime | None, *, failed: bool
) -> tuple[list[Firing], bool]:
    """Return a page of a DAG's firings, newest first, and whether there are older ones."""
    store = open_ledger_state(session, dag_id)
    query = select(DagRun.run_id, DagRun.state, DagRun.run_after).where(_fired([dag_id]))
    if before:
        query = query.where(DagRun.run_after < before)
    if failed:
        query = query.where(DagRun.state == DagRunState.FAILED)
    runs = session.execute(query.order_by(DagRun.run_after.desc()).limit(_PER_PAGE + 1)).all()
    firings = []
    for run_id, state, run_after in runs[:_PER_PAGE]:
        at = plain(run_after)
        record = RunRecord.read(store, at)
        if record is None:
            of_format1 = ledger_runs(session, dag_id, at, at + timedelta.resolution)
            changes = [change for run in of_format1 if run.run_id == run_id for change in run.changes]
            total = len(changes)
        else:
            changes, total = _first_changes(record, store), sum(part.changes for part in record.parts)
        firings.append(
            Firing(run_id, str(state), at, changes[:_CHANGES_SHOWN], total, record.alarm if record else None)
        )
    return firings, len(runs) > _PER_PAGE


def _first_changes(record: RunRecord, store: SessionStore) -> list[Details]:
    changes: list[Details] = []
    for part in record.parts:
        if len(changes) < _CHANGES_SHOWN:
            changes += store.get(part.key) or ()
    return changes


def firings_over_time(session: Session, dag_id: str, width: timedelta, count: int) -> list[Bar]:
    """Count a DAG's firings in some equal stretches of time, of which the last holds the present."""
    start = _EPOCH + ((utc_now() - _EPOCH) // width + 1 - count) * width
    bars = [Bar(start + number * width, start + (number + 1) * width, Counter()) for number in range(count)]
    query = select(DagRun.run_after, DagRun.state).where(
        _fired([dag_id]), DagRun.run_after >= start, DagRun.run_after < bars[-1].end
    )
    for at, state in session.execute(query):
        bars[(plain(at) - start) // width].states[str(state)] += 1
    return bars
