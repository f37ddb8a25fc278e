"""A job on its way from a file to a plan."""

from dataclasses import dataclass

from airflow_lakeflow_triggers.jobs.bundle.config import Config
from airflow_lakeflow_triggers.jobs.bundle.interpolation import Gap
from airflow_lakeflow_triggers.jobs.plan import ProjectEntry
from airflow_lakeflow_triggers.jobs.reading.report import Report
from airflow_lakeflow_triggers.jobs.reading.tree import Map
from airflow_lakeflow_triggers.jobs.settings import Runner, Settings


@dataclass(frozen=True)
class Draft:
    """
    A job whose parts are merged and whose ``${...}`` are resolved, and all that is known around it.

    :param gaps: The references that could not be resolved.
    :param pause_by_default: Whether a trigger that does not say is paused.
    :param deployed_id: The job's id in Databricks, if its file gives one.
    :param exported: Whether it came from the Jobs API, so that the bundle's own settings do not apply to it.
    """

    entry: ProjectEntry
    node: Map
    report: Report
    settings: Settings
    config: Config
    gaps: list[Gap]
    pause_by_default: bool = False
    deployed_id: str | None = None
    exported: bool = False

    @property
    def runner(self) -> Runner:
        """The job's runner."""
        return self.settings.runner_of(self.entry.key)
