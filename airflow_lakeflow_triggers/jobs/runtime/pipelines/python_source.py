"""What a pipeline's Python imports as ``dlt`` or ``pyspark.pipelines``."""

import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NoReturn

from airflow_lakeflow_triggers.jobs.findings import Place
from airflow_lakeflow_triggers.jobs.runtime.pipelines.columns import columns_of_ddl, declare_columns, not_null
from airflow_lakeflow_triggers.jobs.runtime.pipelines.graph import (
    Dataset,
    DatasetKind,
    Expectation,
    Flow,
    Graph,
    located,
)
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import (
    name_parts,
)

MODULE_NAMES = ("dlt", "pyspark.pipelines")

REFUSED_ARGUMENTS = ("path", "row_filter", "spark_conf", "replace_where", "replace_using")
# How files are laid out and refreshed, which changes no row.
_LAYOUT_ARGUMENTS = ("partition_cols", "cluster_by", "cluster_by_auto", "refresh_policy")

_ACTIONS: dict[str, Literal["warn", "drop", "fail"]] = {"": "warn", "_or_drop": "drop", "_or_fail": "fail"}
_DECORATORS: dict[str, DatasetKind] = {
    "table": "table",
    "create_table": "table",
    "materialized_view": "materialized view",
    "view": "temporary view",
    "create_view": "temporary view",
    "temporary_view": "temporary view",
}
_STREAMING_TABLES = ("create_streaming_table", "create_streaming_live_table", "create_target_table")
_READERS = ("read", "read_stream", "readStream")
_MEMBERS = frozenset({
    *_DECORATORS, *_STREAMING_TABLES, *_READERS, "append_flow",
    *(f"expect{every}{suffix}" for every in ("", "_all") for suffix in _ACTIONS),
})  # fmt: skip
_CHANGE_CAPTURE = ("apply_changes", "create_auto_cdc")


@dataclass
class _Decorated:
    """A query's function. Expectations may be written above or below the decorator that declares its dataset."""

    function: Callable[[], Any]
    expectations: list[Expectation] = field(default_factory=list)

    def __call__(self) -> Any:
        return self.function()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.function, name)


def pipelines_module(graph: Graph, spark: Any) -> ModuleType:
    """Return a module whose decorators add to this graph."""
    module = ModuleType("dlt")
    members: dict[str, Any] = {
        **{name: partial(_declare_query, graph, kind) for name, kind in _DECORATORS.items()},
        **dict.fromkeys(_STREAMING_TABLES, partial(_declare_dataset, graph, "streaming table")),
        "append_flow": partial(_append_flow, graph),
        "read": lambda name: spark.read.table(_live(name)),
        "read_stream": lambda name: spark.readStream.table(_live(name)),
        "readStream": lambda name: spark.readStream.table(_live(name)),
    }
    for suffix, action in _ACTIONS.items():
        members[f"expect{suffix}"] = partial(_expect, action)
        members[f"expect_all{suffix}"] = partial(_expect_all, action)
    vars(module).update(members, __all__=list(members), __getattr__=_missing)
    return module


def _live(name: str) -> str:
    return name if len(name_parts(name)) > 1 else f"live.{name}"


def check_member(name: str) -> None:
    """Refuse a function that only Databricks' module has."""
    if name not in _MEMBERS and not name.startswith("_"):
        raise InexactError(f"AUTO CDC, with {name}()," if name.startswith(_CHANGE_CAPTURE) else f"{name}()")


def stream_outside_query() -> InexactError:
    """Return the refusal of a stream that belongs to no flow."""
    return InexactError("A stream outside a query's function", "Move the read into the function.")


def _missing(name: str) -> NoReturn:
    with located(_caller()):
        check_member(name)
    raise AttributeError(name)


def _caller() -> Place:
    """Return the line of the user's code that is running."""
    frame, line = next(each for each in traceback.walk_stack(None) if each[0].f_globals is not globals())
    return Place(Path(frame.f_code.co_filename), line)


def _decorated(function: Any) -> _Decorated:
    return function if isinstance(function, _Decorated) else _Decorated(function)


def _expect(action: Literal["warn", "drop", "fail"], name: str, inv: Any) -> Callable[[Any], _Decorated]:
    return _expect_all(action, {name: inv})


def _expect_all(
    action: Literal["warn", "drop", "fail"], expectations: Mapping[str, Any]
) -> Callable[[Any], _Decorated]:
    def decorate(function: Any) -> _Decorated:
        decorated = _decorated(function)
        decorated.expectations += [Expectation(*each, action) for each in expectations.items()]
        return decorated

    return decorate


def _declare_query(graph: Graph, kind: DatasetKind, query_function: Any = None, **options: Any) -> Any:
    if isinstance(query_function, str):
        return _declare_query(graph, kind, name=query_function, **options)
    if query_function is None:
        return partial(_declare_query, graph, kind, **options)
    decorated = _decorated(query_function)
    dataset = _declare_dataset(graph, kind, **{**options, "name": options.get("name") or decorated.__name__})
    graph.add_flow(Flow(dataset.name.table, dataset.name, decorated.function, dataset.place, graph.scope))
    dataset.expectations += decorated.expectations
    return _Decorated(decorated.function, dataset.expectations)


def _declare_dataset(
    graph: Graph,
    kind: DatasetKind,
    name: str,
    comment: str | None = None,
    *,
    table_properties: Mapping[str, str] | None = None,
    schema: Any = None,
    private: bool = False,
    temporary: bool = False,
    **options: Any,
) -> Dataset:
    place = _caller()
    with located(place):
        dataset = Dataset(graph.resolve(name_parts(name), graph.scope), kind, place, comment=comment)
        dataset.properties, dataset.private = table_properties or {}, private or temporary
        if isinstance(schema, str):
            declare_columns(dataset, *columns_of_ddl(schema))
        elif schema:
            dataset.schema = schema
            dataset.expectations += [not_null(each.name) for each in schema if not each.nullable]
        for suffix, action in _ACTIONS.items():
            written = options.pop(f"expect_all{suffix}", None) or {}
            dataset.expectations += [Expectation(label, rule, action) for label, rule in written.items()]
        refuse_arguments(options)
    graph.add_dataset(dataset)
    return dataset


def _append_flow(
    graph: Graph,
    target: str,
    name: str | None = None,
    *,
    once: bool = False,
    comment: str | None = None,
    **options: Any,
) -> Callable[[Any], Any]:
    place = _caller()

    def decorate(function: Any) -> Any:
        with located(place):
            refuse_arguments(options)
            if isinstance(function, _Decorated):
                raise InexactError("An expectation on a flow", "Give it to create_streaming_table().")
            table = graph.resolve(name_parts(target), graph.scope)
        graph.add_flow(Flow((name or function.__name__).lower(), table, function, place, graph.scope, once))
        return function

    return decorate


def refuse_arguments(options: Mapping[str, Any]) -> None:
    """Refuse the arguments of a declaration that are not honoured, unless they change no row."""
    for name, value in options.items():
        if value and name not in _LAYOUT_ARGUMENTS:
            raise InexactError(f"The argument {name}", "Remove it, or give this task another runner.")
