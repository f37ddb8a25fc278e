"""Sends the reads of a pipeline's Python to the pipeline, whichever way that code came by its session."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol, Self
from unittest.mock import patch

from pyspark.sql import DataFrame
from pyspark.sql.connect.readwriter import DataFrameReader
from pyspark.sql.connect.session import SparkSession

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.pipelines.queries import is_query
from airflow_lakeflow_triggers.jobs.runtime.pipelines.reader_options import (
    FileOptions,
    check_stream_format,
    file_options,
    skips_changes,
)
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import (
    name_parts,
)


class Reads(Protocol):
    """What answers the reads."""

    def table(self, parts: list[str]) -> DataFrame | str:
        """Return a table's or a view's rows, or the name by which the engine knows it."""
        ...

    def table_stream(self, source: list[str] | str, *, skip_changes: bool) -> DataFrame:
        """Return the new rows of a table or a view, or of the Delta table at a path."""
        ...

    def files(self, options: FileOptions, *, streaming: bool) -> DataFrame:
        """Return the rows of some files."""
        ...

    def query(self, sql: str, args: Any = None) -> DataFrame:
        """Return the rows of a query."""
        ...


class Router:
    """Knows what answers the reads just now. If nothing does, they go to the engine."""

    def __init__(self) -> None:
        self.reads: Reads | None = None

    @contextmanager
    def to(self, reads: Reads | None) -> Iterator[None]:
        """Send reads there for a while."""
        outer, self.reads = self.reads, reads
        try:
            yield
        finally:
            self.reads = outer

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Stand in for the methods that read by name or as a stream."""
        engine_table, engine_sql = DataFrameReader.table, SparkSession.sql

        def table(reader: DataFrameReader, tableName: str) -> DataFrame:  # noqa: N803
            reads = self.reads
            with self.to(None):
                found = reads.table(name_parts(tableName)) if reads else tableName
                return engine_table(reader, found) if isinstance(found, str) else found

        def sql(session: SparkSession, sqlQuery: str, args: Any = None, **named: Any) -> DataFrame:  # noqa: N803
            reads = self.reads
            with self.to(None):
                if reads and is_query(sqlQuery) and not named:
                    return reads.query(sqlQuery, args)
                # This refuses those that are named.
                return engine_sql(session, sqlQuery, args, **named)

        with (
            patch.object(DataFrameReader, "table", table),
            patch.object(SparkSession, "sql", sql),
            patch.object(SparkSession, "readStream", property(lambda _: StreamReader(self))),
        ):
            yield


class StreamReader:
    """Stands for ``spark.readStream``."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._format = "delta"
        self._schema: Any = None
        self._options: dict[str, str] = {}

    def format(self, source: str) -> Self:
        self._format = source.lower()
        check_stream_format(source)
        return self

    def schema(self, schema: Any) -> Self:
        self._schema = schema
        return self

    def option(self, key: str, value: object) -> Self:
        return self.options(**{key: value})

    def options(self, **options: object) -> Self:
        self._options |= _as_text(options)
        return self

    def table(self, tableName: str) -> DataFrame:  # noqa: N803
        with self._reading() as reads:
            return reads.table_stream(name_parts(tableName), skip_changes=skips_changes(self._options))

    def load(
        self,
        path: str | None = None,
        format: str | None = None,  # noqa: A002
        schema: Any = None,
        **options: Any,
    ) -> DataFrame:
        written = self.format(format or self._format)._options | _as_text(options)
        path = written.pop("path", path)
        if not path:
            raise LakeflowError("load() has no path. Give it one.")
        with self._reading() as reads:
            if self._format == "delta":
                return reads.table_stream(path, skip_changes=skips_changes(written))
            return reads.files(file_options(path, written, schema or self._schema), streaming=True)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise InexactError(f"readStream.{name}()", 'Use format("cloudFiles").')

    @contextmanager
    def _reading(self) -> Iterator[Reads]:
        reads = self._router.reads
        assert reads is not None
        with self._router.to(None):
            yield reads


def _as_text(options: Mapping[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in options.items() if value is not None}
