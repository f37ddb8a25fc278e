"""A DAG importer, so that a bundle or a factory in the DAGs folder needs no Python beside it."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import get_parsing_context
from airflow.sdk.importers.base import (
    AbstractDagImporter,
    DagDefinition,
    DagImportError,
    DagImportResult,
    DagImportWarning,
    DagSourceCode,
    FilesystemDagDefinition,
    find_file_dag_definitions,
)
from airflow.sdk.importers.yaml_importer import YamlDagImporter

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.jobs.adf.discovery import find_adf_files, is_trigger_folder
from airflow_lakeflow_triggers.jobs.bundle.includes import ROOT_FILES
from airflow_lakeflow_triggers.jobs.loading import dag_of
from airflow_lakeflow_triggers.jobs.plan import Project, ProjectEntry
from airflow_lakeflow_triggers.jobs.project import read_project
from airflow_lakeflow_triggers.jobs.reading.settings import SETTINGS_FILES, find_file
from airflow_lakeflow_triggers.jobs.settings import slug

if TYPE_CHECKING:
    from airflow.dag_processing.bundles.base import BaseDagBundle

_ANCHORS = (*ROOT_FILES, *SETTINGS_FILES)

log = logging.getLogger(__name__)


@dataclass(repr=False)
class JobDefinition(DagDefinition):
    """
    One job, or one broken file, as a member of its project's root file: ``bundle/databricks.yml/orders``.

    Airflow then reads the project once for all its jobs, and keeps each one's errors from the others.
    """

    location: Path
    source: Path
    entry: ProjectEntry | None = None
    error: str = ""

    @property
    def freshness_token(self) -> str:
        # A job depends on the whole project, which has just been read afresh.
        return str(id(self))

    def get_relative_loc(self, root: Path | None = None) -> str:
        return FilesystemDagDefinition(self.location).get_relative_loc(root)

    def read_bytes(self) -> bytes:
        return self.source.read_bytes()

    def as_file(self) -> AbstractContextManager[Path]:
        return nullcontext(self.source)

    def __repr__(self) -> str:
        return str(self.location)


class LakeflowImporter(AbstractDagImporter[DagDefinition]):
    """
    Loads each folder that has a ``databricks.yml`` or a ``lakeflow.yml``.

    Only one importer can have an extension, so other YAML files are handed to Airflow's own.
    """

    supported_extensions = YamlDagImporter.supported_extensions

    def __init__(self) -> None:
        self._airflows = YamlDagImporter()

    def can_handle(self, definition: DagDefinition | str | Path) -> bool:
        return isinstance(definition, JobDefinition) or self._airflows.can_handle(definition)

    def list_dag_definitions(
        self, bundle: BaseDagBundle, *, safe_mode: bool = True
    ) -> Iterator[DagDefinition | DagImportError]:
        for file in find_file_dag_definitions(bundle.path, [*self.supported_extensions, ".json"]):
            folder = file.path.parent
            if file.path.name in _ANCHORS:
                if file.path == find_file(folder, _ANCHORS):
                    yield from _definitions(file.path, folder)
            elif file.suffix == ".json":
                if _stands_for_a_factory(file.path):
                    yield from _definitions(file.path, folder.parent)
            # Even without safe mode, a bundle's own YAML files are not Airflow's.
            elif self._airflows.might_contain_dag(file, safe_mode or not bundle.path.is_file()):
                yield file

    def import_definition(self, definition: Any, bundle: BaseDagBundle) -> DagImportResult:
        if not isinstance(definition, JobDefinition):
            return self._airflows.import_definition(definition, bundle)
        result, where = DagImportResult(definition), repr(definition)
        try:
            if definition.entry is None:
                raise DefinitionError(definition.error)
            result.dags.append(dag_of(definition.entry))
        except Exception as error:
            # Airflow would swallow an exception, and shows nothing of an error but its message.
            result.errors.append(
                DagImportError(where, str(error) if isinstance(error, DefinitionError) else repr(error))
            )
            return result
        if findings := definition.entry.findings:
            result.warnings.append(DagImportWarning(where, "\n".join(map(str, findings)), "lakeflow:finding"))
        return result

    def get_source_code(self, definition: DagDefinition, dag_id: str | None = None) -> DagSourceCode:
        if not isinstance(definition, JobDefinition):
            return self._airflows.get_source_code(definition, dag_id)
        language = "json" if definition.source.suffix.lower() == ".json" else "yaml"
        return DagSourceCode(
            definition.read_bytes().decode("utf-8-sig", errors="replace").replace("\0", ""), language
        )


def _stands_for_a_factory(file: Path) -> bool:
    """Return whether this is the first trigger of a factory that has no lakeflow.yml to stand for it."""
    root = file.parent.parent
    if not is_trigger_folder(file.parent) or not (root / "pipeline").is_dir() or find_file(root, _ANCHORS):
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
