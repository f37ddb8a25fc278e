"""What is wrong with Airflow itself: a component that has stopped, or a file that does not import."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from airflow.jobs.job import Job
from airflow.models.dag import DagModel
from airflow.models.errors import ParseImportError
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.internals.problems import Problem, Reader

_LONGEST_TRACEBACK = 2000

_COMPONENTS = {
    "SchedulerJob": Problem(
        "scheduler",
        "stopped",
        "No scheduler is running, so no run starts.",
        "Start one. Changes are kept, and fire then.",
    ),
    "TriggererJob": Problem(
        "triggerer",
        "stopped",
        "No triggerer is running, so nothing is watched and no waiting window starts.",
        "Start one. It finds what has changed meanwhile.",
    ),
    "DagProcessorJob": Problem(
        "dag_processor",
        "stopped",
        "No DAG processor is running, so edits are not read and unpaused DAGs are not watched.",
        "Start one.",
    ),
}


def stopped_components(session: Session, *, needs_triggerer: bool) -> list[Problem]:
    """Return a problem for each component that has no live process, by Airflow's own test of that."""
    alive = set(session.scalars(select(Job.job_type).where(Job.is_alive_clause(_COMPONENTS))))
    if not needs_triggerer:
        alive.add("TriggererJob")
    return [problem for job_type, problem in _COMPONENTS.items() if job_type not in alive]


class BrokenFile(NamedTuple):
    """A file that does not import, and the DAGs that it had. The traceback is there only if it may be read."""

    name: str
    dag_ids: Collection[str]
    traceback: str | None


def broken_files(session: Session, reader: Reader) -> Iterator[BrokenFile]:
    """Yield the import errors that a reader may know of, by the rules of Airflow's own list of them."""
    errors = session.scalars(select(ParseImportError).order_by(ParseImportError.id)).all()
    if not errors:
        return
    dags_of: dict[tuple[str | None, str | None], set[str]] = defaultdict(set)
    for dag_id, its_bundle, file in session.execute(
        select(DagModel.dag_id, DagModel.bundle_name, DagModel.relative_fileloc)
    ):
        dags_of[its_bundle, file].add(dag_id)
    for error in errors:
        bundle = error.bundle_name
        dag_ids = dags_of[bundle, error.filename] | dags_of[bundle, error.source_reference or error.filename]
        readable = dag_ids.difference(reader.hidden)
        if readable or (not dag_ids and reader.sees_import_errors and reader.sees_bundle_errors(bundle)):
            # A traceback quotes the file, and so any of its DAGs.
            may_read = reader.sees_import_errors and readable == dag_ids
            traceback = (error.stacktrace or "").strip()[-_LONGEST_TRACEBACK:] if may_read else None
            yield BrokenFile(error.source_reference or error.filename or "", readable, traceback)


def problem_of_dag(file: BrokenFile, remedy: str) -> Problem:
    """Return a file's error as the problem of one of its DAGs."""
    return Problem(
        "import",
        "stopped",
        "Its DAG has an import error.",
        f"Mend {file.name}. {remedy}".strip(),
        file.traceback,
    )


def problem_of_file(file: BrokenFile) -> Problem:
    """Return the error of a file that has no active DAG of this package's. It may be meant to get one."""
    return Problem(
        "import",
        "warning" if file.dag_ids else "failing",
        f"{file.name} does not import, so any trigger in it starts nothing.",
        "Mend it.",
        file.traceback,
    )
