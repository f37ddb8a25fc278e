"""Reads JSON without a schema. Spark sorts the fields that it infers by name, and Sail keeps the file's order."""

from collections.abc import Mapping
from typing import Any

from pyspark.sql import functions as sf
from pyspark.sql.types import ArrayType, StructType

from airflow_lakeflow_triggers.jobs.runtime.spark.engine import Engine
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import quoted


def infer_json(engine: Engine, urls: list[str], options: Mapping[str, str]) -> Any:
    """Return the rows of some JSON files, with their fields sorted at every depth."""
    frame = engine.load(urls, "json", options)
    columns = sorted(frame.schema, key=lambda each: each.name)
    return frame.select(
        *(_sorted(sf.col(quoted(each.name)), each.dataType).alias(each.name) for each in columns)
    )


def _sorted(value: Any, kind: Any) -> Any:
    if _is_sorted(kind):
        return value
    if isinstance(kind, ArrayType):
        return sf.transform(value, lambda element: _sorted(element, kind.elementType))
    fields = (_sorted(value[name], kind[name].dataType).alias(name) for name in sorted(kind.names))
    return sf.when(value.isNotNull(), sf.struct(*fields))


def _is_sorted(kind: Any) -> bool:
    if isinstance(kind, StructType):
        return kind.names == sorted(kind.names) and all(_is_sorted(each.dataType) for each in kind)
    return not isinstance(kind, ArrayType) or _is_sorted(kind.elementType)
