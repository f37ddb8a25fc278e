"""
Replaces the calls of PySpark that take a table's name or a path with ones that go through the warehouse.

They are replaced on the classes, as DataFrames make their own writers.
"""

# PySpark chose the names of these methods and their arguments.
# ruff: noqa: A002, N802, N803

from typing import Any, NoReturn

from pyspark.sql import catalog as described
from pyspark.sql.connect import functions, plan
from pyspark.sql.connect.conf import RuntimeConf
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.expressions import SQLExpression
from pyspark.sql.connect.readwriter import DataFrameReader, DataFrameWriter
from pyspark.sql.connect.session import SparkSession

from airflow_lakeflow_triggers.jobs.runtime.spark import statements
from airflow_lakeflow_triggers.jobs.runtime.spark.corrected_plans import correcting
from airflow_lakeflow_triggers.jobs.runtime.spark.definitions import check_property, require_location
from airflow_lakeflow_triggers.jobs.runtime.spark.reads import read_paths
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import (
    REFUSED_ATTRIBUTES,
    InexactError,
    check_option,
    check_setting,
)
from airflow_lakeflow_triggers.jobs.runtime.spark.resolving import Namespace
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import name_parts, quoted
from airflow_lakeflow_triggers.jobs.runtime.spark.times import FROM_NUMBERS, casting, with_casts
from airflow_lakeflow_triggers.jobs.runtime.spark.writes import check_csv_quotes, write_delta

_SET, _EXPRESSION = RuntimeConf.set, SQLExpression.__init__
_PLANS: dict[Any, Any] = {
    step: step.plan
    for step in (plan.Project, plan.WithColumns, plan.Filter, plan.Aggregate, plan.Sort, plan.Join)
}


def use_warehouse(names: Namespace) -> None:
    """Send every name and path that this process gives PySpark through a namespace."""

    def sql(_: Any, sqlQuery: str, args: Any = None, **frames: Any) -> Any:
        if frames:
            raise InexactError("spark.sql() with {names}", "Use a temporary view, or args.")
        return statements.run_statement(names, sqlQuery, args)

    def set_conf(conf: Any, key: str, value: Any) -> None:
        check_setting(key, value)
        _SET(conf, key, value)

    replacements: dict[Any, dict[str, Any]] = {
        SparkSession: {"sql": sql, "catalog": WarehouseCatalog(names), "readStream": _refused("readStream")},
        SQLExpression: {"__init__": lambda expression, expr: _EXPRESSION(expression, with_casts(expr))},
        functions: {name: casting(getattr(functions, name)) for name in FROM_NUMBERS},
        **{step: {"plan": correcting(make_plan)} for step, make_plan in _PLANS.items()},
        RuntimeConf: {"set": set_conf},
        DataFrameReader: _reader_methods(names),
        DataFrameWriter: _writer_methods(names),
        DataFrame: {
            "createTempView": lambda frame, name: names.temporary_views.add(name, frame, replace=False),
            "createOrReplaceTempView": lambda frame, name: names.temporary_views.add(
                name, frame, replace=True
            ),
            "writeTo": lambda frame, table: TableWriter(names, frame, table),
            "writeStream": _refused("writeStream"),
            "mergeInto": _refused("mergeInto"),
        },
    }
    for kind, methods in replacements.items():
        for name, method in methods.items():
            setattr(kind, name, method)


def _refused(name: str) -> property:
    def refuse(_: Any) -> NoReturn:
        raise InexactError(name, REFUSED_ATTRIBUTES[name])

    return property(refuse)


def _given(options: dict[str, Any]) -> dict[str, str]:
    return {name: value for name, value in options.items() if value is not None}


def _reader_methods(names: Namespace) -> dict[str, Any]:
    def load(reader: Any, path: Any = None, format: Any = None, schema: Any = None, **more: Any) -> Any:
        if schema is not None:
            reader.schema(schema)
        options = _given(reader.options(**more)._options)
        path = options.pop("path", path)
        source = (format or reader._format or "delta").lower()
        if not path:
            raise InexactError(f"Reading {source} without a path")
        return read_paths(names, [path] if isinstance(path, str) else path, source, options, reader._schema)

    def table(reader: Any, tableName: str) -> Any:
        options = _given(reader._options)
        for name, value in options.items():
            check_option(name, value)
        return names.read(name_parts(tableName), options)

    return {"load": load, "table": table}


