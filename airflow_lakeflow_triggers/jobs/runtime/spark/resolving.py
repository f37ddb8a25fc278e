"""Turns the names in a task's code into what the engine knows: paths, queries and temporary views."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from pyspark.errors import AnalysisException
from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from airflow_lakeflow_triggers.jobs.runtime.spark.corrected_sql import corrected_statement
from airflow_lakeflow_triggers.jobs.runtime.spark.engine import Engine
from airflow_lakeflow_triggers.jobs.runtime.spark.json_files import infer_json
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import (
    Edit,
    common_table,
    edited,
    literal,
    parse,
    quoted,
    span_of,
    tokens_of,
)
from airflow_lakeflow_triggers.jobs.runtime.spark.temporary_views import TemporaryViews
from airflow_lakeflow_triggers.jobs.runtime.spark.times import (
    in_session_zone,
    require_utc,
    with_casts,
    zoned_columns,
)
from airflow_lakeflow_triggers.jobs.runtime.warehouse import DEFAULT_SCHEMA, TableName, View, Warehouse

_FILE_FORMATS = ("delta", "parquet", "csv", "json", "text", "orc", "avro", "binaryfile")
_CURRENT = re.compile(r"current_(catalog|schema|database)", re.IGNORECASE)


@dataclass
class Namespace:
    """
    Where names are looked up.

    :param within: The views whose queries are being read, outermost first.
    """

    engine: Engine
    warehouse: Warehouse
    catalog: str
    schema: str = DEFAULT_SCHEMA
    within: tuple[TableName, ...] = ()

    def __post_init__(self) -> None:
        self.temporary_views = TemporaryViews(self.engine)

    def full_name(self, parts: Sequence[str]) -> TableName:
        """Return a table's name, with the current catalog and schema for those that it lacks."""
        if len(parts) > 3:
            raise AnalysisException(f"{'.'.join(parts)} has too many parts. Write catalog.schema.table.")
        implied = [self.catalog, self.schema][: 3 - len(parts)]
        return TableName(*(each.lower() for each in (*implied, *parts)))

    def schema_name(self, parts: Sequence[str]) -> tuple[str, str]:
        """Return a schema's catalog and name."""
        name = self.full_name([*parts, "_"])
        return name.catalog, name.schema

    def is_temporary(self, parts: Sequence[str]) -> bool:
        """Return whether a name is a temporary view's."""
        return len(parts) == 1 and parts[0].lower() in self.temporary_views

    def exists(self, parts: Sequence[str]) -> bool:
        """Return whether there is a table or view of a name."""
        if self.is_temporary(parts):
            return True
        name = self.full_name(parts)
        return self.warehouse.has_table(name) or self.warehouse.view(name) is not None

    def path_of(self, parts: Sequence[str]) -> str:
        """Return where a table is, or would be."""
        if _is_path(parts):
            return parts[1]
        name = self.full_name(parts)
        if self.warehouse.view(name):
            raise AnalysisException(f"[EXPECT_TABLE_NOT_VIEW] {name} is a view.")
        return self.warehouse.url_of(name)

    def existing_url(self, parts: Sequence[str]) -> str:
        """Return a table's URL for the engine."""
        path = self.path_of(parts)
        if not self.warehouse.holds_table(path):
            raise not_found(path if _is_path(parts) else self.full_name(parts))
        return self.warehouse.storage.table_for_engine(path)

    def read(self, parts: Sequence[str], options: Mapping[str, str]) -> Any:
        """Return the rows of a table or view."""
        if self.is_temporary(parts):
            return self.engine.read_view(self.temporary_views.engine_name(parts[0])).alias(parts[0])
        if not _is_path(parts) and self.warehouse.view(self.full_name(parts)):
            return self.query(f"SELECT * FROM {'.'.join(map(quoted, parts))}")
        return in_session_zone(self.engine.load([self.existing_url(parts)], "delta", options)).alias(
            parts[-1]
        )

    def query(self, sql: str) -> Any:
        """Return the rows of a query."""
        return self.engine.sql(self.resolve(sql))

    def resolve(self, sql: str, target: str | None = None) -> str:
        """
        Return a statement with each name replaced by what it stands for.

        :param target: What replaces the name of the table that an ``INSERT`` writes.
        """
        tree = parse(sql)
        edits = list(self._current_names(sql))
        for column in tree.find_all(exp.Column):
            if column.db and self._names_a_table(column, tree):
                edits.append(Edit(span_of(column.parts)[0], column.args["table"].meta["start"], ""))
        tables = [each for each in tree.find_all(exp.Table) if isinstance(each.this, exp.Identifier)]
        for table in tables:
            if target and table is tree.this.find(exp.Table):
                edits.append(Edit(*span_of(table.parts), target))
            elif not table.find_ancestor(exp.Hint):
                edits.append(Edit(*span_of(table.parts), self._source(table)))
        return corrected_statement(self.engine, with_casts(edited(sql, edits)))

    def _source(self, table: exp.Table) -> str:
        parts = [each.name for each in table.parts]
        # An alias would have to follow a version, whose end is not known.
        alias = "" if table.alias or table.args.get("version") else f" AS {quoted(table.name)}"
        if common := common_table(table):
            return quoted(common.alias)
        if self.is_temporary(parts):
            return self.temporary_views.engine_name(table.name) + alias
        if _is_path(parts):
            source = parts[0].lower()
            url = (
                self.existing_url(parts) if source == "delta" else self.warehouse.storage.for_engine(parts[1])
            )
            return self._files(table, source, url)
        name = self.full_name(parts)
        if view := self.warehouse.view(name):
            return f"({self._view_query(name, view)}\n){alias}"
        return self._files(table, "delta", self.existing_url(parts)) + alias

    def _files(self, table: exp.Table, source: str, url: str) -> str:
        """Return the SQL for the files that a table stands for."""
        if source == "json":
            view = f"lakeflow_json_{uuid4().hex}"
            self.engine.create_view(view, infer_json(self.engine, [url], {}))
            return view
        files, session = f"{source}.{quoted(url)}", self.engine.session
        columns = zoned_columns(session, self.engine.load([url], source, {}).schema)
        if not columns:
            return files
        is_changed = isinstance(table.parent, exp.Merge | exp.Update | exp.Delete) and table.arg_key == "this"
        if is_changed or table.args.get("version"):
            require_utc(session, "Changing a table with timestamps, or reading its past in SQL")
            return files
        return f"(SELECT {', '.join(columns)} FROM {files})"

    def _view_query(self, name: TableName, view: View) -> str:
        if name in self.within:
            raise AnalysisException(f"[RECURSIVE_VIEW] The view {name} reads itself.")
        inner = Namespace(self.engine, self.warehouse, view.catalog, view.schema, within=(*self.within, name))
        query = inner.resolve(view.query)
        if view.columns:
            return f"SELECT * FROM ({query}\n) AS named({', '.join(map(quoted, view.columns))})"
        return query

    def _current_names(self, sql: str) -> Iterator[Edit]:
        """Replace ``current_catalog()`` and its like, which the engine does not know."""
        tokens = tokens_of(sql)
        for word, opening, closing in zip(tokens, tokens[1:], tokens[2:], strict=False):
            found = _CURRENT.fullmatch(word.text)
            if found and opening.token_type == TokenType.L_PAREN:
                value = self.catalog if found[1].lower() == "catalog" else self.schema
                yield Edit(word.start, closing.end + 1, literal(value))

    @staticmethod
    def _names_a_table(column: exp.Column, tree: exp.Expression) -> bool:
        """Return whether a column is written as ``schema.table.column``, and is not a struct's field."""
        written = (column.db.lower(), column.table.lower())
        return any((each.db.lower(), each.name.lower()) == written for each in tree.find_all(exp.Table))


def not_found(name: object) -> Exception:
    """Return the error that Spark raises for a missing table, which code catches by its type and its tag."""
    return AnalysisException(f"[TABLE_OR_VIEW_NOT_FOUND] The table or view {name} cannot be found.")


def _is_path(parts: Sequence[str]) -> bool:
    return len(parts) == 2 and parts[0].lower() in _FILE_FORMATS and "/" in parts[1]
