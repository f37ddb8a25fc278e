"""The spec for commits to tables."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator

from airflow_lakeflow_triggers.specs.base import OneOrMore, OneOrMoreLike, Spec
from airflow_lakeflow_triggers.specs.data import DataTrigger, WatchedPlace
from airflow_lakeflow_triggers.specs.locations import (
    ConnId,
    LocationLike,
    PlainName,
    StoragePath,
    Url,
    with_own_connection,
)
from airflow_lakeflow_triggers.specs.options import Option, option


class Table(Spec):
    """
    One table to watch. Plain text stands for a ``url`` or, if it is like ``catalog.schema.table``, a ``name``.

    With none of ``url``, ``catalog`` and ``sql_conn_id``, the name is looked up in Unity Catalog.

    :param url: Where a Delta table is stored.
    :param name: What changes call the table. By default, its URL.
    :param conn_id: The connection to its storage, its Iceberg catalog or its workspace, if not the trigger's.
    :param catalog: The name of the pyiceberg catalog that has it. The connection's extra holds its properties.
    :param sql_conn_id: A SQL connection that answers ``DESCRIBE HISTORY`` for it.
    :param identifier: Its name in that catalog or database, if not ``name``.
    :param storage_conn_id: For Unity Catalog, the connection to its storage. Without one, a SQL warehouse is asked.
    """

    url: Option[Url | None, LocationLike | None] = option(default=None, kw_only=False)
    name: PlainName | None = None
    conn_id: ConnId | None = None
    catalog: PlainName | None = None
    sql_conn_id: ConnId | None = None
    identifier: PlainName | None = None
    storage_conn_id: ConnId | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        fields = with_own_connection(
            {"url": value} if isinstance(value, str | PathLike | StoragePath) else value
        )
        url = fields.get("url") if isinstance(fields, dict) else None
        if isinstance(url, str) and "/" not in url and "." in url and not fields.get("name"):
            return {**fields, "url": None, "name": url.replace("`", "")}
        return fields

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len([each for each in (self.url, self.catalog, self.sql_conn_id) if each]) > 1:
            raise ValueError("url, catalog and sql_conn_id are three ways to watch a table. Keep one.")
        if not self.label or (self.in_unity and self.label.count(".") != 2):
            raise ValueError("give the table's URL, or its full name as catalog.schema.table.")
        return self

    @property
    def label(self) -> str:
        """What changes call the table."""
        return self.name or self.url or ""

    @property
    def in_unity(self) -> bool:
        """Whether Unity Catalog must say what and where it is."""
        return not (self.url or self.catalog or self.sql_conn_id)


class TableUpdate(DataTrigger):
    """
    Starts a run when a commit changes a table's data. It has every option of :class:`DataTrigger`.

    :param tables: The tables, each a URL, a three-part name or a :class:`Table`.
    :param condition: Whether a run needs a commit in any of the tables, or in all of them.
    :param storage_conn_id: The default for each table's.
    """

    source: ClassVar[str] = "airflow_lakeflow_triggers.sources.tables:open_source"
    past = "log"

    tables: Option[OneOrMore[Table], OneOrMoreLike[Table | LocationLike]] = option(
        kw_only=False, min_length=1
    )
    condition: Literal["ANY_UPDATED", "ALL_UPDATED"] = "ALL_UPDATED"
    storage_conn_id: ConnId | None = None

    @model_validator(mode="after")
    def _refuse_repeats(self) -> Self:
        labels = [table.label for table in self.tables]
        if repeated := sorted({label for label in labels if labels.count(label) > 1}):
            raise ValueError(f'"{repeated[0]}" is listed twice. List each table once.')
        for table in self.tables:
            if table.in_unity and not (table.conn_id or self.conn_id):
                raise ValueError(f'"{table.label}" needs a Databricks conn_id to be looked up, or its URL.')
        return self

    @property
    def identity(self) -> str:
        # Each table has its own cursor, so adding or removing one keeps the others' places.
        return "tables"

    @property
    def places(self) -> Sequence[WatchedPlace]:
        # A table's cursor tells it from any other that another connection might lead to.
        return [
            WatchedPlace(
                table.sql_conn_id or table.conn_id or self.conn_id, table.label, table.label, is_absolute=True
            )
            for table in self.tables
        ]

    def lacks(self, changes: Sequence[Mapping[str, Any]]) -> str | None:
        updated = {change["table"] for change in changes}
        missing = [table.label for table in self.tables if table.label not in updated]
        return f"a commit to {', '.join(missing)}" if missing and self.condition == "ALL_UPDATED" else None

    def describe(self) -> str:
        joiner = " and " if self.condition == "ALL_UPDATED" else " or "
        return f"When data changes in {joiner.join(table.label for table in self.tables)}"
