"""``CREATE`` and ``DROP`` of tables and views."""

from collections.abc import Sequence
from typing import Any

from pyspark.errors import AnalysisException
from sqlglot import exp

from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError
from airflow_lakeflow_triggers.jobs.runtime.spark.resolving import Namespace, not_found
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import DIALECT, literal, query_after_as, quoted
from airflow_lakeflow_triggers.jobs.runtime.spark.writes import write_delta
from airflow_lakeflow_triggers.jobs.runtime.warehouse import TableName, View

_WITHOUT_EFFECT_ON_ROWS = (exp.SchemaCommentProperty, exp.ClusterProperty)
_KEYS = (exp.PrimaryKey, exp.ForeignKey, exp.PrimaryKeyColumnConstraint, exp.Reference)
_PROPERTIES_WITH_EFFECT = ("delta.enablechangedatafeed", "delta.appendonly", "delta.constraints.")


def parts_of(node: Any) -> list[str]:
    """Return the parts of the name of the table that a statement is about."""
    return [each.name for each in node.find(exp.Table).parts]


def require_location(names: Namespace, name: TableName, location: str) -> None:
    """Refuse to keep a table where neither other tasks nor ``table_update`` would look for it."""
    locate = names.warehouse.storage.locate
    if locate(location)[0].rstrip("/") != locate(names.warehouse.url_of(name))[0].rstrip("/"):
        remedy = f'Give "{name}" that location under tables in lakeflow.yml, or leave the location out.'
        raise InexactError("A table at a location that the settings do not know", remedy)


def create_view(names: Namespace, tree: exp.Create, sql: str) -> None:
    """Create a view that lasts, or a temporary one."""
    if tree.expression is None or tree.find(exp.GlobalProperty):
        raise InexactError("A global view, or one over files,", "Write CREATE TEMPORARY VIEW ... AS SELECT.")
    parts, query = parts_of(tree.this), query_after_as(sql)
    columns = tuple(each.name for each in tree.this.expressions)
    if tree.find(exp.TemporaryProperty):
        frame = names.query(query)
        frame = frame.toDF(*columns) if columns else frame
        names.temporary_views.add(parts[-1], frame, replace=bool(tree.args.get("replace")))
        return
    name = names.full_name(parts)
    if names.warehouse.has_table(name):
        raise AnalysisException(f"[EXPECT_VIEW_NOT_TABLE] {name} is a table.")
    if names.warehouse.view(name) and not _may_replace(tree, name):
        return
    # Without this task's temporary views, which the next would lack.
    Namespace(names.engine, names.warehouse, names.catalog, names.schema, within=(name,)).query(query).schema  # noqa: B018
    names.warehouse.save_view(name, View(query, names.catalog, names.schema, columns))


def create_table(names: Namespace, tree: exp.Create, sql: str) -> None:
    """Create a Delta table, empty or from a query."""
    parts = parts_of(tree.this)
    name, path = names.full_name(parts), names.path_of(parts)
    partitions = _read_clauses(names, tree, name)
    columns = _columns(
        [*tree.this.expressions, *(each for each in partitions if isinstance(each, exp.ColumnDef))]
    )
    if names.warehouse.holds_table(path):
        only_registers = not columns and not tree.expression
        if only_registers or not _may_replace(tree, name):
            return
    if tree.expression:
        if columns:
            raise InexactError("CREATE TABLE with both columns and a query", "Create it, and then INSERT.")
        frame, by = names.query(query_after_as(sql)), [each.name for each in partitions]
        mode = "overwrite" if tree.args.get("replace") else "error"
        write_delta(names, frame, path, mode, by, {"overwriteSchema": "true"} if mode == "overwrite" else {})
        return
    layout = f"PARTITIONED BY ({', '.join(quoted(each.name) for each in partitions)})" if partitions else ""
    url = literal(names.warehouse.storage.table_for_engine(path))
    verb = "CREATE OR REPLACE" if tree.args.get("replace") else "CREATE"
    with names.engine.scratch_name() as scratch:
        names.engine.sql(f"{verb} TABLE {scratch} ({', '.join(columns)}) USING delta {layout} LOCATION {url}")
    names.temporary_views.refresh()


def drop(names: Namespace, parts: Sequence[str], kind: str, *, if_exists: bool) -> None:
    """Drop a table or a view, with its files."""
    if names.is_temporary(parts):
        names.temporary_views.drop(parts[0])
        return
    name = names.full_name(parts)
    if names.warehouse.is_external(name):
        raise InexactError(f"Dropping {name}, which the settings place,", "Use CREATE OR REPLACE TABLE.")
    if not names.exists(name) and not if_exists:
        raise not_found(name)
    is_view = names.warehouse.view(name) is not None
    if names.exists(name) and is_view != (kind == "VIEW"):
        raise AnalysisException(f"[WRONG_COMMAND_FOR_OBJECT_TYPE] {name} is not a {kind.lower()}.")
    names.warehouse.drop(*name)


def _may_replace(tree: exp.Create, name: TableName) -> bool:
    if not tree.args.get("replace") and not tree.args.get("exists"):
        raise AnalysisException(f"[TABLE_OR_VIEW_ALREADY_EXISTS] {name} exists.")
    return bool(tree.args.get("replace"))


def check_property(name: str, value: object) -> None:
    """Refuse a table property that changes what a table does. The others only describe or tune it."""
    if name.lower().startswith(_PROPERTIES_WITH_EFFECT) and str(value).lower() != "false":
        raise InexactError(f"The table property {name}", "Remove it.")


def _read_clauses(names: Namespace, tree: exp.Create, name: TableName) -> list[Any]:
    """Return a new table's partition columns, and refuse the clauses that cannot be honoured."""
    if tree.args.get("clone"):
        raise InexactError("CLONE", "Use CREATE TABLE ... AS SELECT.")
    partitions = []
    clauses = tree.args.get("properties")
    for clause in clauses.expressions if clauses else ():
        is_delta = isinstance(clause, exp.FileFormatProperty) and clause.name.lower() == "delta"
        if isinstance(clause, exp.PartitionedByProperty):
            partitions = clause.this.expressions
        elif isinstance(clause, exp.LocationProperty):
            require_location(names, name, clause.name)
        elif type(clause) is exp.Property:
            check_property(*(clause.args[part].sql(DIALECT).strip("'") for part in ("this", "value")))
        elif not is_delta and not isinstance(clause, _WITHOUT_EFFECT_ON_ROWS):
            raise InexactError(f"CREATE TABLE with {clause.sql(DIALECT)}")
    return partitions


def _columns(definitions: Sequence[Any]) -> list[str]:
    """Return column definitions without their keys, which Databricks does not enforce either."""
    columns = []
    for each in definitions:
        if not isinstance(each, exp.ColumnDef):
            if not each.find(*_KEYS):
                raise InexactError(f"The constraint {each.sql(DIALECT)}")
            continue
        if any(kind.is_type("varchar", "char") and kind.expressions for kind in each.find_all(exp.DataType)):
            raise InexactError(f"A limit on the length of {each.name}", "Make it a STRING.")
        each.set("constraints", [rule for rule in each.constraints if not rule.find(*_KEYS)])
        columns.append(each.sql(DIALECT, comments=False))
    return columns
