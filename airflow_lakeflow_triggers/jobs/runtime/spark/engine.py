"""The engine's own calls, which know paths and temporary views, but no table's name."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.readwriter import DataFrameReader, DataFrameWriter
from pyspark.sql.connect.session import SparkSession

# Taken when this is imported, which is before they are replaced.
_SQL, _LOAD, _SAVE = SparkSession.sql, DataFrameReader.load, DataFrameWriter.save
_TABLE, _CREATE_VIEW = DataFrameReader.table, DataFrame.createOrReplaceTempView


class Engine:
    """A session, as PySpark made it."""

    def __init__(self, session: Any) -> None:
        self.session = session

    def sql(self, text: str) -> Any:
        """Run a command, or plan a query."""
        return _SQL(self.session, text)

    def rows(self, rows: Sequence[Sequence[object]] = (), columns: str = "result string") -> Any:
        """Return some rows as the result of a statement."""
        return self.session.createDataFrame(rows, columns)

    def load(self, urls: list[str], source: str, options: Mapping[str, str], schema: str = "") -> Any:
        """Return the rows of some files, or of a Delta table."""
        return _LOAD(DataFrameReader(self.session), urls, source, schema or None, **options)

    def save(
        self,
        frame: Any,
        url: str,
        source: str,
        mode: str,
        partitions: Sequence[str],
        options: Mapping[str, str],
    ) -> None:
        """Write rows to a path."""
        # Spark makes every column nullable. Sail does not, and then reads zeros where a file lacks a column.
        if source in ("delta", "parquet"):
            frame = frame.unionAll(self.session.createDataFrame([], frame.schema.toNullable()))
        _SAVE(frame.write, url, source, mode, list(partitions) or None, **options)

    def create_view(self, name: str, frame: Any) -> None:
        """Create or replace a temporary view."""
        _CREATE_VIEW(frame, name)

    def read_view(self, name: str) -> Any:
        """Return the rows of a temporary view."""
        return _TABLE(DataFrameReader(self.session), name)

    @contextmanager
    def scratch_name(self) -> Iterator[str]:
        """Lend a name for a statement that takes no path. Dropping such a table leaves its files."""
        name = f"lakeflow_{uuid4().hex}"
        try:
            yield name
        finally:
            self.sql(f"DROP TABLE IF EXISTS {name}")
