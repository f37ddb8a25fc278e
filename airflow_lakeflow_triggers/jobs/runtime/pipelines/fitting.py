"""Auto Loader's schema: how it is inferred and evolves, and what is rescued when a value does not fit it."""

import json
from collections.abc import Sequence
from typing import cast

from pyspark.sql import Column
from pyspark.sql import functions as sf
from pyspark.sql import types as st

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.pipelines import nesting
from airflow_lakeflow_triggers.jobs.runtime.pipelines.raw_rows import (
    FILE,
    RawColumn,
    RawRows,
    count_where,
    first_file,
)
from airflow_lakeflow_triggers.jobs.runtime.pipelines.reader_options import FileOptions
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError

Types = dict[str, st.DataType]

_NESTED = (st.StructType, st.ArrayType, st.MapType)
_TIMES = (st.TimestampType, st.TimestampNTZType)
_WHOLE_NUMBER = r"^[+-]?\d+$"
_WIDE = (st.LongType(), st.DecimalType(38, 0), st.DoubleType(), st.BooleanType())
_TEXT_CANDIDATES = (st.NullType(), st.IntegerType(), *_WIDE, st.DateType(), st.TimestampType())
_JSON_CANDIDATES = (st.NullType(), *_WIDE, st.StructType(), st.ArrayType(st.NullType()))


def types_of(schema: st.StructType | str | None) -> Types:
    """Return the type of each column of a schema."""
    parsed = st.StructType.fromDDL(schema) if schema and isinstance(schema, str) else schema
    return (
        {each.name: nesting.loosened(each.dataType) for each in parsed}
        if isinstance(parsed, st.StructType)
        else {}
    )


