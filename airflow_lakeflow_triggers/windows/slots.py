"""
Lets at most so many windows of a DAG execute at once.

A run executes once its gate has passed, so Airflow's counts give the number, except for gates that have
decided to pass and are not recorded yet. Those leave a claim. The store has no compare-and-set, so when
slots are scarce a claim counts only if it is still there a moment later (Fischer's protocol).
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from airflow_lakeflow_triggers.stored import StateStore

PASSED_AT = "passed_at"

_KEY = "claims"
_CLAIM_SECONDS = 60
_CONFIRM_SECONDS = 0.25


def passing_now() -> dict[str, Any]:
    """Return the XComs of a gate that passes."""
    return {PASSED_AT: datetime.now(UTC).isoformat()}


def claimed_runs(store: StateStore) -> dict[str, float]:
    """Return the runs whose gates have lately decided to pass, and when."""
    claims: dict[str, float] = (store.get(_KEY) or {}).get("runs", {})
    return {run_id: at for run_id, at in claims.items() if time.time() - at < _CLAIM_SECONDS}


@dataclass(frozen=True)
class Slots:
    """
    The slots of one DAG.

    :param count_running: Counts its running runs.
    :param count_waiting: Counts its deferred gates, in the given runs or in all.
    """

    limit: int
    store: StateStore
    count_running: Callable[[], int]
    count_waiting: Callable[[list[str] | None], int]

    def try_claim(self, run_id: str) -> bool:
        """Take a slot for a run, if one is free."""
        # In this order, a gate that passes or a run that starts or ends meanwhile is counted twice, never missed.
        seen = claimed_runs(self.store)
        passing = self.count_waiting([other for other in seen if other != run_id])
        running = self.count_running()
        waiting = self.count_waiting(None)
        running = max(running, self.count_running())
        if running - waiting + passing >= self.limit or claimed_runs(self.store).keys() - seen.keys():
            return False
        self.store.set(_KEY, {"version": 1, "runs": {**seen, run_id: time.time()}})
        if running <= self.limit:
            return True
        time.sleep(_CONFIRM_SECONDS)
        return run_id in claimed_runs(self.store)
