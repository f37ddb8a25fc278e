"""The spec for changes in a database."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import ClassVar, Self

from pydantic import Field, field_validator, model_validator

from airflow_lakeflow_triggers.specs.data import DataTrigger, WatchedPlace
from airflow_lakeflow_triggers.specs.lengths import DurationLike, Interval
from airflow_lakeflow_triggers.specs.locations import ConnId
from airflow_lakeflow_triggers.specs.options import Option, option

_PART = r'(?:[^\W\d][\w$#]*|"[^"\\\0]+"|`[^`\\\0]+`|\[[\w $#-]+\])'
_IDENTIFIER = re.compile(rf"{_PART}(?:\.{_PART}){{0,3}}")


class SqlChange(DataTrigger):
    """
    Starts a run when a database changes. It has every option of :class:`DataTrigger`.

    The first value that it sees is the baseline, unless that is a watermark later than ``since``.

    :param conn_id: Any common-sql connection.
    :param table: The table to watch.
    :param column: Its watermark: a column, such as an id or an update time, that only grows.
    :param query: Or else a query that returns one value.
    :param look_back: How long after higher watermarks a transaction may commit, and still start a run. A row
        that lands among the newest 1,000 always does.
    """

    source: ClassVar[str] = "airflow_lakeflow_triggers.sources.sql:open_source"

    conn_id: ConnId = Field(kw_only=False)
    table: str | None = None
    column: str | None = None
    query: str | None = None
    look_back: Option[Interval, DurationLike] = option(default=timedelta(hours=1))

    @field_validator("table", "column")
    @classmethod
    def _check_name(cls, name: str | None) -> str | None:
        if name is not None and not _IDENTIFIER.fullmatch(name):
            raise ValueError("it is not a SQL name. Quote it as your database does, or give a query.")
        return name

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (bool(self.table), bool(self.column)) != (not self.query, not self.query):
            raise ValueError("give a table and its column, or else a query.")
        if self.query and "look_back" in self.model_fields_set:
            raise ValueError("look_back is for a watermark. Remove it, or give a table and its column.")
        return self

    @property
    def identity(self) -> str:
        return self.query or f"{self.table}.{self.column}"

    @property
    def places(self) -> Sequence[WatchedPlace]:
        return [WatchedPlace(self.conn_id, self.identity, self.table or "the query")]

    @property
    def timeless(self) -> str | None:
        return "a query's value change" if self.query else None

    def describe(self) -> str:
        return f"When {self.column} grows in {self.table}" if self.table else "When a query's value changes"
