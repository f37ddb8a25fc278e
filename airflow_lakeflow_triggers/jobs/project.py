"""Reads whatever definitions are at a path, and checks what holds between them."""

import os
from collections.abc import Callable, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from airflow_lakeflow_triggers.jobs.adf.discovery import (
    FABRIC_SCHEDULES,
    find_adf_files,
    find_fabric_schedules,
    is_adf_file,
    is_trigger_folder,
)
from airflow_lakeflow_triggers.jobs.adf.reader import read_factory
from airflow_lakeflow_triggers.jobs.bundle.includes import has_tasks, matching
from airflow_lakeflow_triggers.jobs.bundle.reader import read_jobs
from airflow_lakeflow_triggers.jobs.called_jobs import (
    check_awaited_jobs,
    check_passed_secrets,
    check_pipeline_jobs,
    passed_secrets,
)
from airflow_lakeflow_triggers.jobs.findings import FindingError, Place
from airflow_lakeflow_triggers.jobs.model import TASK_TYPES
from airflow_lakeflow_triggers.jobs.plan import Project, ProjectEntry
from airflow_lakeflow_triggers.jobs.reading.report import Report
from airflow_lakeflow_triggers.jobs.reading.settings import find_file, read_settings
from airflow_lakeflow_triggers.jobs.reading.tree import Map
from airflow_lakeflow_triggers.jobs.root_files import PROJECT_FILES, ROOT_FILES, SETTINGS_FILES
from airflow_lakeflow_triggers.jobs.settings import Settings
from airflow_lakeflow_triggers.jobs.task_types import DAG
from airflow_lakeflow_triggers.specs.base import suggest
from airflow_lakeflow_triggers.specs.windows import TumblingWindow

_FROM_FABRIC = "Microsoft Fabric's schedules are not loaded. Write each as a Recurrence in a Python DAG."


def read_project(
    path: str | os.PathLike[str], overrides: Mapping[str, Any], only: str | None = None
) -> Project:
    """
    Read a bundle, a factory, a folder of loose files or one file. Faults become findings, never exceptions.

    :param overrides: Settings that replace those in ``lakeflow.yml``.
    :param only: The id of the one DAG that is wanted.
    """
    path = Path(os.path.abspath(path))
    path = path.parent if path.is_dir() and is_trigger_folder(path) else path
    single = path if path.is_file() and path.name not in PROJECT_FILES else None
    folder = path if path.is_dir() else path.parent
    project = Project(_root_of(single) if single else folder)
    report = Report(project.findings)
    with report.catching():
        if not path.exists():
            raise FindingError(Place(path), "there is no such file or folder. Check the path.")
        if path.name == FABRIC_SCHEDULES:
            raise FindingError(Place(path), _FROM_FABRIC)
        settings, written = read_settings(project.root, overrides, report)
        root_file = find_file(project.root, ROOT_FILES)
        if single:
            loose, adf = _by_kind([single])
        else:
            loose, adf = _files(project.root, settings, written, report, bool(root_file))
        if loose or (root_file and not single):
            project.entries += read_jobs(project.root, root_file, loose, settings, report, only)
        if single and root_file:
            project.entries = [entry for entry in project.entries if entry.place.file == single]
        if adf:
            project.entries += read_factory(project.root, adf, settings, report, only)
        if only is None:
            _check_together(project, None if single else written, settings, report)
        elif any(any(passed_secrets(entry)) for entry in project.entries):
            # Whether such a task may run depends on the job that it calls.
            project.entries = [each for each in read_project(path, overrides).entries if each.dag_id == only]
    return project


def _root_of(file: Path) -> Path:
    """Return the folder whose settings and bundle a file belongs to."""
    return next((each for each in file.parents[:4] if find_file(each, PROJECT_FILES)), file.parent)


def _files(
    root: Path, settings: Settings, written: Map, report: Report, has_bundle: bool
) -> tuple[list[Path], list[Path]]:
    """Return the loose job files and the ADF files. A kind that ``files`` does not name is looked for."""
    named: list[Path] = []
    for pattern in settings.files:
        if not (matches := _matching(root, pattern)):
            report.note(
                "setting", written.at("files"), f'"{pattern}" matches no YAML or JSON file. Correct it.'
            )
        named += matches
    loose, adf = _by_kind(named)
    adf = adf or find_adf_files(root)
    if loose or has_bundle or (settings.files and not adf):
        return loose, adf
    loose, nearby = _by_kind(_matching(root, "*", "resources/**/*"))
    # A factory's folder has other YAML and JSON files, such as its build's.
    return (list(filter(has_tasks, loose)), adf) if adf else (loose, nearby)


