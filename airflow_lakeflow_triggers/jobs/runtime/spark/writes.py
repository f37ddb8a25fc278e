"""Writes a DataFrame as Databricks does. Left to itself, Sail drops columns and casts values without a word."""

from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import functions as sf
from pyspark.sql.types import ArrayType, MapType, NullType, StructType

from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError, check_option
from airflow_lakeflow_triggers.jobs.runtime.spark.resolving import Namespace
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import quoted

_WIDENINGS = (("tinyint", "smallint", "int", "bigint"), ("float", "double"))
_FILLED_BY_THE_ENGINE = ("delta.generationExpression", "delta.identity.", "CURRENT_DEFAULT")


def write_delta(
    names: Namespace, frame: Any, path: str, mode: str, partitions: Sequence[str], options: Mapping[str, str]
) -> None:
    """Write rows to the Delta table at a path, in one commit."""
    for name, value in options.items():
        check_option(name, value)
    given = {name.lower(): value for name, value in options.items()}
    engine, url = names.engine, names.warehouse.storage.table_for_engine(path)
    exists = names.warehouse.holds_table(path)
    if exists and mode == "ignore":
        return
    if exists and mode not in ("append", "overwrite"):
        raise AnalysisException(f"[TABLE_OR_VIEW_ALREADY_EXISTS] There is a table at {path}.")
    replaces_schema = mode == "overwrite" and given.get("overwriteschema", "").lower() == "true"
    if exists and not replaces_schema:
        table = engine.load([url], "delta", {}).schema
        frame = _with_nulls(frame, table, names.warehouse.storage.locate(path))
        frame = _fitted(frame, table, merges=given.get("mergeschema", "").lower() == "true")
    condition = given.get("replacewhere")
    if condition and frame.filter(~sf.coalesce(sf.expr(condition), sf.lit(False))).take(1):
        raise AnalysisException(f"[DELTA_REPLACE_WHERE_MISMATCH] Some rows do not match {condition}.")
    engine.save(frame, url, "delta", mode, partitions, options)
    names.temporary_views.refresh()


def check_csv_quotes(frame: Any, partitions: Sequence[str], options: Mapping[str, str]) -> None:
    """Refuse to write a quote that Spark would escape, as Sail always doubles it."""
    given = {name.lower(): value for name, value in options.items()}
    quote = given.get("quote", '"')
    if not quote or given.get("escape") == quote:
        return
    written = frame.drop(*partitions) if partitions else frame
    in_header = given.get("header", "").lower() == "true" and quote in "".join(written.columns)
    texts = [sf.col(quoted(name)) for name, kind in written.dtypes if kind == "string"]
    if in_header or (texts and written.filter(sf.concat_ws("", *texts).contains(quote)).take(1)):
        raise InexactError(
            f"Writing CSV with {quote} in a value or in the header",
            f"Set the option escape to {quote}, which doubles it on Databricks too.",
        )


def _with_nulls(frame: Any, table: StructType, location: tuple[str, dict[str, str]]) -> Any:
    """Add the table's columns that some rows lack, but for those with a default or a formula."""
    missing = {each.name for each in table if each.name.lower() not in map(str.lower, frame.columns)}
    if not missing:
        return frame
    # The engine does not show what the log says of a column.
    from deltalake import DeltaTable

    for stored in DeltaTable(location[0], storage_options=location[1]).schema().fields:
        if stored.name in missing and not any(
            key.startswith(_FILLED_BY_THE_ENGINE) for key in stored.metadata
        ):
            frame = frame.withColumn(stored.name, sf.lit(None).cast(table[stored.name].dataType))
    return frame


def _fitted(frame: Any, table: StructType, *, merges: bool) -> Any:
    """Return rows with the table's columns, or raise if they do not fit."""
    incoming = {each.name.lower(): each for each in frame.schema}
    columns = []
    for wanted in table:
        found = incoming.pop(wanted.name.lower(), None)
        if found is None:
            continue
        if _fits(found.dataType, wanted.dataType):
            columns.append(sf.col(quoted(found.name)).alias(wanted.name))
        else:
            raise AnalysisException(
                f"[DELTA_FAILED_TO_MERGE_FIELDS] {wanted.name} is {wanted.dataType.simpleString()} in the table, "
                f"and {found.dataType.simpleString()} in the rows. Cast it, or set overwriteSchema."
            )
    added = [each.name for each in incoming.values()]
    if added and not merges:
        raise AnalysisException(
            f"A schema mismatch detected: the table has no {', '.join(added)}. Set mergeSchema to add columns."
        )
    return frame.select(*columns, *map(quoted, added))


def _fits(found: Any, wanted: Any) -> bool:
    """Return whether every value of one type is a value of another."""
    if isinstance(found, StructType) and isinstance(wanted, StructType):
        pairs = zip(found, wanted, strict=False)
        return found.names == wanted.names and all(
            _fits(one.dataType, other.dataType) for one, other in pairs
        )
    if isinstance(found, ArrayType) and isinstance(wanted, ArrayType):
        return _fits(found.elementType, wanted.elementType)
    if isinstance(found, MapType) and isinstance(wanted, MapType):
        return _fits(found.keyType, wanted.keyType) and _fits(found.valueType, wanted.valueType)
    narrow, wide = found.simpleString(), wanted.simpleString()
    widens = any(narrow in order and wide in order[order.index(narrow) :] for order in _WIDENINGS)
    return widens or narrow == wide or isinstance(found, NullType)
