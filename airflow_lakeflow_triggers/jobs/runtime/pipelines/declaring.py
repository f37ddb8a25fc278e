"""Runs a pipeline's source, which declares its graph."""

import sys
from pathlib import Path
from typing import Any, NoReturn

import pyspark
from pyspark.sql import DataFrame, SparkSession

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.findings import Place
from airflow_lakeflow_triggers.jobs.runtime.pipelines.graph import Graph, located, quote_all
from airflow_lakeflow_triggers.jobs.runtime.pipelines.python_source import (
    MODULE_NAMES,
    pipelines_module,
    stream_outside_query,
)
from airflow_lakeflow_triggers.jobs.runtime.pipelines.queries import Input, Query
from airflow_lakeflow_triggers.jobs.runtime.pipelines.request import UpdateRequest
from airflow_lakeflow_triggers.jobs.runtime.pipelines.routing import Router
from airflow_lakeflow_triggers.jobs.runtime.pipelines.sql_source import SqlFileReader, statements
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import (
    bind,
)
from airflow_lakeflow_triggers.jobs.runtime.warehouse import TableName


def provide_module(graph: Graph, spark: SparkSession) -> None:
    """Make ``dlt`` and ``pyspark.pipelines`` declare into a graph."""
    module = pipelines_module(graph, spark)
    sys.modules.update(dict.fromkeys(MODULE_NAMES, module))
    vars(pyspark)["pipelines"] = module


def declare(graph: Graph, request: UpdateRequest, spark: SparkSession, router: Router) -> None:
    """Run each file, with names of its own."""
    provide_module(graph, spark)
    outside = _OutsideQueries(graph, spark)
    namespaces: dict[str, dict[str, Any]] = {}
    readers: dict[str, SqlFileReader] = {}
    for file, line, language, text in request.passages:
        if language == "sql":
            reader = readers.setdefault(file, SqlFileReader(graph, request.configuration))
            for place, statement in statements(Path(file), line, text):
                with located(place):
                    reader.declare(statement, place)
        else:
            namespace = namespaces.setdefault(
                file, {"__name__": "__main__", "__file__": file, "spark": spark}
            )
            with located(Place(Path(file), line)), router.to(outside):
                exec(compile("\n" * (line - 1) + text, file, "exec"), namespace)
    graph.check()
    for name in outside.names & graph.datasets.keys():
        with located(graph.datasets[name].place):
            raise LakeflowError(
                f"{name} is read outside any query's function, before it is updated. Move that read."
            )


class _OutsideQueries:
    """Answers the reads that a file makes while it declares, such as of a table that lists what to declare."""

    def __init__(self, graph: Graph, spark: SparkSession) -> None:
        self.names: set[TableName] = set()
        self._graph, self._spark = graph, spark

    def table(self, parts: list[str]) -> str:
        self.names.add(self._graph.resolve(parts, self._graph.scope))
        return quote_all(parts)

    def table_stream(self, *_: Any, **__: Any) -> NoReturn:
        raise stream_outside_query()

    files = table_stream

    def query(self, sql: str, args: Any = None) -> DataFrame:
        return self._spark.sql(Query(bind(sql, args)).rewrite(self._name_of))

    def _name_of(self, read: Input) -> str:
        if read.files or read.streaming:
            raise stream_outside_query()
        return self.table(read.name)