class Fitter:
    """Gives types to the rows of some files."""

    def __init__(self, rows: RawRows, options: FileOptions) -> None:
        self._frame, self._raw = rows
        self._options = options

    def evolve(self, known: Types) -> Types:
        """Return the schema for these rows, given the one for earlier rows. That is empty for the first."""
        new = self._new_names(known)
        if new and known and self._options.evolution == "failonnewcolumns":
            path = first_file(self._frame, self._raw[new[0]].value.isNotNull()) or "a file"
            raise LakeflowError(
                f"{path} has the new column {new[0]}. Add it to the schema, or move the file."
            )
        schema = dict(known)
        if not known or self._options.evolution == "addnewcolumns":
            schema |= self._infer(new)
        hints = {} if self._options.schema else types_of(self._options.given.get("schemahints"))
        spelling = {name.lower(): name for name in schema}
        hints = {spelling.get(name.lower(), name): kind for name, kind in hints.items()}
        return {
            name: self._widen(name, kind, is_hinted=name in hints) for name, kind in (schema | hints).items()
        }

    def columns(self, schema: Types) -> list[Column]:
        """Return the columns of a schema."""
        values = {
            name: self._convert(self._raw[name], kind) for name, kind in schema.items() if name in self._raw
        }
        return [values.get(name, sf.lit(None)).cast(kind).alias(name) for name, kind in schema.items()]

    def rescued(self, schema: Types) -> Column:
        """Return a JSON object of the values that :meth:`columns` leaves out, or null if there are none."""
        members = []
        for name, raw in self._raw.items():
            is_lost = raw.value.isNotNull()
            if name in schema:
                is_lost &= self._convert(raw, schema[name]).isNull()
            text = _to_json(raw.value) if raw.as_json is None else raw.as_json
            members.append(
                sf.when(is_lost, sf.concat(sf.lit(f"{json.dumps(name, ensure_ascii=False)}:"), text))
            )
        lost = sf.nullif(sf.concat_ws(",", sf.lit(None).cast("string"), *members), sf.lit(""))
        path = _to_json(sf.col(f"{FILE}.file_path"))
        return sf.concat(sf.lit("{"), lost, sf.lit(',"_file_path":'), path, sf.lit("}"))

    def _new_names(self, known: Types) -> list[str]:
        """Return the columns that a schema lacks. Of names that differ only in case, the first is the column."""
        by_lower: dict[str, str] = {}
        for name in (*known, *self._raw):
            by_lower.setdefault(name.lower(), name)
        return [name for name in by_lower.values() if name not in known]

    def _infer(self, names: list[str]) -> Types:
        """Give each column the first type that all of its values suggest. One pass over the rows tries them all."""
        trials = [(name, kind) for name in names for kind in self._candidates(self._raw[name])]
        objections = [
            self._raw[name].value.isNotNull() & ~self._suggests(self._raw[name], kind)
            for name, kind in trials
        ]
        chosen: Types = {}
        for (name, kind), count in zip(trials, count_where(self._frame, objections), strict=True):
            if not count:
                chosen.setdefault(name, kind)
        types = {name: self._complete(self._raw[name], chosen.get(name, st.StringType())) for name in names}
        return {name: kind for name, kind in types.items() if kind is not None}

    def _candidates(self, raw: RawColumn) -> Sequence[st.DataType]:
        if raw.fixed_type is not None or not self._options.is_on("infercolumntypes"):
            return ()
        return _TEXT_CANDIDATES if raw.as_json is None else _JSON_CANDIDATES

    def _complete(self, raw: RawColumn, kind: st.DataType) -> st.DataType | None:
        """Fill in what a candidate leaves open."""
        if raw.fixed_type is not None:
            return raw.fixed_type
        if isinstance(kind, st.DecimalType):
            digits = sf.length(sf.regexp_replace(raw.value, r"^[+-]?0*", ""))
            return st.DecimalType(self._frame.agg(sf.max(digits)).collect()[0][0], 0)
        return nesting.settled(self._seen(raw, kind) if isinstance(kind, _NESTED) else kind)

    def _suggests(self, raw: RawColumn, kind: st.DataType) -> Column:
        """Return whether a value has a type's own look. More values can be converted than have that."""
        if isinstance(kind, st.NullType):
            return sf.lit(False)
        if isinstance(kind, _NESTED):
            return _has_brackets(raw, kind)
        looks = sf.lit(True) if raw.as_json is None else ~raw.as_json.startswith('"')
        if isinstance(kind, st.DecimalType):
            looks &= raw.value.rlike(_WHOLE_NUMBER)
        if isinstance(kind, st.DateType | st.TimestampType) and not self._time_format(kind):
            looks = raw.value.rlike(r"^\d{4}-\d\d?(-\d\d?)?" + ("$" if isinstance(kind, st.DateType) else ""))
        return looks & self._convert(raw, kind).isNotNull()

    def _seen(self, raw: RawColumn, kind: st.DataType) -> st.DataType:
        texts = self._frame.filter(_has_brackets(raw, kind)).select(raw.value).distinct()
        return nesting.type_of_all(json.loads(row[0]) for row in texts.toLocalIterator())

    def _widen(self, name: str, kind: st.DataType, *, is_hinted: bool) -> st.DataType:
        """Add the new fields of a nested column. Databricks can rescue part of a value, which is not done here."""
        raw = self._raw.get(name)
        if raw and raw.fixed_type is not None and nesting.loosened(raw.fixed_type) != nesting.loosened(kind):
            raise InexactError(
                f"Reading {name} as {kind.simpleString()} from {raw.fixed_type.simpleString()}"
            )
        if not raw or raw.as_json is None or not isinstance(kind, _NESTED):
            return kind
        refusal = InexactError(
            f"A value inside {name} that does not fit {kind.simpleString()}",
            "Make the column a string with schemaHints, and run a full refresh.",
        )
        try:
            wider = nesting.widened(kind, self._seen(raw, kind))
        except nesting.MisfitError:
            raise refusal from None
        if self._options.evolution == "addnewcolumns" and not is_hinted:
            return wider
        if wider != kind and (self._options.rescue_column or self._options.evolution != "none"):
            raise refusal
        return kind

    def _time_format(self, kind: st.DataType) -> str | None:
        return self._options.given.get("dateformat" if isinstance(kind, st.DateType) else "timestampformat")

    def _convert(self, raw: RawColumn, kind: st.DataType) -> Column:
        """Return a value in a type, or null where Spark's readers would not take it. A cast is more lenient."""
        text = raw.value
        if raw.fixed_type is not None or isinstance(kind, st.StringType):
            return text
        if isinstance(kind, _NESTED):
            texts = sf.from_json(text, cast("st.StructType", nesting.loosened(kind, st.StringType())))
            return sf.when(_has_brackets(raw, kind), texts.cast(kind))
        is_bare = sf.lit(True) if raw.as_json is None else ~raw.as_json.startswith('"')
        if isinstance(kind, (st.DateType, *_TIMES)):
            written = self._time_format(kind)
            time = (sf.try_to_timestamp(text, sf.lit(written)) if written else text).try_cast(kind)
            if raw.as_json is None:
                return time
            seconds = sf.timestamp_seconds(text.try_cast("bigint")) if kind == st.TimestampType() else None
            return sf.when(is_bare, seconds).otherwise(time)
        if isinstance(kind, st.BooleanType):
            return sf.when(is_bare & sf.lower(text).isin("true", "false"), text.try_cast(kind))
        if isinstance(kind, st.IntegralType):
            return sf.when(is_bare & text.rlike(_WHOLE_NUMBER), text.try_cast(kind))
        if isinstance(kind, st.DecimalType):
            return sf.regexp_replace(text, ",", "").try_cast(kind)
        if isinstance(kind, st.FractionalType):
            return sf.when(is_bare | text.isin("NaN", "Infinity", "-Infinity"), text.try_cast(kind))
        raise InexactError(f"Reading text as {kind.simpleString()}", "Read it as a string, and convert that.")


def _has_brackets(raw: RawColumn, kind: st.DataType) -> Column:
    if raw.as_json is None:
        raise LakeflowError(f"only JSON can be read as {kind.simpleString()}. Read the column as a string.")
    return raw.as_json.startswith("[" if isinstance(kind, st.ArrayType) else "{")


def _to_json(value: Column) -> Column:
    return sf.regexp_replace(sf.to_json(sf.array(value)), r"^\[|\]$", "")
