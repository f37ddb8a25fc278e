"""One DAG: what it holds and its firings, or its windows."""

from datetime import timedelta
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import AwareDatetime

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.internals.firings import firings_before, firings_over_time
from airflow_lakeflow_triggers.internals.lookups import owner_of_asset
from airflow_lakeflow_triggers.internals.overview import entries_of, overview
from airflow_lakeflow_triggers.internals.window_runs import WindowRuns
from airflow_lakeflow_triggers.ui.access import Visitor, VisitorDep, no_such_dag
from airflow_lakeflow_triggers.ui.overview_view import by_dag
from airflow_lakeflow_triggers.ui.rendering import page_url, render
from airflow_lakeflow_triggers.ui.tickets import Tickets

_CHARTS = {
    "day": (timedelta(minutes=30), 48),
    "week": (timedelta(hours=3), 56),
    "month": (timedelta(hours=12), 60),
}
_WINDOWS_PER_PAGE = 50

router = APIRouter()


@router.get("/assets/{asset_id}")
def show_asset(visitor: VisitorDep, asset_id: Annotated[int, Path(ge=0, lt=2**31)]) -> RedirectResponse:
    """Lead from Airflow's page of one of our assets to its DAG."""
    dag_id = owner_of_asset(visitor.session, asset_id)
    if dag_id is None:
        raise no_such_dag()
    visitor.require("read", dag_id)
    return RedirectResponse(page_url("dags", dag_id))


@router.get("/dags/{dag_id}")
def show_dag(
    visitor: VisitorDep,
    dag_id: str,
    show: Literal["", "failed", "gap", "waiting"] = "",
    chart: Literal["day", "week", "month"] = "day",
    before: AwareDatetime | None = None,
    start: Annotated[int | None, Query(ge=0)] = None,
    queued: Annotated[int | None, Query(ge=0)] = None,
) -> HTMLResponse:
    """
    Show one DAG.

    :param show: The only state of firings or windows to list.
    :param before: The time at which the list of firings begins.
    :param start: The number of the first window to list.
    :param queued: How many runs an action has just queued.
    """
    visitor.require("read", dag_id)
    found = overview(visitor.session, [dag_id], visitor.reader)
    if not entries_of(found):
        raise no_such_dag()
    [dag] = by_dag(entries_of(found))
    values: dict[str, Any] = {"dag": dag, "airflow": found["airflow"], "show": show, "queued": queued}
    if found["watchers"]:
        firings, has_older = firings_before(visitor.session, dag_id, before, failed=show == "failed")
        return render(
            "data_dag.html",
            **values,
            chart=chart,
            bars=firings_over_time(visitor.session, dag_id, *_CHARTS[chart]),
            before=before,
            firings=firings,
            has_older=has_older,
            may_replay=visitor.may("replay", dag_id),
            test_ticket=Tickets(visitor, "test", dag_id).issue() if visitor.may("test", dag_id) else None,
        )
    try:
        windows = _list_windows(visitor, dag_id, show, start)
    except LakeflowError:
        return render("dag.html", **values)  # It is on a clock, or its problems say why it has no windows.
    return render("window_dag.html", **values, **windows, may_rerun=visitor.may("rerun", dag_id))


def _list_windows(visitor: Visitor, dag_id: str, show: str, start: int | None) -> dict[str, Any]:
    """Return a page of windows, and the numbers at which its neighbours begin."""
    runs = WindowRuns(visitor.session, dag_id, visitor.reader.hidden)
    grid, known = runs.spec.grid, runs.on_record()
    every = range(grid.first, max(known.stop, runs.spec.due_by(utc_now()).stop))
    if show:
        first = start or known.start
        in_state = (row for row in runs.without_success(range(first, known.stop)) if row.state == show)
        rows = list(islice(in_state, _WINDOWS_PER_PAGE + 1))
        later = grid.index_at(rows.pop().window.start) if len(rows) > _WINDOWS_PER_PAGE else None
        neighbours = {"First": known.start if first > known.start else None, "Later": later}
    else:
        # By default the newest windows that have had a run, and a few of those that follow.
        last_page = max(every.start, every.stop - _WINDOWS_PER_PAGE)
        wanted = known.stop + 5 - _WINDOWS_PER_PAGE if start is None else start
        first = max(every.start, min(wanted, last_page))
        rows = runs.rows(range(first, min(first + _WINDOWS_PER_PAGE, every.stop)))
        earlier = {"First": every.start, "Earlier": max(every.start, first - _WINDOWS_PER_PAGE)}
        later_ones = {"Later": first + _WINDOWS_PER_PAGE, "Last": last_page}
        neighbours = {**(earlier if first > every.start else {}), **(later_ones if first < last_page else {})}
    return {
        "windows": list(map(runs.describe, rows)),
        "neighbours": {label: number for label, number in neighbours.items() if number is not None},
    }
