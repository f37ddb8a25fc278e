"""What those who may edit a DAG can do. Whatever starts runs is shown first, and done only as it was shown."""

from datetime import UTC, datetime
from http import HTTPStatus
from itertools import islice
from typing import Annotated
from uuid import UUID
from zoneinfo import ZoneInfo

from airflow.utils.types import DagRunTriggeredByType
from fastapi import APIRouter, Form, HTTPException, Query
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel, field_validator

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.calendars.zones import FIRST_YEAR, LAST_MOMENT, utc_now
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.audit import lock_dag
from airflow_lakeflow_triggers.internals.replay import DagReplay
from airflow_lakeflow_triggers.internals.trials import read_trial, start_trial
from airflow_lakeflow_triggers.internals.window_runs import Row, WindowRuns
from airflow_lakeflow_triggers.ui.access import Visitor, VisitorDep
from airflow_lakeflow_triggers.ui.rendering import page_url, render
from airflow_lakeflow_triggers.ui.tickets import Tickets

_MOST_RERUN = 500

Ticket = Annotated[str, Form()]

router = APIRouter(prefix="/dags/{dag_id}")


class Range(BaseModel):
    """
    The form that chooses what to run.

    :param zone: The zone of a time that names none.
    :param only_missing: Whether to leave out the windows that have succeeded, or the changes that have had a run.
    """

    start: datetime | None = None
    end: datetime | None = None
    zone: ZoneInfo = ZoneInfo("UTC")
    only_missing: bool = False

    @field_validator("start", "end", mode="before")
    @classmethod
    def _read_blank(cls, value: object) -> object:
        return value or None

    @field_validator("start", "end")
    @classmethod
    def _check_year(cls, value: datetime | None) -> datetime | None:
        if value and not FIRST_YEAR <= value.year < 9000:
            raise ValueError("check the year")
        return value

    def bounds(self) -> tuple[datetime | None, datetime | None]:
        """Return its start and its end in UTC."""
        start, end = (
            each and each.replace(tzinfo=each.tzinfo or self.zone).astimezone(UTC)
            for each in (self.start, self.end)
        )
        if start and end and start >= end:
            raise DefinitionError("the end must be later than the start. The range leaves out its end.")
        return start, end

    def to_query(self) -> dict[str, str]:
        """Return the parameters that choose the same again."""
        start, end = (each.isoformat() if each else "" for each in self.bounds())
        return {"start": start, "end": end, "only_missing": str(self.only_missing).lower()}


RangeQuery = Annotated[Range, Query()]


@router.post("/tests")
def start_test(visitor: VisitorDep, dag_id: str, ticket: Ticket = "") -> RedirectResponse:
    """Have a triggerer try the DAG's sources."""
    Tickets(visitor, "test", dag_id).spend(ticket, None, {})
    return _done(visitor, page_url("dags", dag_id, "tests", start_trial(visitor.session, dag_id)))


@router.get("/tests/{trial_id}")
def show_test(visitor: VisitorDep, dag_id: str, trial_id: UUID) -> HTMLResponse:
    """Show how a test has gone."""
    visitor.require("test", dag_id)
    trial = read_trial(visitor.session, dag_id, trial_id)
    if trial is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such test.")
    return render(
        "test.html", dag_id=dag_id, trial=trial, waited=(utc_now() - trial.asked_at).total_seconds()
    )


@router.get("/rerun")
def preview_rerun(visitor: VisitorDep, dag_id: str, chosen: RangeQuery) -> HTMLResponse:
    """Show the windows that would run."""
    tickets = Tickets(visitor, "rerun", dag_id)
    rows, has_more = _windows_to_rerun(WindowRuns(visitor.session, dag_id), chosen)
    windows = [row.to_json() for row in rows]
    return render(
        "rerun.html",
        dag_id=dag_id,
        windows=windows,
        has_more=has_more,
        query=chosen.to_query(),
        ticket=tickets.issue(windows),
    )


@router.post("/rerun")
def rerun(visitor: VisitorDep, dag_id: str, chosen: RangeQuery, ticket: Ticket = "") -> RedirectResponse:
    """Queue the windows that were shown."""
    tickets = Tickets(visitor, "rerun", dag_id)
    tickets.check(ticket)
    lock_dag(visitor.session, dag_id)
    runs = WindowRuns(visitor.session, dag_id)
    rows, _ = _windows_to_rerun(runs, chosen)
    tickets.spend(ticket, [row.to_json() for row in rows], {**chosen.to_query(), "windows": len(rows)})
    runs.rerun(rows, DagRunTriggeredByType.UI)
    return _done(visitor, page_url("dags", dag_id, queued=len(rows)))


def _windows_to_rerun(runs: WindowRuns, chosen: Range) -> tuple[list[Row], bool]:
    """Return the oldest of the windows that one request can queue, and whether there are more."""
    start, end = chosen.bounds()
    known, wanted = (
        runs.on_record(),
        runs.spec.grid.overlapping(Window(start or runs.spec.start, end or utc_now())),
    )
    indexes = range(max(known.start, wanted.start), min(known.stop, wanted.stop))
    if chosen.only_missing:
        broken = (row for row in runs.without_success(indexes) if row.state in ("failed", "gap"))
        rows = list(islice(broken, _MOST_RERUN + 1))
        return rows[:_MOST_RERUN], len(rows) > _MOST_RERUN
    if len(indexes) > _MOST_RERUN:
        # In two parts, a later window could pass its gate on an earlier one's old success.
        raise DefinitionError(
            f"that is {len(indexes):,} windows, and the page reruns up to {_MOST_RERUN} at once. "
            'Choose a shorter range, or use "airflow lakeflow rerun".'
        )
    return [row for row in runs.rows(indexes) if row.state in ("failed", "gap", "success")], False


@router.get("/replay")
def preview_replay(visitor: VisitorDep, dag_id: str, chosen: RangeQuery) -> HTMLResponse:
    """Show the runs that a replay would start."""
    tickets = Tickets(visitor, "replay", dag_id)
    runs = _plan_replay(visitor, dag_id, chosen).preview(visitor.session)
    return render(
        "replay.html", dag_id=dag_id, runs=runs, query=chosen.to_query(), ticket=tickets.issue(runs)
    )


@router.post("/replay")
def replay(visitor: VisitorDep, dag_id: str, chosen: RangeQuery, ticket: Ticket = "") -> RedirectResponse:
    """Start the runs that were shown."""
    tickets, session = Tickets(visitor, "replay", dag_id), visitor.session
    tickets.check(ticket)
    plan = _plan_replay(visitor, dag_id, chosen)
    session.commit()  # The look may have been long, and what follows must see the present.
    lock_dag(session, dag_id)
    runs = plan.preview(session)
    tickets.spend(ticket, runs, {**chosen.to_query(), "runs": len(runs), "changes": sum(map(len, runs))})
    started = plan.start(session, DagRunTriggeredByType.UI, visitor.user.get_name())
    return _done(visitor, page_url("dags", dag_id, queued=len(started)))


def _plan_replay(visitor: Visitor, dag_id: str, chosen: Range) -> DagReplay:
    start, end = chosen.bounds()
    if start is None:
        raise DefinitionError("a replay needs a start. Choose one.")
    return DagReplay(visitor.session, dag_id, Window(start, end or LAST_MOMENT), missed=chosen.only_missing)


def _done(visitor: Visitor, url: str) -> RedirectResponse:
    # Before the answer is sent, so that the next page shows the result and a failure is not hidden.
    visitor.session.commit()
    return RedirectResponse(url, HTTPStatus.SEE_OTHER)
