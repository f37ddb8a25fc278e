"""Reads files by path, with the columns and types that Spark would give them."""

from collections.abc import Mapping
from typing import Any

from pyspark.sql import functions as sf

from airflow_lakeflow_triggers.jobs.runtime.spark.globs import urls_to_read
from airflow_lakeflow_triggers.jobs.runtime.spark.json_files import infer_json
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError, check_option
from airflow_lakeflow_triggers.jobs.runtime.spark.resolving import Namespace
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import quoted
from airflow_lakeflow_triggers.jobs.runtime.spark.times import in_session_zone


def read_paths(
    names: Namespace, paths: list[str], source: str, options: Mapping[str, str], schema: str
) -> Any:
    """Return the rows of some files, or of the Delta table at a path."""
    for name, value in options.items():
        check_option(name, value, source)
    storage = names.warehouse.storage
    urls = [url for path in paths for url in urls_to_read(storage, path)]
    if source == "delta":
        urls = list(map(storage.table_for_engine, paths))
    if source == "csv" and options.get("escape", "\\") == "\\":
        # That is Spark's default. Sail would drop either none of the backslashes between quotes, or all.
        options = {name: value for name, value in options.items() if name != "escape"}
        if names.engine.load(urls, "text", {}).filter(sf.col("value").contains('\\"')).take(1):
            raise InexactError(
                'CSV with \\" in it', "Double such quotes, and set the option escape to a quote."
            )
    if source == "json" and not schema:
        return infer_json(names.engine, urls, options)
    frame = names.engine.load(urls, source, options, schema)
    if source in ("delta", "parquet"):
        return in_session_zone(frame)
    if schema:
        return frame
    infers = any(name.lower() == "inferschema" and value.lower() == "true" for name, value in options.items())
    return _with_sparks_types(frame) if source == "csv" and infers else frame


def _with_sparks_types(frame: Any) -> Any:
    """Give inferred columns the types that Spark infers: ``int`` where all values fit, and times with a zone."""
    types = dict(frame.dtypes)
    casts = {name: "timestamp" for name, kind in types.items() if kind == "timestamp_ntz"}
    casts |= {name: "string" for name, kind in types.items() if kind == "void"}
    if whole := [name for name, kind in types.items() if kind == "bigint"]:
        fits = frame.agg(*(sf.bool_and(sf.col(quoted(name)).between(-(2**31), 2**31 - 1)) for name in whole))
        casts |= {name: "int" for name, is_small in zip(whole, fits.first(), strict=True) if is_small}
    return (
        frame.withColumns({name: sf.col(quoted(name)).cast(kind) for name, kind in casts.items()})
        if casts
        else frame
    )
