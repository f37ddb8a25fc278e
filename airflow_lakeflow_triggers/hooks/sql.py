"""Any database, through a common-sql connection."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any

from airflow.sdk import Connection

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.hooks.warehouses import bigquery_sessions, databricks_sessions
from airflow_lakeflow_triggers.sources.failures import failing_to
from airflow_lakeflow_triggers.sources.opening import BOUND, MOST_ROWS, Rows

# Each query there is billed, or keeps a warehouse awake.
_PAID = ("athena", "databricks", "gcpbigquery", "redshift", "snowflake")
_PAID_PAUSE = timedelta(minutes=1)
# These hooks say "%s" whatever their drivers take.
_PLACEHOLDERS = {"databricks": "?", "jdbc": "?", "odbc": "?", "oracle": ":1"}


class SqlDatabase:
    """
    The :class:`~airflow_lakeflow_triggers.sources.opening.Database` that a connection leads to.

    :param warehouse_id: For Databricks, the SQL warehouse to use in place of the connection's own.
    """

    def __init__(self, conn_id: str, warehouse_id: str | None = None) -> None:
        self._connection = connection = Connection.get(conn_id)
        is_google = connection.conn_type == "google_cloud_platform"
        self.dialect = "gcpbigquery" if is_google else connection.conn_type or ""
        self.pause = _PAID_PAUSE if self.dialect in _PAID else None
        placeholder = "%s"
        self._connect: Callable[[], Any]
        with failing_to("be opened", connection, "Check its type, and install that type's provider."):
            if self.dialect == "databricks":
                self._connect = databricks_sessions(connection, warehouse_id)
            elif self.dialect == "gcpbigquery":
                self._connect = bigquery_sessions(connection)
            else:
                hook = _database_hook(connection)
                self._connect, placeholder = hook.get_conn, hook.placeholder
        self.placeholder = _PLACEHOLDERS.get(self.dialect, placeholder)

    def connect(self) -> Any:
        """Return a new DB-API connection."""
        with failing_to("reach its database", self._connection):
            return self._connect()

    @contextmanager
    def session(self) -> Iterator[Rows]:
        with _released(self.connect()) as session:
            yield partial(self._rows, session)

    def _rows(
        self, session: Any, query: str, values: Sequence[Any] = (), limit: int = MOST_ROWS
    ) -> list[dict[str, Any]]:
        remedy = "Check the SQL and the names in it, and that the connection's user may read them."
        with failing_to("run the query", self._connection, remedy), _released(session.cursor()) as cursor:
            if values:
                cursor.execute(mark_values(query.split(BOUND), self.placeholder), list(values))
            else:
                cursor.execute(query)
            if not limit:
                return []
            if not cursor.description:
                raise LakeflowError("the SQL is not a query. Write a SELECT.")
            names = _distinct(column[0].lower() for column in cursor.description)
            return [name_values(names, row) for row in cursor.fetchmany(limit)]


@contextmanager
def _released(resource: Any) -> Iterator[Any]:
    """Close a session or a cursor in silence. What was read stands, though MySQL objects to rows left unread."""
    try:
        yield resource
    finally:
        with suppress(Exception):
            resource.close()


def _distinct(names: Iterable[str]) -> list[str]:
    """Tell apart the columns that share a name, as two unnamed ones do in PostgreSQL."""
    found: list[str] = []
    for position, name in enumerate(names, start=1):
        found.append(f"{name}_{position}" if name in found else name)
    return found


def _database_hook(connection: Connection) -> Any:
    from airflow.providers.common.sql.hooks.sql import DbApiHook

    hook = connection.get_hook()
    if not isinstance(hook, DbApiHook):
        raise LakeflowError(
            f'the connection "{connection.conn_id}" is of type {connection.conn_type}, which is not a '
            "database. Give one that is."
        )
    return hook


def name_values(names: Sequence[str], row: Any) -> dict[str, Any]:
    """Return a row as a dict, whatever kind of cursor its connection asks for."""
    return dict(zip(names, row.values() if isinstance(row, Mapping) else row, strict=True))


def mark_values(pieces: Sequence[str], placeholder: str) -> str:
    """Join pieces of SQL with a placeholder between each two. ``:1`` stands for ``:1``, ``:2`` and so on."""
    if placeholder == "%s" and len(pieces) > 1:
        pieces = [piece.replace("%", "%%") for piece in pieces]
    text = pieces[0]
    for number, piece in enumerate(pieces[1:], start=1):
        text += (f":{number}" if placeholder == ":1" else placeholder) + piece
    return text
