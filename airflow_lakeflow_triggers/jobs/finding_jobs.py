"""The jobs that a file in the DAGs folder stands for."""

import logging
from collections.abc import Iterator
from pathlib import Path

from airflow.sdk import get_parsing_context

from airflow_lakeflow_triggers.jobs.adf.discovery import find_adf_files, is_trigger_folder
from airflow_lakeflow_triggers.jobs.job_definition import JobDefinition
from airflow_lakeflow_triggers.jobs.plan import Project
from airflow_lakeflow_triggers.jobs.project import read_project
from airflow_lakeflow_triggers.jobs.reading.settings import find_file
from airflow_lakeflow_triggers.jobs.root_files import PROJECT_FILES
from airflow_lakeflow_triggers.jobs.settings import slug

log = logging.getLogger(__name__)


def jobs_at(file: Path) -> Iterator[JobDefinition]:
    """Yield a project's jobs and errors, if this is the one file that stands for it."""
    if file.name in PROJECT_FILES:
        if file == find_file(file.parent, PROJECT_FILES):
            yield from _definitions(file, file.parent)
    elif _stands_for_a_factory(file):
        yield from _definitions(file, file.parent.parent)


def _stands_for_a_factory(file: Path) -> bool:
    """Return whether this is the first trigger of a factory that has no lakeflow.yml to stand for it."""
    root = file.parent.parent
    if (
        not is_trigger_folder(file.parent)
        or not (root / "pipeline").is_dir()
        or find_file(root, PROJECT_FILES)
    ):
        return False
    return find_adf_files(root)[:1] == [file]


def _definitions(anchor: Path, root: Path) -> Iterator[JobDefinition]:
    try:
        project = read_project(root, {}, only=get_parsing_context().dag_id)
    except Exception as error:
        # Airflow would stop listing the whole DAGs folder.
        yield JobDefinition(anchor / "error", anchor, error=f"{root}: {error!r}")
        return
    errors: dict[Path, list[str]] = {}
    for finding in project.findings:
        if finding.kind != "warning":
            errors.setdefault(finding.place.file, []).append(str(finding))
    for file, messages in errors.items():
        name = slug(str(file).removeprefix(f"{root}/"))
        yield JobDefinition(anchor / f"error in {name}", anchor, error="\n".join(messages))
    project.findings += project.emptiness("warning")
    _share_warnings(project)
    seen: set[str] = set()
    for entry in project.entries:
        if entry.plan or entry.error:
            name = entry.dag_id if entry.dag_id not in seen else f"{entry.dag_id} again"
            seen.add(entry.dag_id)
            yield JobDefinition(anchor / name, entry.place.file, entry)


def _share_warnings(project: Project) -> None:
    """Give each warning that has no DAG to the first DAG of its file or project. Airflow shows no others."""
    planned = [entry for entry in project.entries if entry.plan]
    by_file = {entry.place.file: entry for entry in reversed(planned)}
    idle = [each for entry in project.entries if not (entry.plan or entry.error) for each in entry.findings]
    for finding in [each for each in (*project.findings, *idle) if each.kind == "warning"]:
        if planned:
            by_file.get(finding.place.file, planned[0]).findings.append(finding)
        else:
            log.warning("%s", finding)
