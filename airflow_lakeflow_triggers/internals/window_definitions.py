"""Reads the windows of any DAG, and publishes them for gates and sensors, which cannot."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.internals.faults import has_import_error
from airflow_lakeflow_triggers.internals.window_record import RecordKeeper
from airflow_lakeflow_triggers.specs.windows import TumblingWindow, find_cycle
from airflow_lakeflow_triggers.stored import windows_asset
from airflow_lakeflow_triggers.windows.published import GRID_KEY, Halt, Published
from airflow_lakeflow_triggers.windows.readiness import Progress
from airflow_lakeflow_triggers.windows.record import WindowRecord

WINDOW_TIMETABLE = "airflow_lakeflow_triggers.timetables.tumbling.TumblingWindowTimetable"


def read_definition(session: Session, dag_id: str) -> Published:
    """Return a DAG's windows, or why it has none."""
    serialized = SerializedDagModel.get(dag_id, session=session)
    if serialized is None or not serialized.data:
        return Published(problem=f'there is no DAG "{dag_id}". Correct the name, or deploy that DAG.')
    timetable = serialized.data["dag"].get("timetable", {})
    if timetable.get("__type") != WINDOW_TIMETABLE:
        return Published(
            problem=f'the DAG "{dag_id}" does not run on a TumblingWindow, so it has no windows.'
        )
    return Published(window=TumblingWindow.model_validate(timetable["__var"]["window"]))


def find_halt(session: Session, dag_id: str) -> Halt | None:
    """Return why a DAG runs nothing for now."""
    dag = session.get(DagModel, dag_id)
    if dag and has_import_error(session, dag):
        return "broken"
    if dag is None or dag.is_stale:
        return "removed"
    return "paused" if dag.is_paused else None


def read_progress(session: Session, dag_id: str, spec: TumblingWindow, record: WindowRecord) -> Progress:
    """Return how far a DAG's windows have come."""

    def count_runs(states: list[str], dates: Sequence[datetime]) -> int:
        wanted = (DagRun.dag_id == dag_id, DagRun.state.in_(states), DagRun.logical_date.in_(dates))
        return session.scalar(select(func.count()).select_from(DagRun).where(*wanted)) or 0

    return Progress(dag_id, spec, record, count_runs)


def check_definitions(session: Session, dag_id: str, spec: TumblingWindow) -> dict[str, Published]:
    """Return the windows of a DAG and of its upstreams or, for each that cannot be waited for, why not."""

    @cache
    def definition(each: str) -> Published:
        return Published(window=spec) if each == dag_id else read_definition(session, each)

    def upstreams_of(each: str) -> list[str]:
        window = definition(each).window
        return window.upstream_ids if window else []

    def checked(each: str) -> Published:
        window = definition(each).window
        if window is None:
            return definition(each)
        if problem := find_cycle(each, upstreams_of) or _find_resize(session, each, window):
            return Published(problem=problem)
        return Published(window=window, halt=find_halt(session, each))

    return {each: checked(each) for each in (dag_id, *spec.upstream_ids)}


def publish(session: Session, dag_id: str, spec: TumblingWindow) -> bool:
    """Store the windows of a DAG and of its upstreams where gates can read them. Return whether all are sound."""
    definitions = check_definitions(session, dag_id, spec)
    for each, published in definitions.items():
        store = SessionStore.named(session, windows_asset(each))
        document = published.model_dump(mode="json")
        if store and store.get(GRID_KEY) != document:
            store.set(GRID_KEY, document)
    return not any(published.problem for published in definitions.values())


def _find_resize(session: Session, dag_id: str, spec: TumblingWindow) -> str | None:
    record = RecordKeeper(session, dag_id, spec.grid).stored()
    window = record.split_window(spec.grid)
    if window is None:
        return None
    return (
        f'the windows of "{dag_id}" have changed, and {window} has run only until '
        f"{record.reached:%Y-%m-%dT%H:%M:%SZ}. Make that its start, or run that window whole with "
        '"airflow lakeflow rerun".'
    )
