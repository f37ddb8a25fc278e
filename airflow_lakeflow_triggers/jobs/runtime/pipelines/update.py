"""
One update of a pipeline.

The sources are run, which declares a graph. Then each table is brought up to date. Reading another of the pipeline's
tables updates that one first, which gives dependency order without a plan.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import reduce

from pyspark.errors import PySparkException

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.pipelines.declaring import declare
from airflow_lakeflow_triggers.jobs.runtime.pipelines.evaluation import PipelineContext, evaluate
from airflow_lakeflow_triggers.jobs.runtime.pipelines.graph import (
    Dataset,
    Flow,
    Graph,
    Scope,
    located,
    quote_all,
)
from airflow_lakeflow_triggers.jobs.runtime.pipelines.lakehouse import Lakehouse
from airflow_lakeflow_triggers.jobs.runtime.pipelines.quality import enforce_expectations
from airflow_lakeflow_triggers.jobs.runtime.pipelines.queries import Input, Query
from airflow_lakeflow_triggers.jobs.runtime.pipelines.request import Passage, UpdateRequest
from airflow_lakeflow_triggers.jobs.runtime.pipelines.routing import Router
from airflow_lakeflow_triggers.jobs.runtime.pipelines.targets import FlowProgress, Target
from airflow_lakeflow_triggers.jobs.runtime.runtime import Runtime
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import (
    name_parts,
)
from airflow_lakeflow_triggers.jobs.runtime.warehouse import TableName, View


def run_pipeline(runtime: Runtime) -> None:
    """Run a ``pipeline_task``."""
    assert runtime.warehouse is not None
    request = runtime.work["request"]
    passages = [Passage(*each) for each in request["passages"]]
    update_pipeline(
        Lakehouse(runtime.spark, runtime.warehouse), UpdateRequest(**request | {"passages": passages})
    )


def update_pipeline(lake: Lakehouse, request: UpdateRequest) -> None:
    """Run one update, or raise its first fault."""
    for key, value in request.configuration.items():
        lake.spark.conf.set(key, value)
    graph, router = Graph(Scope(request.catalog.lower(), request.schema.lower())), Router()
    lake.spark.catalog.setCurrentDatabase(quote_all(graph.scope))
    with router.installed():
        declare(graph, request, lake.spark, router)
        if not graph.datasets:
            raise LakeflowError(f'The pipeline "{request.key}" declares no dataset. Check its libraries.')
        Update(lake, graph, router, request).run()


class Update:
    """Brings the tables of a graph up to date, each at most once."""

    def __init__(self, lake: Lakehouse, graph: Graph, router: Router, request: UpdateRequest) -> None:
        self._lake, self._graph, self._request = lake, graph, request
        self._around = PipelineContext(lake, graph, router, self._need, self._url_of)
        afresh = self._selection(request.full_refresh_selection)
        self._selected = (afresh | self._selection(request.refresh_selection)) or set(graph.datasets)
        self._afresh = set(graph.datasets) if request.full_refresh else afresh
        self._waiting: list[TableName] = []
        self._outcomes: dict[TableName, Exception | None] = {}

    def run(self) -> None:
        """Update every table. As in Databricks, a failure stops only the tables that depend on the one that failed."""
        for dataset in self._graph.datasets.values():
            if dataset.kind != "temporary view":
                self._attempt(dataset)
        failures = [each for each in self._outcomes.values() if each]
        if failures:
            raise failures[0]

    def _selection(self, names: Sequence[str]) -> set[TableName]:
        chosen = {self._graph.resolve(name_parts(name), self._graph.scope) for name in names}
        if unknown := chosen - self._graph.datasets.keys():
            raise LakeflowError(
                f"The task selects {min(unknown)}, which the pipeline does not have. Correct it."
            )
        return chosen

    def _need(self, dataset: Dataset) -> None:
        if dataset.name in self._waiting:
            circle = [*self._waiting[self._waiting.index(dataset.name) :], dataset.name]
            raise LakeflowError(
                f"tables read each other in a circle: {' -> '.join(map(str, circle))}. Remove one read."
            )
        self._attempt(dataset)
        if self._outcomes[dataset.name]:
            raise LakeflowError(f"it reads {dataset.name}, which failed.")

    def _attempt(self, dataset: Dataset) -> None:
        if dataset.name in self._outcomes:
            return
        self._waiting.append(dataset.name)
        try:
            with located(dataset.place), _explained(dataset):
                if dataset.name in self._selected:
                    update = self._publish_view if dataset.kind == "view" else self._refresh
                    update(dataset)
            self._outcomes[dataset.name] = None
        except Exception as error:
            print(f"{dataset.name} is not updated: {error}")
            self._outcomes[dataset.name] = error
        self._waiting.pop()

    def _url_of(self, dataset: Dataset) -> str:
        if not dataset.private:
            return self._lake.warehouse.url_of(dataset.name)
        folder = self._lake.warehouse.url_of(self._graph.scope.complete(["_private"]))
        return f"{folder}/{self._request.key}/{dataset.name}"

    def _publish_view(self, view: Dataset) -> None:
        flow = self._graph.flows[view.name][0]

        def name_of(read: Input) -> str:
            if read.files or read.streaming:
                raise InexactError("A published view over files or a stream", "Make it a table.")
            name = self._graph.resolve(read.name, flow.scope)
            if source := self._graph.datasets.get(name):
                if source.private or source.kind == "temporary view":
                    raise LakeflowError(f"a published view cannot read {name}, which is not published.")
                self._need(source)
            return quote_all(name)

        if view.expectations:
            raise LakeflowError("a published view cannot have expectations. Make it a temporary view.")
        if self._lake.warehouse.has_table(view.name):
            raise LakeflowError(f"{view.name} exists as a table. Drop it, or rename the view.")
        sql = Query(str(flow.query)).rewrite(name_of)
        _ = self._lake.spark.sql(sql).schema  # Has the engine check it.
        self._lake.warehouse.save_view(view.name, View(sql, *flow.scope, tuple(view.labels)))

    def _refresh(self, dataset: Dataset) -> None:
        with closing(Target(self._lake, dataset, self._url_of(dataset), self._request.key)) as target:
            self._fill(target, dataset)

    def _fill(self, target: Target, dataset: Dataset) -> None:
        may_reset = str(dataset.properties.get("pipelines.reset.allowed")).lower() != "false"
        before = None if dataset.name in self._afresh and may_reset else target.read_progress()
        progress: FlowProgress = dict(before or {})
        frames = []
        for flow in self._graph.flows[dataset.name]:
            if not (flow.once and flow.name in progress):
                frame, after = evaluate(self._around, flow, progress.get(flow.name, {}), target.hold)
                with located(flow.place):
                    self._settle_kind(dataset, flow, streams=bool(after), was_streaming=before is not None)
                    _check_sources(flow, progress.get(flow.name, after), after)
                frames.append(frame)
                progress[flow.name] = after
        if progress == before:
            print(f"{dataset.name}: nothing is new.")
        else:
            rows = reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), frames)
            if dataset.expectations:
                # Held, so that the rows which are checked are the very ones that are written.
                rows = enforce_expectations(target.hold(rows), dataset)
            kept = progress if dataset.kind == "streaming table" else None
            count = target.commit(rows, kept, replace=before is None)
            print(f"{dataset.name}: {count} row(s) {'written' if before is None else 'added'}.")

    def _settle_kind(self, dataset: Dataset, flow: Flow, *, streams: bool, was_streaming: bool) -> None:
        """Decide what a plain table is, and refuse a flow that does not suit its table."""
        if dataset.kind == "table":
            is_appended = streams or len(self._graph.flows[dataset.name]) > 1
            dataset.kind = "streaming table" if is_appended else "materialized view"
        should_stream = dataset.kind == "streaming table" and not flow.once
        if streams and not should_stream:
            raise LakeflowError(f"{flow.name} must be a batch query, but reads a stream. Read it as a batch.")
        if should_stream and not streams:
            raise LakeflowError(
                f"{flow.name} fills a streaming table, but reads no stream. Read its source as one."
            )
        if was_streaming and dataset.kind != "streaming table":
            raise LakeflowError(
                f"{dataset.name} was a streaming table. To replace its rows, run a full refresh."
            )


def _check_sources(flow: Flow, before: Mapping[str, object], after: Mapping[str, object]) -> None:
    if before.keys() != after.keys():
        raise LakeflowError(
            f"{flow.name} streamed from {', '.join(before)}, and now from {', '.join(after)}. "
            "Run a full refresh, or give the new source a flow of its own."
        )


@contextmanager
def _explained(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except PySparkException as error:
        raise LakeflowError(f"{dataset.name}: {type(error).__name__}: {error}") from error
