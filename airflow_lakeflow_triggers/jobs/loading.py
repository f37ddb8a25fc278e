"""Job and factory files, as DAGs."""

import logging
import os
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, get_parsing_context

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.jobs.building import build_dag
from airflow_lakeflow_triggers.jobs.findings import FindingError
from airflow_lakeflow_triggers.jobs.plan import ProjectEntry
from airflow_lakeflow_triggers.jobs.project import read_project

log = logging.getLogger(__name__)


def dag_of(entry: ProjectEntry) -> DAG:
    """Return an entry's DAG. What Airflow refuses is reported at the job's own file and line."""
    if entry.plan is None:
        raise DefinitionError(entry.error)
    try:
        return build_dag(entry.plan)
    except (ValueError, TypeError) as error:
        raise FindingError(entry.place, str(error), job=entry.key) from None


def load_jobs(path: str | os.PathLike[str], **settings: Any) -> dict[str, DAG]:
    """
    Return the DAGs of a Databricks bundle, a folder of job files or one file, by id.

    :param path: Where the definitions are.
    :param settings: Any keys of ``lakeflow.yml``, which replace that file's.
    :raises DefinitionError: Listing every job that cannot be loaded. Airflow shows one error for a Python
        file and drops all its DAGs; the DAG importer keeps the sound ones running.
    """
    project = read_project(Path(path), settings, only=get_parsing_context().dag_id)
    errors = [str(finding) for finding in project.findings if finding.kind != "warning"]
    dags = {}
    for entry in project.entries:
        try:
            if entry.plan or entry.error:
                dags[entry.dag_id] = dag_of(entry)
        except DefinitionError as error:
            errors.append(str(error))
    if errors and not (dags and get_parsing_context().dag_id):
        raise DefinitionError("\n".join(errors))
    for finding in [*project.all_findings, *project.emptiness("warning")]:
        log.warning("%s", finding)
    return dags


def load_factory(path: str | os.PathLike[str], **settings: Any) -> dict[str, DAG]:
    """Return the DAGs of an ADF or Synapse folder, an ARM export or one trigger file, as :func:`load_jobs` does."""
    return load_jobs(path, **settings)
