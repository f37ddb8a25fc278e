"""How every window DAG stands, and each DAG on a clock that has a fault, for ``status`` and the page."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from airflow.models.dag import DagModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import DefinitionError, LakeflowError
from airflow_lakeflow_triggers.internals.faults import OUR_TIMETABLES
from airflow_lakeflow_triggers.internals.window_definitions import WINDOW_TIMETABLE, find_halt
from airflow_lakeflow_triggers.internals.window_runs import Row, WindowRuns

_WINDOWS_SHOWN, _WINDOWS_COUNTED = 96, 20_000
_NEWEST_SHOWN = 24
_CLOCK_TIMETABLES = (f"{OUR_TIMETABLES}clock.", f"{OUR_TIMETABLES}continuous.")
_BROKEN = ("failed", "gap")


def window_dags(
    session: Session, is_shown: Callable[[DagModel], bool], faults: Mapping[str, str]
) -> list[dict[str, Any]]:
    """Return each window DAG as plain JSON."""
    found = []
    for dag in session.scalars(select(DagModel).filter_by(timetable_type=WINDOW_TIMETABLE)).all():
        halt = find_halt(session, dag.dag_id)
        if halt == "removed" or not is_shown(dag):
            continue
        try:
            entry = _window_dag(WindowRuns(session, dag.dag_id))
        except DefinitionError:
            continue  # It has just changed its trigger.
        except LakeflowError as error:
            entry = {"source": dag.timetable_description, "counts": {}, "windows": [], **_stopped(str(error))}
        if halt == "broken":
            entry |= _stopped("Its DAG has an import error.")
        elif dag.dag_id in faults:
            entry |= _at_fault(dag, faults[dag.dag_id])
        found.append({"dag_id": dag.dag_id, **entry, **({"state": "paused"} if dag.is_paused else {})})
    return found


def _window_dag(runs: WindowRuns) -> dict[str, Any]:
    grid, due, known = runs.spec.grid, runs.spec.due_by(utc_now()), runs.on_record()
    recent, older = known[-_WINDOWS_COUNTED:], known[:-_WINDOWS_COUNTED]
    listed = range(recent.start, min(known.stop + _WINDOWS_SHOWN, max(due.stop, known.stop)))
    # Of older windows only the first that did not succeed are counted, so that a failure never ages out of sight.
    troubles = [indexes[:_WINDOWS_SHOWN] for indexes in islice(runs.unsettled(older), _WINDOWS_SHOWN)]
    rows = list(dict.fromkeys(row for indexes in (*troubles, listed) for row in runs.rows(indexes)))
    counts = Counter(row.state for row in rows)
    counts["pending"] += max(0, due.stop - listed.stop)
    windows, expected = [], known.start
    for place in _places_shown(rows):
        index = grid.index_at(rows[place].window.start)
        windows.append({**runs.describe(rows[place]), "left_out_before": index - expected})
        expected = index + 1
    # Beside a state, "waiting for" would be read as what it is doing now.
    entry = {"source": runs.spec.describe("depending on"), "counts": dict(+counts), "windows": windows}
    if problem := runs.problem:
        return entry | _stopped(problem)
    if set(+counts) == {"success"} and not grid.exists(known.stop):
        return entry | {"state": "ok", "reason": "Its last window has run."}
    waits = (f"Waiting for {describe_wait(each)}." for each in windows if each["state"] == "waiting")
    reason = next(waits, None)
    if any(counts[state] for state in _BROKEN):
        return entry | {"state": "failing", "reason": reason}
    return entry | {"state": "holding" if counts["waiting"] else "ok", "reason": reason}


def _places_shown(rows: list[Row]) -> list[int]:
    """Choose the windows that are broken, then those under way, then those around the newest to have run."""
    broken = [place for place, row in enumerate(rows) if row.state in _BROKEN]
    active = [place for place, row in enumerate(rows) if row.state not in (*_BROKEN, "success", "pending")]
    newest = max((place for place, row in enumerate(rows) if row.state != "pending"), default=0)
    nearest = sorted(range(len(rows)), key=lambda place: abs(place - newest))
    wanted = dict.fromkeys([*broken[: _WINDOWS_SHOWN - _NEWEST_SHOWN], *active, *nearest])
    return sorted(list(wanted)[:_WINDOWS_SHOWN])


def _stopped(reason: str) -> dict[str, Any]:
    return {"state": "stopped", "reason": reason[0].upper() + reason[1:]}


def _at_fault(dag: DagModel, fault: str) -> dict[str, Any]:
    return {"state": "failing" if dag.next_dagrun else "stopped", "reason": fault}


def clock_dags(
    session: Session, is_shown: Callable[[DagModel], bool], faults: Mapping[str, str]
) -> list[dict[str, Any]]:
    """Return each clock or continuous DAG that the scheduler has a fault in, as plain JSON."""
    query = select(DagModel).where(DagModel.dag_id.in_(faults))
    return [
        {"dag_id": dag.dag_id, "source": dag.timetable_description, **_at_fault(dag, faults[dag.dag_id])}
        for dag in session.scalars(query)
        if dag.timetable_type.startswith(_CLOCK_TIMETABLES) and is_shown(dag) and not dag.is_paused
    ]


def describe_wait(window: Mapping[str, Any]) -> str:
    """Say what a window waits for."""
    named = []
    for blocker in window["blockers"]:
        why = ", and ".join(filter(None, (blocker["start"] and blocker["state"], blocker.get("reason"))))
        named.append(" ".join(filter(None, (blocker["dag_id"], blocker["start"], f"({why})"))))
    return "; ".join(named) or ("a slot" if window["state"] == "waiting" else "")


def tally(counts: Mapping[str, int]) -> str:
    """Say how many windows are in each state."""
    return ", ".join(f"{count:,} {state}" for state, count in counts.items()) or "No window is due yet."
