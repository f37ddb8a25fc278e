"""Runs a SQL statement: in the warehouse if it is about names, and in the engine if it is about rows."""

import re
from collections.abc import Callable
from typing import Any

from pyspark.errors import AnalysisException
from sqlglot import exp

from airflow_lakeflow_triggers.jobs.runtime.spark import definitions
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError, check_statement
from airflow_lakeflow_triggers.jobs.runtime.spark.resolving import Namespace
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import bind, literal, name_parts, parse
from airflow_lakeflow_triggers.jobs.runtime.warehouse import DEFAULT_SCHEMA, TableName

_NAME = r"(?P<name>(?:`[^`]+`|[\w.-])+)"
_SCHEMA = "(?:schema|database|namespace)"
_LEADING_COMMENTS = re.compile(r"(?:\s+|--[^\n]*|/\*.*?\*/)*", re.DOTALL)


def run_statement(names: Namespace, sql: str, values: Any = None) -> Any:
    """Run one statement, and return its rows."""
    check_statement(sql)
    if variable := re.search(r"\$\{[\w.:]+\}", sql):
        raise InexactError(variable[0], "Use a :name parameter.")
    sql = bind(_LEADING_COMMENTS.sub("", sql, count=1).rstrip("; \t\r\n"), values).strip()
    for pattern, run in _COMMANDS.items():
        found = re.fullmatch(
            pattern.replace(" ", r"\s+") + r"\s*(?:--[^\n]*)?", sql, re.IGNORECASE | re.DOTALL
        )
        if found:
            rows = run(names, **found.groupdict())
            return names.engine.rows() if rows is None else rows
    tree = parse(sql)
    kind = str(tree.args.get("kind")).upper()
    if isinstance(tree, exp.Create) and kind == "VIEW":
        definitions.create_view(names, tree, sql)
    elif isinstance(tree, exp.Create) and kind == "TABLE":
        definitions.create_table(names, tree, sql)
    elif isinstance(tree, exp.Insert | exp.Merge | exp.Update | exp.Delete):
        counts = _insert(names, tree, sql) if isinstance(tree, exp.Insert) else names.query(sql)
        names.temporary_views.refresh()
        return counts
    elif isinstance(tree, exp.Query | exp.Values):
        return names.query(sql)
    else:
        raise InexactError(f'The statement "{" ".join(sql.split()[:3])} ..."')
    return names.engine.rows()


def _insert(names: Namespace, tree: exp.Insert, sql: str) -> Any:
    url = names.existing_url(definitions.parts_of(tree.this))
    with names.engine.scratch_name() as scratch:
        names.engine.sql(f"CREATE TABLE {scratch} USING delta LOCATION {literal(url)}")
        return names.engine.sql(names.resolve(sql, target=scratch))


def use_catalog(names: Namespace, name: str) -> None:
    """Make a catalog the current one."""
    names.catalog, names.schema = name_parts(name.strip("'\""))[0].lower(), DEFAULT_SCHEMA


def use_schema(names: Namespace, name: str) -> None:
    """Make a schema the current one."""
    names.catalog, names.schema = names.schema_name(name_parts(name))


def _holder(names: Namespace, kind: str, name: str) -> tuple[str, ...]:
    return (
        (name_parts(name)[0].lower(),) if kind.lower() == "catalog" else names.schema_name(name_parts(name))
    )


def _create_holder(names: Namespace, kind: str, name: str, lenient: str | None) -> None:
    holder = _holder(names, kind, name)
    if names.warehouse.exists(*holder) and not lenient:
        raise AnalysisException(f"[{kind.upper()}_ALREADY_EXISTS] {'.'.join(holder)} exists.")
    names.warehouse.create(*holder)