def _matching(root: Path, *patterns: str) -> list[Path]:
    found = (file for pattern in patterns for file in matching(root, pattern, recursive=True))
    return [file for file in found if file.name not in SETTINGS_FILES]


def _by_kind(files: list[Path]) -> tuple[list[Path], list[Path]]:
    adf = dict.fromkeys(filter(is_adf_file, files))
    return [file for file in files if file not in adf], list(adf)


def _check_together(project: Project, written: Map | None, settings: Settings, report: Report) -> None:
    by_dag: dict[str, ProjectEntry] = {}
    for entry in project.entries:
        if (first := by_dag.setdefault(entry.dag_id, entry)) is not entry:
            _refuse(
                entry,
                f'{first.place.file}:{first.place.line} has the DAG id "{entry.dag_id}" too. Rename one.',
            )
    readers: dict[str, ProjectEntry] = {}
    for entry in project.entries:
        for queue in filter(None, (getattr(each.spec, "queue", None) for each in entry.triggers)):
            if (first := readers.setdefault(queue, entry)) is not entry:
                message = (
                    f'"{first.key}" reads the queue {queue} too, '
                    "so each would find some files late. Give each its own."
                )
                Report(entry.findings, entry.key).note("setting", entry.place, message)
    _refuse_cycles(by_dag, _upstream_windows, "windows wait for each other")
    _refuse_cycles(by_dag, _jobs_run, "jobs run each other")
    for entry in project.entries:
        check_passed_secrets(entry, by_dag)
        if written is not None:
            check_awaited_jobs(entry, by_dag)
        for upstream in _upstream_windows(entry) if written is not None else ():
            if upstream not in by_dag:
                message = (
                    f'it waits for "{upstream}", which is not in this project. '
                    "Its windows fail unless that DAG exists."
                )
                Report(entry.findings, entry.key).note("warning", entry.place, message)
    if written is None:
        return
    keys = {entry.key: entry for entry in project.entries}
    broken = any(finding.kind != "warning" for finding in project.findings)
    if settings.pipelines and not broken:
        check_pipeline_jobs(project.entries, settings, written)
    if not keys and not broken:
        for file in find_fabric_schedules(project.root):
            report.note("warning", Place(file), _FROM_FABRIC)
    for key, own in settings.jobs.items():
        if key not in keys and not own.skip and not broken:
            report.note("warning", written.at("jobs", key), f'there is no job "{key}". {suggest(key, keys)}')
        for task in own.tasks if key in keys else ():
            if task not in keys[key].tasks:
                report.note(
                    "warning",
                    written.at("jobs", key, "tasks", task),
                    f'there is no task "{task}". {suggest(task, keys[key].tasks)}',
                )
    for name in settings.runners.keys() - TASK_TYPES:
        report.note(
            "warning",
            written.at("runners", name),
            f'"{name}" is not a task type. {suggest(name, TASK_TYPES)}',
        )


def _upstream_windows(entry: ProjectEntry) -> list[str]:
    return [
        each
        for trigger in entry.triggers
        if isinstance(trigger.spec, TumblingWindow)
        for each in trigger.spec.upstream_ids
    ]


def _jobs_run(entry: ProjectEntry) -> list[str]:
    steps = entry.plan.steps.values() if entry.plan else ()
    return [step.target for step in steps if step.runner == DAG and step.target]


def _refuse_cycles(
    by_dag: dict[str, ProjectEntry], edges: Callable[[ProjectEntry], list[str]], what: str
) -> None:
    graph = {dag_id: targets for dag_id, entry in by_dag.items() if (targets := edges(entry))}
    while True:
        try:
            return TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            for dag_id in cycle[1:]:
                _refuse(by_dag[dag_id], f"{what} in a cycle: {' -> '.join(cycle)}. Remove one link.")
                del graph[dag_id]


def _refuse(entry: ProjectEntry, message: str) -> None:
    Report(entry.findings, entry.key).note("invalid", entry.place, message)
    entry.plan = None