def _writer_methods(names: Namespace) -> dict[str, Any]:
    def rows_of(writer: Any) -> Any:
        return DataFrame(writer._df, writer._spark)

    def save(
        writer: Any,
        path: Any = None,
        format: Any = None,
        mode: Any = None,
        partitionBy: Any = None,
        **more: Any,
    ) -> None:
        write = writer.mode(mode).options(**more)._write
        if partitionBy is not None:
            writer.partitionBy(partitionBy)
        options = _given(write.options)
        path = options.pop("path", path)
        source, mode = (format or write.source or "delta").lower(), (write.mode or "error").lower()
        if not path or write.bucket_cols:
            raise InexactError(f"Writing {source} in buckets, or without a path,")
        if source == "delta":
            write_delta(names, rows_of(writer), path, mode, write.partitioning_cols, options)
            return
        for name, value in options.items():
            check_option(name, value, source)
        if source == "csv":
            check_csv_quotes(rows_of(writer), write.partitioning_cols, options)
        url = names.warehouse.storage.for_engine(path)
        names.engine.save(rows_of(writer), url, source, mode, write.partitioning_cols, options)

    def save_as_table(writer: Any, name: str, format: Any = None, *args: Any, **more: Any) -> None:
        source = (format or writer._write.source or "delta").lower()
        if source != "delta":
            raise InexactError(f"A {source} table", "Make it a Delta table.")
        parts = name_parts(name)
        if location := more.get("path") or writer._write.options.get("path"):
            require_location(names, names.full_name(parts), location)
        save(writer, names.path_of(parts), source, *args, **more)

    def insert_into(writer: Any, tableName: str, overwrite: bool | None = None) -> None:
        parts, frame = name_parts(tableName), rows_of(writer)
        columns = names.read(parts, {}).schema
        by_position = frame.toDF(*columns.names)
        cast = by_position.select(
            *(by_position[quoted(each.name)].cast(each.dataType).alias(each.name) for each in columns)
        )
        overwrites = writer._write.mode == "overwrite" if overwrite is None else overwrite
        mode = "overwrite" if overwrites else "append"
        write_delta(names, cast, names.path_of(parts), mode, (), _given(writer._write.options))

    return {"save": save, "saveAsTable": save_as_table, "insertInto": insert_into}


class TableWriter:
    """What ``DataFrame.writeTo`` returns."""

    def __init__(self, names: Namespace, frame: Any, table: str) -> None:
        self._names = names
        self._table = table
        self._writer = frame.write

    def using(self, provider: str) -> "TableWriter":
        self._writer.format(provider)
        return self

    def option(self, key: str, value: Any) -> "TableWriter":
        return self.options(**{key: value})

    def options(self, **options: Any) -> "TableWriter":
        self._writer.options(**options)
        return self

    def tableProperty(self, name: str, value: str) -> "TableWriter":
        check_property(name, value)
        return self

    def partitionedBy(self, *columns: str) -> "TableWriter":
        if not all(isinstance(each, str) for each in columns):
            raise InexactError("partitionedBy() with an expression", "Give the columns' names.")
        self._writer.partitionBy(*columns)
        return self

    def create(self) -> None:
        self._writer.saveAsTable(self._table)

    def createOrReplace(self) -> None:
        self._writer.saveAsTable(self._table, mode="overwrite", overwriteSchema=True)

    def replace(self) -> None:
        self._names.existing_url(name_parts(self._table))
        self.createOrReplace()

    def append(self) -> None:
        self._names.existing_url(name_parts(self._table))
        self._writer.saveAsTable(self._table, mode="append")

    def __getattr__(self, name: str) -> NoReturn:
        raise InexactError(f"writeTo().{name}()", "Use write.saveAsTable(), with the option replaceWhere.")


class WarehouseCatalog:
    """``spark.catalog``."""

    def __init__(self, names: Namespace) -> None:
        self._names = names

    def currentCatalog(self) -> str:
        return self._names.catalog

    def currentDatabase(self) -> str:
        return self._names.schema

    def setCurrentCatalog(self, name: str) -> None:
        statements.use_catalog(self._names, name)

    def setCurrentDatabase(self, name: str) -> None:
        statements.use_schema(self._names, name)

    def databaseExists(self, name: str) -> bool:
        return self._names.warehouse.exists(*self._names.schema_name(name_parts(name)))

    def tableExists(self, tableName: str, dbName: str | None = None) -> bool:
        return self._names.exists(name_parts(f"{dbName}.{tableName}" if dbName else tableName))

    def listTables(self, dbName: str | None = None) -> list[described.Table]:
        tables = []
        for name in statements.tables_in(self._names, dbName):
            kind = "VIEW" if self._names.warehouse.view(name) else "MANAGED"
            tables.append(described.Table(name.table, name.catalog, [name.schema], None, kind, False))
        temporary = self._names.temporary_views
        return [*tables, *(described.Table(name, None, [], None, "TEMPORARY", True) for name in temporary)]

    def dropTempView(self, name: str) -> bool:
        return self._names.temporary_views.drop(name)

    def refreshTable(self, name: str) -> None:
        """Do nothing: no table is cached."""

    def clearCache(self) -> None:
        """Do nothing: no table is cached."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise InexactError(f"spark.catalog.{name}()", "Use spark.sql().")
