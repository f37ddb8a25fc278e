"""What ``check`` can tell of a pipeline from its source alone. It needs no engine, and runs none of the user's code."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.findings import Finding, FindingError
from airflow_lakeflow_triggers.jobs.runtime.pipelines.graph import Graph, Scope
from airflow_lakeflow_triggers.jobs.runtime.pipelines.python_checks import PythonChecker
from airflow_lakeflow_triggers.jobs.runtime.pipelines.request import UpdateRequest
from airflow_lakeflow_triggers.jobs.runtime.pipelines.sql_source import SqlFileReader, statements


def find_obstacles(request: UpdateRequest) -> Iterator[Finding]:
    """Yield each thing in the source that would stop an update, at its line."""
    graph = Graph(Scope(request.catalog, request.schema))
    readers: dict[str, SqlFileReader] = {}
    checkers: dict[str, PythonChecker] = {}
    for file, line, language, text in request.passages:
        if language == "sql":
            reader = readers.setdefault(file, SqlFileReader(graph, request.configuration))
            yield from _of_sql(reader, Path(file), line, text)
            continue
        # Python that does not parse is reported with the other faults that any task's source may have.
        with suppress(SyntaxError):
            tree = ast.parse("\n" * (line - 1) + text, file)
            checkers.setdefault(file, PythonChecker(Path(file))).visit(tree)
    for checker in checkers.values():
        yield from checker.findings


def _of_sql(reader: SqlFileReader, file: Path, line: int, text: str) -> Iterator[Finding]:
    for place, statement in statements(file, line, text):
        try:
            reader.declare(statement, place)
        except FindingError as error:
            yield Finding("setting", place, error.finding.message)
        except LakeflowError as error:
            yield Finding("setting", place, str(error))
