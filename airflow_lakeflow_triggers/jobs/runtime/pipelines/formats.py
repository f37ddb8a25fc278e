"""
Has Spark read files with no types applied.

Engines differ in how they infer and convert, and none here can rescue a value. So text is read as text, and
``fitting.py`` gives it its types.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as sf

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.pipelines.listing import LandedFile
from airflow_lakeflow_triggers.jobs.runtime.pipelines.raw_rows import (
    Hold,
    RawColumn,
    RawRows,
    count_where,
    first_file,
    unite,
)
from airflow_lakeflow_triggers.jobs.runtime.pipelines.reader_options import FileOptions
from airflow_lakeflow_triggers.jobs.runtime.spark.engine import Engine
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError
from airflow_lakeflow_triggers.jobs.runtime.spark.times import in_session_zone

_FEW_FILES = 16
_UNADDRESSABLE = frozenset("'?*[]\\")


def read_raw(
    engine: Engine,
    kind: str,
    files: Sequence[LandedFile],
    options: FileOptions,
    names: Sequence[str],
    hold: Hold,
) -> RawRows:
    """Read files of one format. If there are ``names``, a CSV file's columns take them by position."""

    def read(file: LandedFile) -> DataFrame:
        if kind == "csv":
            return _csv(engine, options, names, file)
        if kind == "binaryfile":
            return _load(engine, file, "binaryFile").withColumn("path", sf.lit(file.path))
        if kind == "parquet":
            return _load(engine, file, kind)
        return _load(
            engine, file, "text", wholetext=options.is_on("multiline" if kind == "json" else "wholetext")
        )

    # Text takes many passes to fit to a schema, and a copy spares each of them the cost of every file.
    is_copied = len(files) > _FEW_FILES and kind not in ("parquet", "binaryfile")
    rows = unite(files, read, hold if is_copied else None)
    if kind == "json":
        return _json(rows)
    if kind == "csv":
        _check_quotes(engine, files, options)
        null = sf.lit(options.given.get("nullvalue", ""))
        return RawRows(
            rows.frame, {name: RawColumn(sf.nullif(raw.value, null)) for name, raw in rows.columns.items()}
        )
    return rows


def _load(engine: Engine, file: LandedFile, source: str, **options: Any) -> DataFrame:
    frame: DataFrame = in_session_zone(engine.load([file.url], source, options))
    return frame


def _csv(engine: Engine, options: FileOptions, names: Sequence[str], file: LandedFile) -> DataFrame:
    escape = options.given.get("escape", "\\")
    frame = _load(
        engine,
        file,
        "csv",
        header=options.is_on("header", default=not options.schema),
        sep=_separator(options),
        quote=options.given.get("quote", '"'),
        multiLine=options.is_on("multiline"),
        allowTruncatedRows=True,
        # Sail drops every backslash between quotes if that is the escape. Spark drops only those before a quote.
        **({} if escape == "\\" else {"escape": escape}),
    )
    chosen = names or frame.columns
    positions = range(len(frame.columns))
    return frame.toDF(*(chosen[n] if n < len(chosen) and chosen[n] else f"_c{n}" for n in positions))


def _separator(options: FileOptions) -> str:
    return options.given.get("sep", ",").replace("\\t", "\t")


def _in_pattern(character: str) -> str:
    """Return a character as the regular expressions of every engine take it. None at all is taken for NUL."""
    code = ord(character[0]) if character else 0
    return rf"\x{{{code:x}}}"


def _check_quotes(engine: Engine, files: Sequence[LandedFile], options: FileOptions) -> None:
    """Refuse the uses of quotes which Databricks and Sail would each take apart in its own way."""
    quote, separator = _in_pattern(options.given.get("quote", '"')), _in_pattern(_separator(options))
    doubtful = {}
    if options.given.get("escape", "\\") == "\\":
        doubled = rf"[^{separator}\x{{feff}}]{quote}{quote}|{quote}{quote}[^{separator}]"
        doubtful[rf"\\{quote}|{doubled}"] = (
            "a quote inside a value",
            "Double such quotes, and set escape to '\"'.",
        )
    if not options.is_on("multiline"):
        whole = rf"(?:{quote}(?:[^{quote}]|{quote}{quote})*{quote}|[^{quote}{separator}][^{separator}]*|)"
        unclosed = rf"^(?:{whole}{separator})*{quote}(?:[^{quote}]|{quote}{quote})*$"
        doubtful[unclosed] = ("a line break inside a value", "Set multiLine to true.")
    found = [sf.col("value").rlike(pattern) for pattern in doubtful]
    # The engine takes the compression of all that it reads at once from one name.
    alike = defaultdict(list)
    for file in files:
        alike[PurePosixPath(file.path).suffix].append(file)
    for some in alike.values():
        try:
            counts = count_where(engine.load([file.url for file in some], "text", {}), found)
        except PySparkException:
            _lines(engine, some)  # This names the file that is not text.
            raise
        for count, (pattern, (what, remedy)) in zip(counts, doubtful.items(), strict=True):
            if count:
                lines = _lines(engine, some)
                path = first_file(lines.frame, lines.columns["value"].value.rlike(pattern))
                raise InexactError(f"{path}, which has {what},", remedy)


def _lines(engine: Engine, files: Sequence[LandedFile]) -> RawRows:
    return unite(files, lambda file: _load(engine, file, "text"))


def _json(texts: RawRows) -> RawRows:
    text = sf.regexp_replace(texts.columns["value"].value, r"^[\s\x{feff}]+", "")
    listed = sf.when(text.startswith("["), sf.from_json(text, "array<string>"))
    frame = texts.frame.filter(text != "").withColumn(
        "record", sf.explode(sf.coalesce(listed, sf.array(text)))
    )
    keys = sf.json_object_keys("record")
    if path := first_file(frame, keys.isNull()):
        remedy = "Mend it or move it away. If its records span lines, set multiLine to true."
        raise LakeflowError(f"{path} has a record that is not a JSON object. {remedy}")
    columns = {}
    for name in sorted(row[0] for row in frame.select(sf.explode(keys)).distinct().collect()):
        if not name or not _UNADDRESSABLE.isdisjoint(name):
            raise InexactError(f'The JSON key "{name}"', "Read the files as text.")
        path = f"$['{name}']"
        as_json = sf.to_json(sf.call_function("variant_get", sf.parse_json("record"), sf.lit(path)))
        columns[name] = RawColumn(sf.get_json_object("record", path), as_json)
    return RawRows(frame, columns)