def _drop_holder(names: Namespace, kind: str, name: str, lenient: str | None, cascade: str | None) -> None:
    holder = _holder(names, kind, name)
    if not names.warehouse.exists(*holder) and not lenient:
        raise AnalysisException(f"[{kind.upper()}_NOT_FOUND] {'.'.join(holder)} cannot be found.")
    if names.warehouse.children(*holder) and not cascade:
        raise AnalysisException(f"[{kind.upper()}_NOT_EMPTY] {'.'.join(holder)} is not empty. Add CASCADE.")
    names.warehouse.drop(*holder)


def _drop(names: Namespace, kind: str, name: str, lenient: str | None) -> None:
    definitions.drop(names, name_parts(name), kind.upper(), if_exists=bool(lenient))


def _create_volume(names: Namespace, name: str) -> None:
    names.warehouse.storage.open("/".join(["/Volumes", *names.full_name(name_parts(name))])).make_folder()


def tables_in(names: Namespace, schema: str | None) -> list[TableName]:
    """Return the tables and views of a schema, by default the current one."""
    holder = names.schema_name(name_parts(schema)) if schema else (names.catalog, names.schema)
    folders = (TableName(*holder, each) for each in names.warehouse.children(*holder))
    return list(filter(names.exists, folders))


def _show_tables(names: Namespace, name: str | None) -> Any:
    rows = [(each.schema, each.table, False) for each in tables_in(names, name)]
    rows += [("", each, True) for each in names.temporary_views]
    return names.engine.rows(rows, "database string, tableName string, isTemporary boolean")


def _show_schemas(names: Namespace, name: str | None) -> Any:
    found = names.warehouse.children(name_parts(name)[0].lower() if name else names.catalog)
    return names.engine.rows([(each,) for each in found], "databaseName string")


def _show_catalogs(names: Namespace) -> Any:
    return names.engine.rows([(each,) for each in names.warehouse.children()], "catalog string")


def _describe(names: Namespace, name: str) -> Any:
    columns = names.read(name_parts(name), {}).schema
    rows = [(each.name, each.dataType.simpleString(), each.metadata.get("comment")) for each in columns]
    return names.engine.rows(rows, "col_name string, data_type string, comment string")


def _truncate(names: Namespace, name: str) -> Any:
    return run_statement(names, f"DELETE FROM {name}")


def _tune(names: Namespace, name: str) -> None:
    """Stand for a statement that changes how fast a table is read, and none of its rows."""
    names.read(name_parts(name), {})


def _set(names: Namespace, name: str, value: str) -> None:
    names.engine.session.conf.set(name, value.strip())


def _set_time_zone(names: Namespace, zone: str) -> None:
    _set(names, "spark.sql.session.timeZone", zone)


_COMMANDS: dict[str, Callable[..., Any]] = {
    r"(?:use|set) catalog (?P<name>\S+)": use_catalog,
    rf"use (?:{_SCHEMA} )?{_NAME}": use_schema,
    rf"create (?P<kind>catalog|{_SCHEMA}) (?P<lenient>if not exists )?{_NAME}(?: comment .*)?": _create_holder,
    rf"drop (?P<kind>catalog|{_SCHEMA}) (?P<lenient>if exists )?{_NAME}(?P<cascade> cascade)?": _drop_holder,
    rf"drop (?P<kind>table|view) (?P<lenient>if exists )?{_NAME}": _drop,
    rf"create volume (?:if not exists )?{_NAME}(?: comment .*)?": _create_volume,
    rf"show tables(?: (?:in|from) {_NAME})?": _show_tables,
    rf"show {_SCHEMA}s(?: (?:in|from) {_NAME})?": _show_schemas,
    r"show catalogs": _show_catalogs,
    rf"desc(?:ribe)? (?:table )?{_NAME}": _describe,
    rf"truncate table {_NAME}": _truncate,
    rf"(?:optimize|(?:analyze|refresh) table) {_NAME}(?: .*)?": _tune,
    r"set time zone '(?P<zone>[^']+)'": _set_time_zone,
    rf"set {_NAME}\s*=(?P<value>.*)": _set,
}
