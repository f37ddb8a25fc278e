"""A job with everything decided that Airflow needs: its triggers as specs, and where each task runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from airflow_lakeflow_triggers.jobs.findings import Finding, Kind, Place
from airflow_lakeflow_triggers.jobs.model import Job, Task
from airflow_lakeflow_triggers.jobs.pipeline_definition import PipelineDefinition
from airflow_lakeflow_triggers.jobs.settings import Settings
from airflow_lakeflow_triggers.specs.base import TriggerSpec
from airflow_lakeflow_triggers.specs.sql_condition import SqlCondition


@dataclass(frozen=True)
class JobTrigger:
    """
    One of a job's triggers.

    :param overrides: Job parameters for the runs that it starts.
    :param location: For files, the location as the job names it.
    :param condition: What must hold as well.
    """

    spec: TriggerSpec
    overrides: Mapping[str, str] = field(default_factory=dict)
    location: str | None = None
    condition: SqlCondition | None = None

    def describe(self) -> str:
        """Say in a line of plain words when it starts runs."""
        return self.spec.describe() + (", if its sql_condition holds" if self.condition else "")


@dataclass(frozen=True, slots=True)
class Step:
    """
    How one task is run.

    :param runner: A built-in runner's name, or the user's own.
    :param target: What the runner is pointed at: a file's path, or a DAG's id.
    :param pipeline: For a ``pipeline_task``, the pipeline that the bundle defines.
    :param problem: Why it cannot be run. The task then fails with this.
    :param request: For ``databricks-tasks``, what is submitted, before its references are filled in.
    """

    task: Task
    runner: str | Callable[..., Any]
    target: str | None = None
    problem: str | None = None
    request: Mapping[str, Any] | None = None
    pipeline: PipelineDefinition | None = None


@dataclass(frozen=True)
class Plan:
    """
    A job, ready to become a DAG.

    :param steps: How each task is run, by key. Empty if Databricks runs the job as a whole.
    :param deployed_id: For such a job, its id there, if known.
    """

    key: str
    dag_id: str
    job: Job
    settings: Settings
    root: Path
    triggers: tuple[JobTrigger, ...] = ()
    paused: bool = False
    steps: Mapping[str, Step] = field(default_factory=dict)
    deployed_id: str | None = None

    @property
    def databricks_conn_id(self) -> str:
        """The connection to the job's workspace."""
        return self.settings.connections.databricks or "databricks_default"

    def __repr__(self) -> str:
        # Airflow serialises a mapped task's arguments by this, into the DAG's version.
        return f"Plan({self.key!r})"


@dataclass
class ProjectEntry:
    """
    One job or ADF trigger as it was read.

    :param plan: ``None`` if a finding keeps it from becoming a DAG.
    """

    key: str
    dag_id: str
    place: Place
    tasks: list[str] = field(default_factory=list)
    triggers: list[JobTrigger] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    plan: Plan | None = None
    from_adf: bool = False

    @property
    def invalid(self) -> bool:
        """Whether its file is wrong."""
        return any(finding.kind == "invalid" for finding in self.findings)

    @property
    def error(self) -> str:
        """Why it has no plan."""
        return "\n".join(str(finding) for finding in self.findings if finding.kind != "warning")


@dataclass
class Project:
    """Everything that was read from one bundle, factory or file. ``findings`` are those of no one job."""

    root: Path
    entries: list[ProjectEntry] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def emptiness(self, kind: Kind) -> list[Finding]:
        """Return a finding of this kind if nothing becomes a DAG, and no error says why."""
        has_error = any(each.kind != "warning" for each in self.all_findings)
        if has_error or any(entry.plan for entry in self.entries):
            return []
        message = "no job or trigger here becomes a DAG. Check the path, and files and skip in lakeflow.yml."
        return [Finding(kind, Place(self.root), message)]

    @property
    def all_findings(self) -> list[Finding]:
        """The project's findings and then each job's."""
        return [*self.findings, *(finding for entry in self.entries for finding in entry.findings)]
