"""Holds a query's rows to what their dataset declares: its columns, and its expectations."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.pipelines.fitting import types_of
from airflow_lakeflow_triggers.jobs.runtime.pipelines.graph import Dataset, Expectation
from airflow_lakeflow_triggers.jobs.runtime.pipelines.raw_rows import count_where
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import (
    quoted,
)

_OUTCOMES = {"warn": "kept", "drop": "dropped"}


def with_declared_columns(frame: DataFrame, dataset: Dataset) -> DataFrame:
    """Return the rows with the names, order and types that are declared, if any are."""
    if dataset.labels:
        if len(dataset.labels) != len(frame.columns):
            raise LakeflowError(
                f"{len(dataset.labels)} columns are declared, but the query has {len(frame.columns)}."
            )
        return frame.toDF(*dataset.labels)
    declared = types_of(dataset.schema)
    if not declared:
        return frame
    given = {name.lower(): sf.col(quoted(name)) for name in frame.columns}
    if extra := given.keys() - map(str.lower, declared):
        raise LakeflowError(
            f"the query has the column {min(extra)}, which is not declared. Declare it, or drop it."
        )
    return frame.select(
        *(given.get(name.lower(), sf.lit(None)).cast(kind).alias(name) for name, kind in declared.items())
    )


def enforce_expectations(frame: DataFrame, dataset: Dataset) -> DataFrame:
    """Report the rows that break each expectation, and return those that stay."""
    if not dataset.expectations:
        return frame
    counts = count_where(frame, [~_is_met(each) for each in dataset.expectations])
    for each, count in zip(dataset.expectations, counts, strict=True):
        if count and each.action == "fail":
            raise LakeflowError(
                f'{count} row(s) of {dataset.name} break the expectation "{each.name}" ({each.condition}), '
                "so none was written. Mend the data or the query, and run the task again."
            )
    for each, count in zip(dataset.expectations, counts, strict=True):
        if count:
            print(f'{dataset.name}: {count} row(s) break "{each.name}", and are {_OUTCOMES[each.action]}.')
            frame = frame.filter(_is_met(each)) if each.action == "drop" else frame
    return frame


def _is_met(expectation: Expectation) -> Column:
    """Return whether a row meets an expectation. It does not where the condition is null."""
    condition = expectation.condition
    return sf.coalesce(sf.expr(condition) if isinstance(condition, str) else condition, sf.lit(False))
