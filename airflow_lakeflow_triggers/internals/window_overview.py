"""How every window DAG stands, for ``status`` and the page."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from airflow.models.dag import DagModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.window_runs import WindowRuns
from airflow_lakeflow_triggers.internals.windows import WINDOW_TIMETABLE

_WINDOWS_SHOWN, _WINDOWS_COUNTED = 96, 20_000


def window_dags(session: Session, is_shown: Callable[[DagModel], bool]) -> list[dict[str, Any]]:
    """Return each window DAG as plain JSON."""
    found = []
    for dag in session.scalars(select(DagModel).where(DagModel.timetable_type == WINDOW_TIMETABLE)).all():
        if not is_shown(dag):
            continue
        try:
            runs = WindowRuns(session, dag.dag_id)
        except DefinitionError:
            continue  # It has just changed its trigger.
        due, known = runs.spec.due_by(utc_now()), runs.on_record()[-_WINDOWS_COUNTED:]
        rows = runs.rows(range(known.start, min(known.stop + _WINDOWS_SHOWN, max(due.stop, known.stop))))
        counts = Counter(row.state for row in rows)
        counts["pending"] += max(0, due.stop - known.start - len(rows))
        # Around the oldest trouble, or else the newest windows.
        trouble = next((n for n, row in enumerate(rows) if row.state != "success"), len(rows))
        first = max(0, min(trouble - _WINDOWS_SHOWN // 4, len(rows) - _WINDOWS_SHOWN))
        windows = list(map(runs.describe, rows[first : first + _WINDOWS_SHOWN]))
        state = "failing" if counts["failed"] or counts["gap"] else "holding" if counts["waiting"] else "ok"
        problem = "its DAG has an import error." if dag.has_import_errors else runs.problem
        state = "paused" if dag.is_paused else "stopped" if problem else state
        waits = (f"Waiting for {describe_wait(each)}." for each in windows if each["state"] == "waiting")
        reason = problem[0].upper() + problem[1:] if problem else next(waits, None)
        entry = {"dag_id": dag.dag_id, "state": state, "reason": reason, "source": runs.spec.describe()}
        found.append({**entry, "counts": dict(+counts), "windows": windows})
    return found


def describe_wait(window: Mapping[str, Any]) -> str:
    """Say what a window waits for."""
    named = (f"{each['dag_id']} {each['start'] or ''} ({each['state']})" for each in window["blockers"])
    return "; ".join(named) or ("a slot" if window["state"] == "waiting" else "")


def tally(counts: Mapping[str, int]) -> str:
    """Say how many windows are in each state."""
    return ", ".join(f"{count:,} {state}" for state, count in counts.items()) or "No window is due yet."
