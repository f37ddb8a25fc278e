"""
Has Spark read files with no types applied.

Engines differ in how they infer and convert, and none here can rescue a value. So text is read as text, and
``fitting.py`` gives it its types.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf
from pyspark.sql.types import DataType

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.pipelines.listing import LandedFile
from airflow_lakeflow_triggers.jobs.runtime.pipelines.reader_options import FileOptions
from airflow_lakeflow_triggers.jobs.runtime.spark.engine import Engine
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError
from airflow_lakeflow_triggers.jobs.runtime.spark.times import in_session_zone

FILE = "__file"
"""The column that describes each row's file, in the shape of Databricks' ``_metadata``."""

_ESCAPED_IN_URLS = re.compile(r'[][ "#%<>?\\^`{|}]')
_PARTITIONS = "__partitions"
_UNADDRESSABLE = frozenset("'?*[]\\")


class RawColumn(NamedTuple):
    """
    One column of some files.

    :param as_json: The value as its JSON file has it, which tells ``1`` from ``"1"``.
    :param fixed_type: The value's type, if the format has types. Otherwise the value is text.
    """

    value: Column
    as_json: Column | None = None
    fixed_type: DataType | None = None


class RawRows(NamedTuple):
    """The rows of some files, and how to get each column from them."""

    frame: DataFrame
    columns: dict[str, RawColumn]


def union_all(frames: Sequence[DataFrame]) -> DataFrame:
    """Unite frames by position, in a balanced tree: a chain of thousands is too deep a plan."""
    if len(frames) == 1:
        return frames[0]
    half = len(frames) // 2
    return union_all(frames[:half]).union(union_all(frames[half:]))


def partition_column(name: str) -> Column:
    """Return the value that each row's folders give a name."""
    return sf.try_element_at(_PARTITIONS, sf.lit(name))


def read_raw(
    engine: Engine, kind: str, files: Sequence[LandedFile], options: FileOptions, names: Sequence[str]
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

    rows = _unite(files, read)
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


def _unite(files: Sequence[LandedFile], read: Callable[[LandedFile], DataFrame]) -> RawRows:
    """Read each file by itself, so that its columns are matched by name and its rows know their file."""
    types: dict[str, DataType] = {}
    frames = {}
    for file in files:
        with _blaming(file):
            frames[file.path] = read(file)
            fields = frames[file.path].schema.fields
        for each in fields:
            if types.setdefault(each.name, each.dataType) != each.dataType:
                raise InexactError(f"{file.path}, whose {each.name} has another type than in earlier files,")
    aligned = [_align(frames[file.path], types).select("*", *describe(file)) for file in files]
    whole = union_all(aligned)
    try:
        _scan(whole)
    except PySparkException:
        # The engine does not say which file it could not read.
        for file, frame in zip(files, aligned, strict=True):
            with _blaming(file):
                _scan(frame)
        raise
    columns = {
        name: RawColumn(sf.col(f"c{n}"), fixed_type=kind) for n, (name, kind) in enumerate(types.items())
    }
    return RawRows(whole, columns)


def _align(frame: DataFrame, types: Mapping[str, DataType]) -> DataFrame:
    """Return a file's rows with all of these columns, numbered. A file's own names may hold any character."""
    own = {name: f"c{index}" for index, name in enumerate(frame.columns)}
    values = [sf.col(own[name]) if name in own else sf.lit(None).cast(kind) for name, kind in types.items()]
    return frame.toDF(*own.values()).select(*(value.alias(f"c{index}") for index, value in enumerate(values)))


def _scan(frame: DataFrame) -> None:
    count_where(frame, [frame[0].isNull()])


@contextmanager
def _blaming(file: LandedFile) -> Iterator[None]:
    try:
        yield
    except PySparkException as error:
        raise LakeflowError(f"{file.path} cannot be read ({error}). Mend it, or move it away.") from None


def describe(file: LandedFile) -> tuple[Column, Column]:
    """Return the columns that tell a row of its file and its folders."""
    path = _ESCAPED_IN_URLS.sub(lambda found: f"%{ord(found[0]):02X}", file.path)
    metadata = sf.struct(
        sf.lit(path).alias("file_path"),
        sf.lit(path.rpartition("/")[2]).alias("file_name"),
        sf.lit(file.size).cast("bigint").alias("file_size"),
        sf.lit(file.modified).alias("file_modification_time"),
    )
    pairs = [sf.lit(each).cast("string") for pair in file.partitions.items() for each in pair]
    return metadata.alias(FILE), sf.create_map(*pairs).cast("map<string,string>").alias(_PARTITIONS)


def count_where(frame: DataFrame, conditions: Sequence[Column]) -> list[int]:
    """Return how many rows meet each condition, from one pass."""
    if not conditions:
        return []
    # Named first, because Sail takes aggregates that print alike for duplicates.
    flags = frame.select(*(each.alias(f"c{index}") for index, each in enumerate(conditions)))
    return list(flags.agg(*(sf.count_if(f"c{index}") for index in range(len(conditions)))).collect()[0])


def first_file(frame: DataFrame, condition: Column) -> str | None:
    """Return the path of a file that has a row which meets a condition."""
    found = frame.filter(condition).select(f"{FILE}.file_path").first()
    return found[0] if found else None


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
    if doubtful:
        lines = union_all([_load(engine, each, "text").select("value", *describe(each)) for each in files])
        for pattern, (what, remedy) in doubtful.items():
            if path := first_file(lines, sf.col("value").rlike(pattern)):
                raise InexactError(f"{path}, which has {what},", remedy)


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
