"""The rows of many files as one frame, in which each row knows its file. Sail has no ``input_file_name()``."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf
from pyspark.sql.types import DataType

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.pipelines.listing import LandedFile
from airflow_lakeflow_triggers.jobs.runtime.spark.engine import Engine
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError

FILE = "__file"
"""The column that describes each row's file, in the shape of Databricks' ``_metadata``."""

Hold = Callable[[DataFrame], DataFrame]
"""Computes some rows once, and returns them."""

_FILES_PER_COPY, _PARTS_OF_A_COPY = 500, 8
_ESCAPED_IN_URLS = re.compile(r'[][ "#%<>?\\^`{|}]')
_FACTS = {
    "file_path": "string",
    "file_name": "string",
    "file_size": "bigint",
    "file_modification_time": "timestamp",
}
_PARTITIONS = "__partitions"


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


def no_rows(engine: Engine) -> RawRows:
    """Return what no files hold."""
    nothing = LandedFile("", "", 0, datetime.now(UTC), {})
    return RawRows(_with_file(_named(engine.session.range(0).select(*_describe(nothing)), 0)), {})


def unite(
    files: Sequence[LandedFile], read: Callable[[LandedFile], DataFrame], hold: Hold | None = None
) -> RawRows:
    """
    Read each file by itself, so that its columns are matched by name and its rows know their file.

    :param hold: What makes a copy of the rows. Without one, each file is a branch of every plan that uses them.
    """
    types: dict[str, DataType] = {}
    frames = {}
    for file in files:
        with _blaming(file):
            frames[file.path] = read(file)
            fields = frames[file.path].schema.fields
        for each in fields:
            if types.setdefault(each.name, each.dataType) != each.dataType:
                raise InexactError(f"{file.path}, whose {each.name} has another type than in earlier files,")
    aligned = [(file, _align(frames[file.path], types, file)) for file in files]
    starts = range(0, len(aligned), _FILES_PER_COPY)
    whole = union_all(
        [_checked(aligned[start : start + _FILES_PER_COPY], len(types), hold) for start in starts]
    )
    columns = {
        name: RawColumn(sf.col(f"c{n}"), fixed_type=kind) for n, (name, kind) in enumerate(types.items())
    }
    return RawRows(_with_file(whole), columns)


def _checked(frames: Sequence[tuple[LandedFile, DataFrame]], count: int, hold: Hold | None) -> DataFrame:
    """Return the rows of some files, which have this many columns, once all have been read."""
    rows = _named(union_all([frame for _, frame in frames]), count)
    try:
        # Else a copy would have as many files again, and Sail cannot write a bare union of literals.
        return hold(rows.repartition(_PARTS_OF_A_COPY)) if hold else _scanned(rows)
    except PySparkException:
        # The engine does not say which file it could not read.
        for file, frame in frames:
            with _blaming(file):
                _scanned(_named(frame, count))
        raise


def _scanned(frame: DataFrame) -> DataFrame:
    count_where(frame, [frame[0].isNull()])
    return frame


@contextmanager
def _blaming(file: LandedFile) -> Iterator[None]:
    try:
        yield
    except PySparkException as error:
        raise LakeflowError(f"{file.path} cannot be read ({error}). Mend it, or move it away.") from None


def _align(frame: DataFrame, types: Mapping[str, DataType], file: LandedFile) -> DataFrame:
    """Return a file's rows with all of these columns, and its description. Its own names may hold any character."""
    own = {name: f"c{index}" for index, name in enumerate(frame.columns)}
    values = [sf.col(own[name]) if name in own else sf.lit(None).cast(kind) for name, kind in types.items()]
    return frame.toDF(*own.values()).select(*values, *_describe(file))


def _describe(file: LandedFile) -> list[Column]:
    """Return what a row is told of its file and its folders. Names and types cost less after the union."""
    path = _ESCAPED_IN_URLS.sub(lambda found: f"%{ord(found[0]):02X}", file.path)
    facts = (path, path.rpartition("/")[2], file.size, file.modified)
    pairs = [sf.lit(each).cast("string") for pair in file.partitions.items() for each in pair]
    return [*map(sf.lit, facts), sf.create_map(*pairs).cast("map<string,string>")]


def _named(described: DataFrame, count: int) -> DataFrame:
    """Name the columns of described rows, of which some are the files' own."""
    return described.toDF(*(f"c{index}" for index in range(count)), *_FACTS, _PARTITIONS)


def _with_file(named: DataFrame) -> DataFrame:
    """Gather what is known of each row's file into one column."""
    facts = (sf.col(name).cast(kind).alias(name) for name, kind in _FACTS.items())
    return named.withColumn(FILE, sf.struct(*facts)).drop(*_FACTS)
