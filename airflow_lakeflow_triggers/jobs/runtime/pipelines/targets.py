"""
A pipeline's table, to which rows and progress are committed together.

Spark writes the rows to a scratch folder, and the progress is saved as a checkpoint file with a new number. One
Delta commit then adds the rows and records that number as its transaction's version. A checkpoint counts only
while the log names it, so an update that is killed at any point has taken either all of its input or none. The
commit is deltalake's, because Sail ignores transaction versions. It fails if another update got there first.
"""

import json
import time
from typing import Any

import pyarrow as pa
from deltalake import CommitProperties, Schema, Transaction, write_deltalake
from deltalake.exceptions import DeltaError
from pyspark.sql import DataFrame
from pyspark.sql import functions as sf
from pyspark.sql import types as st

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.pipelines.graph import Dataset
from airflow_lakeflow_triggers.jobs.runtime.pipelines.lakehouse import Lakehouse
from airflow_lakeflow_triggers.jobs.runtime.pipelines.nesting import loosened
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import (
    quoted,
)

APP_PREFIX = "lakeflow-pipeline:"

_FORMAT = 1
_PROPERTIES = (
    "delta.enableChangeDataFeed",
    "delta.logRetentionDuration",
    "delta.deletedFileRetentionDuration",
)

FlowProgress = dict[str, dict[str, dict[str, Any]]]
"""For each flow of a streaming table, the progress of each of its sources."""


class Target:
    """One table during one update."""

    def __init__(self, lake: Lakehouse, dataset: Dataset, url: str, pipeline: str) -> None:
        self._lake, self._dataset, self._url = lake, dataset, url
        self._app = APP_PREFIX + pipeline
        # Delta's vacuum leaves a folder alone if its name begins with an underscore.
        self._folder = f"{url}/_pipeline"
        self._table = lake.open_table(url)
        self._last = self._last_number()
        self._number = max(self._last + 1, time.time_ns())
        self._scratches: list[str] = []

    def _last_number(self) -> int:
        if self._table is None and not self._lake.warehouse.view(self._dataset.name):
            return 0
        number = self._table.transaction_version(self._app) if self._table else None
        if number is None:
            raise LakeflowError(
                f"{self._dataset.name} exists, and this pipeline did not make it. Drop it, or rename one."
            )
        return number

    def read_progress(self) -> FlowProgress | None:
        """Return what the flows have taken so far, or ``None`` if this is not a streaming table yet."""
        if not self._last:
            return None
        file = f"{self._folder}/{self._last}.json"
        try:
            saved = json.loads(self._lake.read_bytes(file))
        except (FileNotFoundError, ValueError):
            raise LakeflowError(f"{file} is missing or damaged. Restore it, or run a full refresh.") from None
        if saved["format"] != _FORMAT:
            raise LakeflowError(f"{file} was written by a newer release. Upgrade airflow-lakeflow-triggers.")
        progress: FlowProgress | None = saved["flows"]
        return progress

    def hold(self, frame: DataFrame) -> DataFrame:
        """Compute some rows once, and return them."""
        return self._lake.read_table(self._write_scratch(frame))

    def commit(self, frame: DataFrame, progress: FlowProgress | None, *, replace: bool) -> int:
        """Add rows, or replace all, and return how many were written."""
        if st.VariantType() in _leaves(frame.schema):
            raise InexactError("A VARIANT column", "Store it as text, with to_json().")
        if self._table is not None and not replace:
            frame = self._as_stored(frame, st.StructType.fromJson(json.loads(self._table.schema().to_json())))
        scratch = self._lake.open_table(self._write_scratch(frame))
        assert scratch is not None
        # The engine marks a column as never null if it is so in these rows, which says nothing of the next.
        schema = Schema.from_json(loosened(frame.schema).json()).to_arrow()
        rows = pa.RecordBatchReader.from_stream(scratch.scan()).cast(pa.schema(schema))  # type: ignore[attr-defined]
        count = scratch.count()
        checkpoint = json.dumps({"format": _FORMAT, "flows": progress})
        self._lake.storage.open(f"{self._folder}/{self._number}.json").write([checkpoint.encode()])
        self._write(rows, replace=replace)
        self._sweep()
        return count

    def close(self) -> None:
        """Remove the scratch folders that no commit has swept, or an update that keeps failing would pile them up."""
        for url in self._scratches:
            if self._lake.storage.open(url).item():
                self._lake.storage.open(url).remove()

    def _write(self, rows: Any, *, replace: bool) -> None:
        dataset = self._dataset
        how: dict[str, Any] = {"mode": "append", "schema_mode": "merge"}
        if self._table is None:
            properties = {name: value for name, value in dataset.properties.items() if name in _PROPERTIES}
            how = {"mode": "error", "description": dataset.comment, "configuration": properties}
        elif replace:
            how = {"mode": "overwrite", "schema_mode": "overwrite"}
        url, options = self._lake.storage.locate(self._url)
        try:
            write_deltalake(
                self._table or url,
                rows,
                storage_options=options,
                commit_properties=CommitProperties(app_transactions=[Transaction(self._app, self._number)]),
                **how,
            )
        except DeltaError:
            current = self._lake.open_table(self._url)
            if current and current.transaction_version(self._app) not in (self._last, self._number):
                raise LakeflowError(
                    f"Another update wrote {dataset.name} meanwhile. Run this one again."
                ) from None
            raise

    def _write_scratch(self, frame: DataFrame) -> str:
        url = f"{self._folder}/{self._number}.rows{len(self._scratches)}"
        self._scratches.append(url)
        self._lake.engine.save(frame, self._lake.storage.for_engine(url), "delta", "error", (), {})
        return url

    def _as_stored(self, frame: DataFrame, stored: st.StructType) -> DataFrame:
        """Spell columns as the table does, and refuse a change of type, which deltalake would silently cast away."""
        known = {each.name.lower(): each for each in stored}
        columns = []
        for new in frame.schema:
            old = known.get(new.name.lower(), new)
            if not _can_merge(old.dataType, new.dataType):
                raise LakeflowError(
                    f"the column {old.name} is {old.dataType.simpleString()}, but its query now gives "
                    f"{new.dataType.simpleString()}. Cast it, or run a full refresh."
                )
            columns.append(sf.col(quoted(new.name)).alias(old.name))
        return frame.select(*columns)

    def _sweep(self) -> None:
        """Remove what this and earlier updates left. A later update, which may be running, has a higher number."""
        for name, *_ in self._lake.storage.open(self._folder).children():
            number = name.partition(".")[0]
            if number.isdigit() and int(number) <= self._number and name != f"{self._number}.json":
                self._lake.storage.open(f"{self._folder}/{name}").remove()


def _parts(kind: st.DataType) -> dict[str, st.DataType]:
    if isinstance(kind, st.StructType):
        return {each.name: each.dataType for each in kind}
    if isinstance(kind, st.MapType):
        return {"key": kind.keyType, "value": kind.valueType}
    return {"element": kind.elementType} if isinstance(kind, st.ArrayType) else {}


def _leaves(kind: st.DataType) -> list[st.DataType]:
    return [leaf for part in _parts(kind).values() for leaf in _leaves(part)] or [kind]


def _can_merge(old: st.DataType, new: st.DataType) -> bool:
    """Return whether two types differ by no more than the fields of their structs."""
    old_parts, new_parts = _parts(old), _parts(new)
    if type(old) is not type(new) or not old_parts:
        return old == new
    return all(_can_merge(old_parts[name], new_parts[name]) for name in old_parts.keys() & new_parts)
