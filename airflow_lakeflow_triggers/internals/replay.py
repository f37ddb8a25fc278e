"""
Runs a DAG's past changes again, or those that it never ran.

Looking takes no lock. Starting takes the DAG's, as the scheduler does, and so may write to its ledger and
move its watchers' receipts. A watcher that finds its receipt moved starts over from the new one.
"""

import json
from collections.abc import Iterator
from typing import Any

from airflow.models.serialized_dag import SerializedDagModel
from airflow.serialization.serialized_objects import BaseSerialization
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunTriggeredByType, DagRunType
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.internals.assets import GROUP
from airflow_lakeflow_triggers.internals.audit import lock_dag
from airflow_lakeflow_triggers.internals.intake import open_ledger
from airflow_lakeflow_triggers.internals.ledger_runs import ledger_runs, open_ledger_state
from airflow_lakeflow_triggers.sources.base import Details
from airflow_lakeflow_triggers.specs.data import DataTrigger, load_trigger
from airflow_lakeflow_triggers.watching.packing import Entry
from airflow_lakeflow_triggers.watching.replaying import Replay, ReplayedRun
from airflow_lakeflow_triggers.watching.tracker import Surroundings

MOST_RUNS = 5000
RUN_ID_PREFIX = "replay__"


def stored_triggers(session: Session, dag_id: str) -> dict[str, list[DataTrigger]]:
    """Return a DAG's data triggers as it was last parsed, by their watcher's asset."""
    return {asset: list(map(load_trigger, specs)) for asset, specs in stored_specs(session, dag_id).items()}


def stored_specs(session: Session, dag_id: str) -> dict[str, list[dict[str, Any]]]:
    """Return the same as plain JSON, which imports none of the user's code."""
    serialized = SerializedDagModel.get(dag_id, session=session)
    timetable = serialized.data["dag"]["timetable"].get("__var", {}) if serialized and serialized.data else {}
    found = {}
    for asset in _assets_in(timetable.get("asset_condition", {})):
        for watcher in asset.get("watchers", ()) if asset.get("group") == GROUP else ():
            specs = watcher["trigger"]["kwargs"].get("specs")
            if specs is None:
                raise DefinitionError(
                    f'"{dag_id}" has not been parsed since the upgrade. Try again once it has.'
                )
            found[asset["name"]] = json.loads(BaseSerialization.deserialize(specs))
    return found


def _assets_in(condition: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield condition
    for each in condition.get("objects", ()):
        yield from _assets_in(each)


class DagReplay:
    """
    What a replay would run. Making one looks at the DAG's sources, and changes nothing.

    A source that keeps no past, such as a query, is replayed from the ledger, and has missed nothing.
    """

    def __init__(self, session: Session, dag_id: str, span: Window, *, missed: bool) -> None:
        ledger = open_ledger_state(session, dag_id)
        self._dag_id = dag_id
        self._replays: dict[str, Replay] = {}
        self._from_ledger: list[tuple[str, ReplayedRun]] = []
        watchers = stored_triggers(session, dag_id)
        for asset, specs in watchers.items():
            store = _state(session, asset)
            if specs[0].past:
                surroundings = Surroundings(AirflowConnections(), state=store)
                self._replays[asset] = Replay.find(specs, surroundings, store, span, missed=missed)
        others = watchers.keys() - self._replays.keys()
        for run in ledger_runs(session, dag_id, *span) if others and not missed else ():
            for entry in () if run.run_id.startswith(RUN_ID_PREFIX) else run.record.entries:
                if entry.asset in others and entry.parts:
                    changes = [change for part in entry.parts for change in part.read(ledger)]
                    self._from_ledger.append(
                        (entry.asset, ReplayedRun(next(iter(entry.triggers), ""), changes))
                    )

    def preview(self, session: Session) -> list[list[Details]]:
        """Return the changes of each run."""
        return [list(run.changes) for _, run in self._runs(session)]

    def start(
        self, session: Session, by: DagRunTriggeredByType = DagRunTriggeredByType.CLI, user: str | None = None
    ) -> dict[str, list[Details]]:
        """Queue the runs in this transaction, and return the changes of each by its id."""
        lock_dag(session, self._dag_id)
        ledger = open_ledger(session, self._dag_id, utc_now())
        state = open_ledger_state(session, self._dag_id)
        for asset, run in self._runs(session):
            ledger.run_alone(Entry(asset=asset, triggers=(run.trigger,)), run.changes)
        for asset, replay in self._replays.items():
            replay.record(_state(session, asset))
        dag = SerializedDagModel.get_dag(self._dag_id, session=session)
        assert dag is not None
        started = {}
        for new in ledger.start_runs():
            run_id = RUN_ID_PREFIX + new.run_after.isoformat()
            dag.create_dagrun(
                run_id=run_id,
                logical_date=None,
                data_interval=None,
                run_after=new.run_after,
                run_type=DagRunType.ASSET_TRIGGERED,
                triggered_by=by,
                triggering_user_name=user,
                state=DagRunState.QUEUED,
                session=session,
            )
            started[run_id] = new.record.changes(state)
        return started

    def _runs(self, session: Session) -> list[tuple[str, ReplayedRun]]:
        runs = [
            (asset, run) for asset, each in self._replays.items() for run in each.runs(_state(session, asset))
        ]
        runs += self._from_ledger
        if len(runs) > MOST_RUNS:
            raise DefinitionError(
                f"that is {len(runs):,} runs, and the limit is {MOST_RUNS:,}. Replay a shorter range."
            )
        return runs


def _state(session: Session, asset: str) -> SessionStore:
    store = SessionStore.named(session, asset)
    assert store is not None
    return store
