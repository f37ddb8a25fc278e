"""Finds the pipeline that a ``pipeline_task`` names, and says what in its definition stops a local run."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from airflow_lakeflow_triggers.jobs.bundle.draft import Draft
from airflow_lakeflow_triggers.jobs.bundle.interpolation import Gap, Interpolator
from airflow_lakeflow_triggers.jobs.findings import FindingError, Place
from airflow_lakeflow_triggers.jobs.model import JobPart, PipelineTask, Text
from airflow_lakeflow_triggers.jobs.pipeline_definition import PipelineDefinition
from airflow_lakeflow_triggers.jobs.reading.report import validate
from airflow_lakeflow_triggers.jobs.reading.settings import local_folder
from airflow_lakeflow_triggers.jobs.reading.tree import Keys, Map
from airflow_lakeflow_triggers.jobs.settings import EACH_TASK
from airflow_lakeflow_triggers.jobs.task_types import find_code

_REFERENCE = re.compile(r"\$\{resources\.pipelines\.([\w-]+)\.id\}")
_SOURCE_SUFFIXES = (".py", ".sql", ".ipynb")
_USED = (
    "catalog",
    "schema",
    "target",
    "configuration",
    "libraries",
    "root_path",
    "environment",
    "continuous",
)
_REFUSED = ("continuous", "ingestion_definition", "gateway_definition", "filters", "parameters")
_REFUSED_OF_TASK = ("parameters", "refresh_flow_selection", "reset_checkpoint_selection")
_UNHEEDED = {
    "notifications": "a pipeline's own notifications are not sent locally. Put them on the job.",
    "event_log": "no event log is written locally. The task's log has each table's counts.",
}
_ANOTHER_RUNNER = ("runners", "pipeline_task", EACH_TASK)


class _SourcePath(JobPart):
    path: Text = Field(min_length=1)


class _SourceGlob(JobPart):
    include: Text = Field(min_length=1)


class _PipelineLibrary(JobPart):
    notebook: _SourcePath | None = None
    file: _SourcePath | None = None
    glob: _SourceGlob | None = None


class _PipelineEnvironment(JobPart):
    dependencies: tuple[Text, ...] = ()


class _PipelineFields(JobPart):
    catalog: Text = ""
    schema_name: Text = Field(default="", alias="schema")
    target: Text = ""
    configuration: dict[str, Text] = {}
    libraries: tuple[_PipelineLibrary, ...] = ()
    root_path: Text = ""
    environment: _PipelineEnvironment = _PipelineEnvironment.model_construct()


def pipeline_for_own_runner(task: PipelineTask, draft: Draft) -> PipelineDefinition | None:
    """Return the pipeline if the bundle has it. The runner may not need it, so a fault is only a warning."""
    try:
        reader = _find(task, draft)
        definition = reader.read() if reader else None
        for gap in reader.gaps if reader else ():
            draft.report.note("warning", gap.place, gap.message)
    except FindingError as error:
        draft.report.note("warning", error.finding.place, error.finding.message)
        return None
    return definition


def pipeline_for_local_run(task: PipelineTask, at: Keys, draft: Draft) -> PipelineDefinition:
    """Return the pipeline, or stop with every reason why it cannot run here."""
    reader = _find(task, draft)
    if not reader:
        message = (
            f"the pipeline {task.pipeline_id} cannot run locally without its definition. If the bundle has that, "
            'give the id under ids in lakeflow.yml, as "pipelines.KEY". Or give the task another runner.'
        )
        raise FindingError(draft.node.at(*at, "pipeline_task"), message, "setting", _ANOTHER_RUNNER)
    definition = reader.read()
    for name, message in _UNHEEDED.items():
        if reader.node.get(name):
            draft.report.note("warning", reader.node.at(name), message)
    refused = [
        (name, draft.node.at(*at, "pipeline_task", name)) for name in _REFUSED_OF_TASK if task.extra(name)
    ]
    obstacles = [*(_refusal(*each) for each in refused), *reader.obstacles(definition)]
    draft.report.raise_all(obstacles)
    return definition


def _find(task: PipelineTask, draft: Draft) -> _PipelineReader | None:
    by_id = [
        name.removeprefix("pipelines.")
        for name, each in draft.settings.ids.items()
        if each == task.pipeline_id and name.startswith("pipelines.")
    ]
    keys = _REFERENCE.findall(task.pipeline_id) or by_id
    written = draft.config.resource("pipelines", keys[0]) if keys else None
    return None if written is None else _PipelineReader(keys[0], written, draft)


def _refusal(name: str, place: Place) -> FindingError:
    message = f"a pipeline with {name} cannot run locally. Remove that, or give the task another runner."
    return FindingError(place, message, "setting", _ANOTHER_RUNNER)


class _PipelineReader:
    def __init__(self, key: str, written: Map, draft: Draft) -> None:
        self._key, self._settings, self._root = key, draft.settings, draft.config.root
        self._file_path = str(draft.config.sync_root)
        interpolator = Interpolator(draft.config.lookup, draft.config.budget, lambda _: self._file_path)
        self.node: Map = interpolator.resolve(written, written.place)
        self.gaps: list[Gap] = [gap for gap in interpolator.gaps if gap.keys[0] in _USED]
        self._faults: list[FindingError] = []

    def read(self) -> PipelineDefinition:
        fields = validate(_PipelineFields, self.node, self.node)
        sources = [path for index, each in enumerate(fields.libraries) for path in self._sources(each, index)]
        root_path = self._local(fields.root_path, self.node.at("root_path")) if fields.root_path else None
        return PipelineDefinition(
            key=self._key,
            fields=self.node,
            catalog=fields.catalog or "hive_metastore",
            schema=fields.schema_name or fields.target or None,
            configuration={name: self._unprefixed(value) for name, value in fields.configuration.items()},
            sources=tuple(dict.fromkeys(sources)),
            root_path=Path(root_path) if root_path else None,
            dependencies=tuple(map(self._unprefixed, fields.environment.dependencies)),
        )

    def obstacles(self, definition: PipelineDefinition) -> Iterator[FindingError]:
        """Yield all that keeps the pipeline from running locally, but for what is in its sources."""
        yield from (_refusal(name, self.node.at(name)) for name in _REFUSED if self.node.get(name))
        yield from (gap.error for gap in self.gaps)
        yield from self._faults
        if not self._settings.spark.warehouse:
            message = "a pipeline needs a place for its tables. Set spark.warehouse in lakeflow.yml."
            yield FindingError(self.node.place, message, "setting", ("spark", "warehouse", "./warehouse"))
        if not definition.schema:
            yield FindingError(
                self.node.place, "the pipeline has nowhere to put its tables. Give it a schema.", "setting"
            )
        if not self.node.get("libraries") and not self.node.get("ingestion_definition"):
            yield FindingError(
                self.node.place, "the pipeline has no source. List its files under libraries.", "setting"
            )

    def _sources(self, library: _PipelineLibrary, index: int) -> list[Path]:
        source = library.notebook or library.file
        if source:
            place = self.node.at("libraries", index, "notebook" if library.notebook else "file", "path")
            written = source.path
            found = [find_code(self._local(written, place), "notebook_task")]
        elif library.glob:
            place, written = self.node.at("libraries", index, "glob", "include"), library.glob.include
            found = list(self._matches(written, place))
        else:
            self._faults.append(
                _refusal(
                    next(iter(library.model_extra or ()), "this library"), self.node.at("libraries", index)
                )
            )
            return []
        if not any(found) and "${" not in written:
            message = f"{written} is not on this machine. Correct it, or map it under workspace_paths in lakeflow.yml."
            self._faults.append(FindingError(place, message, "setting"))
        return [each for each in found if each]

    def _matches(self, written: str, place: Place) -> Iterator[Path]:
        """Yield the sources that a glob names. A folder stands for all below it."""
        fixed = re.sub(r"[^/]*\*.*", "", written)
        folder, pattern = Path(self._local(fixed, place)), written[len(fixed) :]
        if folder.is_file():
            yield folder
        for name in sorted(glob.glob(pattern or "**", root_dir=folder, recursive=True)):
            if name.lower().endswith(_SOURCE_SUFFIXES) and (folder / name).is_file():
                yield folder / name

    def _local(self, path: str, place: Place) -> str:
        path = self._unprefixed(path)
        return local_folder(path, self._settings, self._root) or os.path.normpath(place.file.parent / path)

    def _unprefixed(self, text: str) -> str:
        """Older bundles write /Workspace before ``${workspace.file_path}``, which is a local folder here."""
        return re.sub(rf"/Workspace/?(?={re.escape(self._file_path)})", "", text)
