"""
A DAG importer, so that a bundle or a factory in the DAGs folder needs no Python beside it.

Every task of every DAG loads it, so it imports the rest of job import, and Airflow's YAML importer, only when it
meets a file for them.
"""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk.importers.base import (
    AbstractDagImporter,
    DagDefinition,
    DagImportError,
    DagImportResult,
    DagImportWarning,
    DagSourceCode,
    find_file_dag_definitions,
    get_file_suffix,
)

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.jobs.job_definition import JobDefinition
from airflow_lakeflow_triggers.jobs.root_files import PROJECT_FILES

if TYPE_CHECKING:
    from airflow.dag_processing.bundles.base import BaseDagBundle
    from airflow.sdk.importers.yaml_importer import YamlDagImporter


class LakeflowImporter(AbstractDagImporter[DagDefinition]):
    """
    Loads each folder that has a ``databricks.yml`` or a ``lakeflow.yml``.

    Only one importer can have an extension, so other YAML files are handed to Airflow's own.
    """

    supported_extensions = [".yaml", ".yml"]

    @cached_property
    def _airflows(self) -> YamlDagImporter:
        from airflow.sdk.importers.yaml_importer import YamlDagImporter

        return YamlDagImporter()

    def can_handle(self, definition: DagDefinition | str | Path) -> bool:
        return (
            isinstance(definition, JobDefinition) or get_file_suffix(definition) in self.supported_extensions
        )

    def list_dag_definitions(
        self, bundle: BaseDagBundle, *, safe_mode: bool = True
    ) -> Iterator[DagDefinition | DagImportError]:
        for file in find_file_dag_definitions(bundle.path, [*self.supported_extensions, ".json"]):
            if file.path.name in PROJECT_FILES or file.suffix == ".json":
                from airflow_lakeflow_triggers.jobs.finding_jobs import jobs_at

                yield from jobs_at(file.path)
            # Even without safe mode, a bundle's own YAML files are not Airflow's.
            elif self._airflows.might_contain_dag(file, safe_mode or not bundle.path.is_file()):
                yield file

    def import_definition(self, definition: Any, bundle: BaseDagBundle) -> DagImportResult:
        if not isinstance(definition, JobDefinition):
            return self._airflows.import_definition(definition, bundle)
        from airflow_lakeflow_triggers.jobs.loading import dag_of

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
