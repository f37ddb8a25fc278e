"""Any database, through a common-sql connection."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from airflow.sdk import Connection

from airflow_lakeflow_triggers.errors import LakeflowError, import_extra
from airflow_lakeflow_triggers.sources.opening import Rows

_MOST_ROWS = 1_000_000


def sql_hook(conn_id: str) -> Any:
    """Return a connection's ``DbApiHook``."""
    from airflow.providers.common.sql.hooks.sql import DbApiHook

    connection = Connection.get(conn_id)
    if connection.conn_type == "databricks":
        # That type's own hook speaks only the REST API.
        return import_extra(
            "airflow.providers.databricks.hooks.databricks_sql", "databricks"
        ).DatabricksSqlHook(conn_id)
    if not isinstance(hook := connection.get_hook(), DbApiHook):
        raise LakeflowError(
            f'The connection "{conn_id}" is of type {connection.conn_type}, which is not a database.'
        )
    return hook


def name_values(names: Sequence[str], row: Any) -> dict[str, Any]:
    """Return a row as a dict, whatever kind of cursor its connection asks for."""
    return dict(zip(names, row.values() if isinstance(row, Mapping) else row, strict=True))


def row_reader(conn_id: str) -> Rows:
    """Return a function that runs a query in a session of its own, so that no old snapshot hides a change."""
    hook = sql_hook(conn_id)

    def rows(query: str) -> list[dict[str, Any]]:
        with closing(hook.get_conn()) as session, closing(session.cursor()) as cursor:
            cursor.execute(query)
            names = [column[0].lower() for column in cursor.description or ()]
            return [name_values(names, row) for row in cursor.fetchmany(_MOST_ROWS)]

    return rows


def placeholder_of(hook: Any, dialect: str) -> str:
    """Return what marks a bound value for a hook's driver. ``:1`` stands for ``:1``, ``:2`` and so on."""
    # These hooks say "%s" whatever their drivers take.
    known = {"databricks": "?", "jdbc": "?", "odbc": "?", "oracle": ":1"}
    return known.get(dialect) or str(hook.placeholder)


def mark_values(pieces: Sequence[str], placeholder: str) -> str:
    """Join pieces of SQL with a placeholder between each two."""
    if placeholder == "%s" and len(pieces) > 1:
        pieces = [piece.replace("%", "%%") for piece in pieces]
    text = pieces[0]
    for number, piece in enumerate(pieces[1:], start=1):
        text += (f":{number}" if placeholder == ":1" else placeholder) + piece
    return text
