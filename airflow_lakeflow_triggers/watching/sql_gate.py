"""
A ``SqlCondition`` that is joined to other triggers.

Its rows are a state, and the ledger holds events. So it is asked only once the other parts have entries, and it
gives one entry each time that it then holds.
"""

from datetime import datetime

from airflow_lakeflow_triggers.sources.base import Change, Cursor, Poll
from airflow_lakeflow_triggers.sources.opening import Opening
from airflow_lakeflow_triggers.sources.sql_condition import open_condition
from airflow_lakeflow_triggers.specs.sql_condition import SqlGate
from airflow_lakeflow_triggers.stored import ledger_asset
from airflow_lakeflow_triggers.watching.ledger import Summary

_KEY = "gate"


class GateSource:
    """Reports that a condition holds, at most once between two of the runs that it is a part of."""

    def __init__(self, opening: Opening[SqlGate]) -> None:
        self._spec = opening.spec
        self._ledger = opening.connections.asset_state(ledger_asset(self._spec.dag_id))
        self._condition = open_condition(self._spec, opening.connections, remembers=False)
        self._has_asked = False

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        summary = Summary.read(self._ledger)
        last_run = summary.last_runs.get(self._spec.key)
        turn = f"{self._spec.key} {last_run.isoformat() if last_run else ''}"
        position = cursor.get(_KEY) or {"version": 1, "answered": None, "cursor": {}}
        is_due = position["answered"] != turn and self._is_all_that_lacks(summary)
        # It is asked once in any case, which takes a value's baseline and shows a wrong query at once.
        if self._has_asked and not is_due:
            return Poll()
        found = self._condition.poll(position["cursor"], since)
        self._has_asked = True
        if not found.changes:
            moved = {_KEY: {**position, "cursor": dict(found.passed)}} if found.passed else {}
            return Poll(passed=moved, pause=found.pause if is_due else None)
        if not is_due:
            return Poll()
        [held] = found.changes
        answered = {**position, "answered": turn, "cursor": {held.key: held.position}}
        return Poll([Change(_KEY, answered, held.details)])

    def _is_all_that_lacks(self, summary: Summary) -> bool:
        return any(
            set(each) - summary.pending.keys() == {self._spec.key} for each in summary.condition.alternatives
        )
