"""Turns a flow's query into a batch DataFrame, in which each stream is replaced by its new rows."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as sf

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.pipelines.appends import read_new_rows
from airflow_lakeflow_triggers.jobs.runtime.pipelines.graph import Dataset, Flow, Graph, located, quote_all
from airflow_lakeflow_triggers.jobs.runtime.pipelines.lakehouse import Lakehouse
from airflow_lakeflow_triggers.jobs.runtime.pipelines.landing import Progress, read_new_files
from airflow_lakeflow_triggers.jobs.runtime.pipelines.quality import (
    enforce_expectations,
    with_declared_columns,
)
from airflow_lakeflow_triggers.jobs.runtime.pipelines.queries import Input, Query
from airflow_lakeflow_triggers.jobs.runtime.pipelines.raw_rows import FILE, Hold
from airflow_lakeflow_triggers.jobs.runtime.pipelines.reader_options import FileOptions
from airflow_lakeflow_triggers.jobs.runtime.pipelines.routing import Router
from airflow_lakeflow_triggers.jobs.runtime.pipelines.stateless import STREAM_MARK, streams_in
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import (
    bind,
)

# On Databricks, * leaves _metadata out. Here it is a real column, with this one after it to show what * took.
_AFTER_METADATA = "__after_metadata"


@dataclass(frozen=True)
class PipelineContext:
    """
    What every flow of an update shares.

    :param need: Brings a dataset up to date before it is read.
    :param url_of: Gives the place of one of the pipeline's tables.
    """

    lake: Lakehouse
    graph: Graph
    router: Router
    need: Callable[[Dataset], None]
    url_of: Callable[[Dataset], str]


@dataclass
class Evaluation:
    """
    One call of a flow's query, and of the views that it reads.

    :param before: The progress of each of the flow's streams.
    :ivar after: Their progress once the rows are written. It is empty if the query is a batch.
    """

    around: PipelineContext
    before: dict[str, Progress]
    hold: Hold
    with_metadata: bool = False
    after: dict[str, Progress] = field(default_factory=dict)
    _marks: list[str] = field(default_factory=list)
    _flows: list[Flow] = field(default_factory=list)

    def rows_of(self, flow: Flow) -> DataFrame:
        """Return the rows of a table's flow or a view's."""
        if flow in self._flows:
            circle = " -> ".join(each.name for each in (*self._flows[self._flows.index(flow) :], flow))
            raise LakeflowError(f"views read each other in a circle: {circle}. Remove one read.")
        self._flows.append(flow)
        earlier = len(self._marks)
        with located(flow.place):
            if isinstance(flow.query, str):
                frame = self.query(flow.query)
            else:
                with self.around.router.to(self):
                    frame = flow.query()
            if not isinstance(frame, DataFrame):
                raise LakeflowError(f"{flow.name} returns {type(frame).__name__}. Return a Spark DataFrame.")
            if streams_in(frame) != set(self._marks[earlier:]):
                raise InexactError(
                    "A stream that is unused, or read through a session's view,", "Use a pipeline's view."
                )
            frame = with_declared_columns(_without_metadata(frame), self.around.graph.datasets[flow.target])
        self._flows.pop()
        return frame

    def table(self, parts: list[str]) -> DataFrame | str:
        dataset = self._dataset(parts)
        if not dataset:
            scope = self._flows[-1].scope
            # The session is in the pipeline's scope, and knows the temporary views and paths that are no tables.
            as_written = scope == self.around.graph.scope or "/" in parts[-1]
            return quote_all(parts if as_written else scope.complete(parts))
        if dataset.kind == "temporary view":
            return self._view(dataset, streaming=False)
        self.around.need(dataset)
        if dataset.private:
            return self.around.lake.read_table(self.around.url_of(dataset)).alias(dataset.name.table)
        return quote_all(dataset.name)

    def table_stream(self, source: list[str] | str, *, skip_changes: bool) -> DataFrame:
        if isinstance(source, str):
            return self._appends(source, source.rstrip("/"), skip_changes=skip_changes)
        dataset = self._dataset(source)
        if not dataset:
            name = self._flows[-1].scope.complete(source)
            url = self.around.lake.warehouse.url_of(name)
            return self._appends(str(name), url, skip_changes=skip_changes).alias(name.table)
        if dataset.kind == "temporary view":
            return self._view(dataset, streaming=True)
        self.around.need(dataset)
        if dataset.kind in ("view", "materialized view"):
            raise LakeflowError(
                f"{dataset.name} is a {dataset.kind}, which cannot be streamed. Read it as a batch."
            )
        rows = self._appends(str(dataset.name), self.around.url_of(dataset), skip_changes=skip_changes)
        return rows.alias(dataset.name.table)

    def files(self, options: FileOptions, *, streaming: bool) -> DataFrame:
        key = self._key(options.path.rstrip("/"))
        before = self.before.get(key, {}) if streaming else {}
        rows, after = read_new_files(self.around.lake, options, before, self.hold)
        if self.with_metadata:
            refusal = InexactError(
                "Using * as a value, in a query that reads _metadata,", "Name the columns."
            )
            trap = sf.raise_error(sf.lit(str(refusal))).cast("string")
            rows = rows.withColumnRenamed(FILE, "_metadata").withColumn(_AFTER_METADATA, trap)
        else:
            rows = rows.drop(FILE)
        return self._stream(key, rows, after) if streaming else rows

    def query(self, sql: str, args: Any = None) -> DataFrame:
        earlier = len(self._marks)
        frame = self.around.lake.spark.sql(Query(bind(sql, args)).rewrite(self._name_of))
        for mark in self._marks[earlier:]:
            frame = frame.alias(mark)
        return frame

    def _name_of(self, read: Input) -> str:
        if read.files:
            found: DataFrame | str = self.files(read.files, streaming=read.streaming)
        elif read.streaming:
            found = self.table_stream(read.name, skip_changes=False)
        else:
            found = self.table(read.name)
        if isinstance(found, str):
            return found
        name = f"__pipeline_{uuid.uuid4().hex}"
        found.createTempView(name)
        return name

    def _dataset(self, parts: list[str]) -> Dataset | None:
        graph = self.around.graph
        dataset = graph.datasets.get(graph.resolve(parts, self._flows[-1].scope))
        if not dataset and len(parts) == 2 and parts[0].lower() == "live":
            raise LakeflowError(
                f'the pipeline has no dataset "{parts[1]}". Correct the name, or add its file.'
            )
        return dataset

    def _view(self, view: Dataset, *, streaming: bool) -> DataFrame:
        earlier = len(self._marks)
        rows = self.rows_of(self.around.graph.flows[view.name][0])
        if streaming != (len(self._marks) > earlier):
            what = "a batch" if streaming else "a stream"
            raise LakeflowError(f"the view {view.name.table} is {what}. Read it as one.")
        with located(view.place):
            return enforce_expectations(rows, view).alias(view.name.table)

    def _appends(self, name: str, url: str, *, skip_changes: bool) -> DataFrame:
        key = self._key(name)
        rows, after = read_new_rows(
            self.around.lake, name, url, self.before.get(key, {}), skip_changes=skip_changes
        )
        return self._stream(key, rows, after)

    def _key(self, source: str) -> str:
        """Return the name under which a stream's progress is kept. A flow may read one source twice."""
        return self._key(f"{source} again") if source in self.after else source

    def _stream(self, key: str, rows: DataFrame, after: Progress) -> DataFrame:
        self.after[key] = after
        self._marks.append(f"{STREAM_MARK}{len(self._marks)}")
        return rows.alias(self._marks[-1])


def evaluate(
    around: PipelineContext, flow: Flow, before: dict[str, Progress], hold: Hold
) -> tuple[DataFrame, dict[str, Progress]]:
    """Return a flow's rows, and the progress of its streams once they are written."""
    evaluation = Evaluation(around, before, hold)
    try:
        return evaluation.rows_of(flow), evaluation.after
    except AnalysisException:
        # Files are given _metadata only if the query cannot do without, since no column can be hidden.
        evaluation = Evaluation(around, before, hold, with_metadata=True)
    return evaluation.rows_of(flow), evaluation.after


def _without_metadata(frame: DataFrame) -> DataFrame:
    """Drop each ``_metadata`` that only ``*`` selected. Asking for the columns also has the engine check the query."""
    names = frame.columns
    unwanted = {index for index, name in enumerate(names) if name == _AFTER_METADATA}
    if not unwanted:
        return frame
    unwanted |= {index - 1 for index in unwanted if names[index - 1] == "_metadata"}
    numbered = frame.toDF(*(f"c{index}" for index in range(len(names))))
    return numbered.select(
        *(sf.col(f"c{n}").alias(name) for n, name in enumerate(names) if n not in unwanted)
    )
