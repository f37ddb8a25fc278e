"""What the DAG importer hands to Airflow for each job."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from airflow.sdk.importers.base import DagDefinition, FilesystemDagDefinition

if TYPE_CHECKING:
    from airflow_lakeflow_triggers.jobs.plan import ProjectEntry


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
