"""How every window DAG stands, and each DAG on a clock that has a fault, for ``status`` and the page."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from itertools import islice
from typing import Any

from airflow.models.dag import DagModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.words import counted, listing
from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import DefinitionError, LakeflowError
from airflow_lakeflow_triggers.internals.airflow_overview import BrokenFile, problem_of_dag
from airflow_lakeflow_triggers.internals.faults import OUR_TIMETABLES
from airflow_lakeflow_triggers.internals.problems import Problem, standing
from airflow_lakeflow_triggers.internals.window_definitions import WINDOW_TIMETABLE
from airflow_lakeflow_triggers.internals.window_runs import Row, WindowRuns

_WINDOWS_SHOWN, _WINDOWS_COUNTED = 96, 20_000
_NEWEST_SHOWN = 24
_CLOCK_TIMETABLES = (f"{OUR_TIMETABLES}clock.", f"{OUR_TIMETABLES}continuous.")
_BROKEN = ("failed", "gap")


def window_dags(
    session: Session,
    is_shown: Callable[[DagModel], bool],
    faults: Mapping[str, str],
    broken: Mapping[str, BrokenFile],
    hidden: Collection[str] = (),
) -> list[dict[str, Any]]:
    """Return each window DAG as plain JSON, with nothing of how the ``hidden`` DAGs that it waits for stand."""
    found = []
    for dag in filter(
        is_shown, session.scalars(select(DagModel).filter_by(timetable_type=WINDOW_TIMETABLE)).all()
    ):
        problems = _halts(dag, faults, broken)
        entry: dict[str, Any] = {
            "dag_id": dag.dag_id,
            "source": dag.timetable_description,
            "counts": {},
            "windows": [],
        }
        try:
            entry |= _window_dag(WindowRuns(session, dag.dag_id, hidden), problems)
        except DefinitionError:
            continue  # It has just changed its trigger.
        except LakeflowError as error:
            entry |= standing([*problems, _stopped(str(error))])
        found.append(entry | {"state": "paused", "problems": []} if dag.is_paused else entry)
    return found


def _window_dag(runs: WindowRuns, halts: list[Problem]) -> dict[str, Any]:
    due, known = runs.spec.due_by(utc_now()), runs.on_record()
    ahead = range(known.stop, min(known.stop + _WINDOWS_SHOWN, due.stop))
    latest = runs.rows(range(max(known.start, known.stop - _WINDOWS_SHOWN), max(known.stop, ahead.stop)))
    earlier = known[:-_WINDOWS_SHOWN]
    unsuccessful = list(islice(runs.without_success(earlier), _WINDOWS_COUNTED))
    rows = [*unsuccessful, *latest]

    counts = Counter(row.state for row in rows)
    counts["pending"] += len(range(max(known.stop, ahead.stop), due.stop))
    # Past the limit, the others are not known to have succeeded.
    counts["success" if len(unsuccessful) < _WINDOWS_COUNTED else "uncounted"] += len(earlier) - len(
        unsuccessful
    )
    windows, previous = [], known.start - 1
    for row in (rows[place] for place in _places_shown(rows)):
        index = runs.spec.grid.index_at(row.window.start)
        windows.append({**runs.describe(row), "left_out_before": index - previous - 1})
        previous = index

    problems = [*halts, *([_stopped(runs.problem)] if runs.problem else []), *_holes(counts)]
    waits = (f"Waiting for {describe_wait(each)}." for each in windows if each["state"] == "waiting")
    has_finished = set(+counts) == {"success"} and not runs.spec.grid.exists(known.stop)
    doing = "Its last window has run." if has_finished else next(waits, None)
    return {
        # Beside a state, "waiting for" would be read as what it is doing now.
        "source": runs.spec.describe("depending on"),
        "counts": dict(+counts),
        "windows": windows,
        "doing": doing,
        **standing(problems, "holding" if counts["waiting"] else "ok", doing),
    }


def _holes(counts: Counter[str]) -> list[Problem]:
    words = {"failed": "failed", "gap": "passed over"}
    holes = [f"{counted(counts[state], 'window')} {words[state]}" for state in _BROKEN if counts[state]]
    remedy = "Mend the cause, and then rerun from the DAG's view or with airflow lakeflow rerun."
    return [Problem("windows", "failing", f"{listing(holes)}.", remedy)] if holes else []


def _places_shown(rows: list[Row]) -> list[int]:
    """Choose the windows that are broken, then those under way, then those around the newest to have run."""
    broken = [place for place, row in enumerate(rows) if row.state in _BROKEN]
    active = [place for place, row in enumerate(rows) if row.state not in (*_BROKEN, "success", "pending")]
    newest = max((place for place, row in enumerate(rows) if row.state != "pending"), default=0)
    nearest = sorted(range(len(rows)), key=lambda place: abs(place - newest))
    wanted = dict.fromkeys([*broken[: _WINDOWS_SHOWN - _NEWEST_SHOWN], *active, *nearest])
    return sorted(list(wanted)[:_WINDOWS_SHOWN])


def _stopped(reason: str) -> Problem:
    return Problem("scheduling", "stopped", reason[0].upper() + reason[1:])


def _halts(dag: DagModel, faults: Mapping[str, str], broken: Mapping[str, BrokenFile]) -> list[Problem]:
    if dag.dag_id in broken:
        return [problem_of_dag(broken[dag.dag_id], "")]
    if dag.dag_id in faults:
        return [Problem("scheduling", "failing" if dag.next_dagrun else "stopped", faults[dag.dag_id])]
    return []


def clock_dags(
    session: Session,
    is_shown: Callable[[DagModel], bool],
    faults: Mapping[str, str],
    broken: Mapping[str, BrokenFile],
) -> list[dict[str, Any]]:
    """Return each clock or continuous DAG that has an import error or a fault in the scheduler, as plain JSON."""
    query = select(DagModel).where(DagModel.dag_id.in_({*faults, *broken}))
    return [
        {"dag_id": dag.dag_id, "source": dag.timetable_description, **standing(_halts(dag, faults, broken))}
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
