"""How every watcher and window DAG stands: the data behind ``status`` and the page."""

from collections.abc import Collection
from typing import Any

from airflow.models.dag import DagModel
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.internals.airflow_overview import (
    broken_files,
    problem_of_file,
    stopped_components,
)
from airflow_lakeflow_triggers.internals.faults import scheduling_faults
from airflow_lakeflow_triggers.internals.problems import ANYONE, ORDER, Reader
from airflow_lakeflow_triggers.internals.watcher_overview import watchers
from airflow_lakeflow_triggers.internals.window_overview import clock_dags, window_dags

Overview = dict[str, list[dict[str, Any]]]

DAG_LISTS = ("watchers", "windows", "schedules")


def overview(
    session: Session, dag_ids: Collection[str] | None = None, reader: Reader = ANYONE, windows_about: str = ""
) -> Overview:
    """
    Return plain JSON: each of ``DAG_LISTS``, the worst first, and under "airflow" the problems of no one DAG.

    :param dag_ids: The only DAGs to tell of.
    :param windows_about: Leave out the window DAGs whose name and description lack this text. Each takes queries.
    """
    files = list(broken_files(session, reader))
    broken = {dag_id: file for file in files for dag_id in file.dag_ids}

    def is_shown(dag: DagModel) -> bool:
        is_wanted = (dag_ids is None or dag.dag_id in dag_ids) and dag.dag_id not in reader.hidden
        # A stale DAG whose file imports was removed on purpose.
        return is_wanted and (not dag.is_stale or dag.dag_id in broken)

    def is_about(dag: DagModel) -> bool:
        return is_shown(dag) and windows_about.lower() in f"{dag.dag_id} {dag.timetable_description}".lower()

    faults = scheduling_faults(session)
    found = {
        "watchers": watchers(session, is_shown, faults, broken),
        "windows": window_dags(session, is_about, faults, broken, reader.hidden),
        "schedules": clock_dags(session, is_shown, faults, broken),
    }
    for entries in found.values():
        entries.sort(key=lambda each: (ORDER.index(each["state"]), each["dag_id"]))

    needs_triggerer = any(each["state"] != "paused" for each in found["watchers"]) or any(
        each["counts"].get("waiting") for each in found["windows"]
    )
    problems = stopped_components(session, needs_triggerer=needs_triggerer)
    if dag_ids is None:
        told = {each["dag_id"] for entries in found.values() for each in entries if each["problems"]}
        problems += [problem_of_file(file) for file in files if told.isdisjoint(file.dag_ids)]
    return {**found, "airflow": [each._asdict() for each in problems]}


def entries_of(found: Overview) -> list[dict[str, Any]]:
    """Return every watcher and DAG of an overview."""
    return [each for name in DAG_LISTS for each in found[name]]
