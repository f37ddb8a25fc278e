"""A stream over a Delta table: the rows that its commits have added since a version."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from deltalake import DeltaTable
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf
from pyspark.sql import types as st

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.pipelines.lakehouse import Lakehouse
from airflow_lakeflow_triggers.jobs.runtime.pipelines.landing import Progress
from airflow_lakeflow_triggers.jobs.runtime.pipelines.raw_rows import union_all
from airflow_lakeflow_triggers.jobs.runtime.pipelines.targets import APP_PREFIX
from airflow_lakeflow_triggers.jobs.runtime.spark.globs import literal_url
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import (
    quoted,
)
from airflow_lakeflow_triggers.jobs.runtime.spark.times import in_session_zone

_REFRESH = "Run a full refresh of the tables that stream from it."


def read_new_rows(
    lake: Lakehouse, name: str, url: str, before: Progress, *, skip_changes: bool
) -> tuple[DataFrame, Progress]:
    """Return the new rows, and the progress once they are written. The first read takes the table as it is."""
    table = lake.open_table(url)
    if table is None:
        raise LakeflowError(
            f"{name} is not a Delta table in the warehouse, so it cannot be streamed. Create it."
        )
    after = {"id": table.metadata().id, "version": table.version()}
    whole = lake.read_table(url, table.version())
    if not before:
        return whole, after
    if before["id"] != after["id"] or before["version"] > table.version():
        raise LakeflowError(f"{name} has been replaced by another table. {_REFRESH}")
    added = [
        file
        for version in range(before["version"] + 1, table.version() + 1)
        for file in _added(lake, name, url, version, skip_changes=skip_changes)
    ]
    if not added:
        return whole.limit(0), after
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        raise InexactError(f"A stream over {name}, which has column mapping,")
    return union_all(list(_read_files(lake, url, table, whole.schema, added))), after


def _added(lake: Lakehouse, name: str, url: str, version: int, *, skip_changes: bool) -> list[dict[str, Any]]:
    try:
        commit = lake.read_bytes(f"{url}/_delta_log/{version:020}.json")
    except FileNotFoundError:
        raise LakeflowError(f"version {version} of {name} is no longer in its log. {_REFRESH}") from None
    actions = defaultdict(list)
    for line in filter(bytes.strip, commit.splitlines()):
        for kind, action in json.loads(line).items():
            actions[kind].append(action)
    if not any(each["dataChange"] for each in actions["remove"]):
        return [each for each in actions["add"] if each["dataChange"]]
    # A refresh replaces the rows and adds new ones in one commit, so skipping it would lose those.
    if any(each["appId"].startswith(APP_PREFIX) for each in actions["txn"]):
        raise LakeflowError(f"{name} was computed afresh in version {version}. {_REFRESH}")
    if not skip_changes:
        remedy = f"{_REFRESH} To pass over such commits, set skipChangeCommits."
        raise LakeflowError(
            f"version {version} of {name} changed or deleted rows, which a stream cannot take. {remedy}"
        )
    return []


def _read_files(
    lake: Lakehouse, url: str, table: DeltaTable, schema: st.StructType, added: list[dict[str, Any]]
) -> Iterator[DataFrame]:
    """Yield the rows of each partition. Its values are in the log, and not in its files."""
    partitions = table.metadata().partition_columns
    stored = st.StructType([each for each in schema if each.name not in partitions]).toNullable()
    root, groups = lake.storage.for_engine(url), defaultdict(list)
    for file in added:
        path = unquote(file["path"])
        values = tuple(file["partitionValues"].get(name) for name in partitions)
        groups[values].append(literal_url(path if "://" in path else f"{root}/{path}"))
    for values, files in groups.items():
        constants = {
            name: _constant(value, schema[name].dataType)
            for name, value in zip(partitions, values, strict=True)
        }
        rows = in_session_zone(lake.engine.load(files, "parquet", {}, stored.json()))
        yield rows.select(*(constants.get(name, sf.col(quoted(name))).alias(name) for name in schema.names))


def _constant(value: str | None, kind: st.DataType) -> Column:
    return sf.lit(value or None).cast(kind)
