"""Auto Loader and ``read_files``: the rows of the files that have not been taken yet."""

import re
from dataclasses import replace
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as st

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.pipelines.fitting import Fitter, Types, types_of
from airflow_lakeflow_triggers.jobs.runtime.pipelines.formats import read_raw
from airflow_lakeflow_triggers.jobs.runtime.pipelines.lakehouse import Lakehouse
from airflow_lakeflow_triggers.jobs.runtime.pipelines.listing import LandedFile, list_files, only_finished
from airflow_lakeflow_triggers.jobs.runtime.pipelines.raw_rows import (
    FILE,
    Hold,
    RawColumn,
    RawRows,
    no_rows,
    partition_column,
)
from airflow_lakeflow_triggers.jobs.runtime.pipelines.reader_options import FileOptions
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError

Progress = dict[str, Any]
"""How far one source has been read, as plain JSON. It is empty before the first read."""

_EXTENSION = re.compile(r"\.(csv|json|parquet)(?:\.gz)?$", re.IGNORECASE)
_FIXED_SCHEMAS = {
    "text": "value string",
    "binaryfile": "path string, modificationTime timestamp, length bigint, content binary",
}


def read_new_files(
    lake: Lakehouse, options: FileOptions, before: Progress, hold: Hold
) -> tuple[DataFrame, Progress]:
    """Return the new rows, whose last column describes their file, and the progress once they are written."""
    taken: dict[str, str] = before.get("files", {})
    listed = list_files(lake, options)
    if listed is None and not before:
        raise LakeflowError(f"{options.path} does not exist. Make it, or correct locations in lakeflow.yml.")
    files = only_finished(lake, [file for file in listed or () if _is_new(file, taken, options)])
    kind = options.given.get("format") or before.get("format") or _format_of(files, options.path)
    if kind in _FIXED_SCHEMAS:
        options = replace(options, schema=_FIXED_SCHEMAS[kind])
    known = types_of(options.schema or st.StructType.fromJson(before.get("schema", {"fields": []})))
    partitions = before["partitions"] if "partitions" in before else _partition_names(files, options)
    if options.schema and kind not in _FIXED_SCHEMAS and "partitioncolumns" not in options.given:
        partitions = [name for name in known if any(name in file.partitions for file in files)]

    by_position = [name for name in known if name not in partitions and not options.rescue_column]
    rows = _raw_rows(lake, kind, files, options, by_position if options.schema else [], hold)
    rows.columns.update({name: RawColumn(partition_column(name)) for name in partitions})
    if options.schema:
        known |= {name: st.StringType() for name in partitions if name not in known}
    fitter = Fitter(rows, options)
    schema = fitter.evolve(known)
    if not schema:
        raise LakeflowError(
            f"{options.path} has no rows to infer a schema from. Add a file, or give a schema."
        )

    after = {
        "format": kind,
        "schema": st.StructType([st.StructField(*each) for each in schema.items()]).jsonValue(),
        "partitions": partitions,
        "files": taken | {file.path: _version(file) for file in files},
    }
    return rows.frame.select(*_columns(fitter, schema, options.rescue_column), FILE), after


def _raw_rows(
    lake: Lakehouse, kind: str, files: list[LandedFile], options: FileOptions, names: list[str], hold: Hold
) -> RawRows:
    # An empty file has no rows, except as a binary file.
    filled = [file for file in files if file.size or kind == "binaryfile"]
    return read_raw(lake.engine, kind, filled, options, names, hold) if filled else no_rows(lake.engine)


def _columns(fitter: Fitter, schema: Types, rescue: str | None) -> list[Column]:
    if not rescue:
        return fitter.columns(schema)
    others = {name: kind for name, kind in schema.items() if name != rescue}
    return [*fitter.columns(others), fitter.rescued(others).alias(rescue)]


def _is_new(file: LandedFile, taken: dict[str, str], options: FileOptions) -> bool:
    if file.path not in taken:
        return True
    return taken[file.path] != _version(file) and options.is_on("allowoverwrites")


def _version(file: LandedFile) -> str:
    return file.modified.isoformat()


def _format_of(files: list[LandedFile], path: str) -> str:
    extensions = [_EXTENSION.search(file.path) for file in files]
    kinds = {found[1].lower() if found else "" for found in extensions}
    if len(kinds) != 1 or "" in kinds:
        raise InexactError(f"Detecting the format of {path}", "Give the format.")
    return kinds.pop()


def _partition_names(files: list[LandedFile], options: FileOptions) -> list[str]:
    """Return the columns that folders give. As in Databricks, there are none if the folders disagree."""
    if "partitioncolumns" in options.given:
        return [name.strip() for name in options.given["partitioncolumns"].split(",") if name.strip()]
    layouts = {tuple(file.partitions) for file in files}
    return list(layouts.pop()) if len(layouts) == 1 else []
