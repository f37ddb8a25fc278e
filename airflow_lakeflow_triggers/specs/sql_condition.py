"""The spec for a query that says whether a run should start."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from airflow_lakeflow_triggers.specs.data import DataTrigger, WatchedPlace
from airflow_lakeflow_triggers.specs.locations import ConnId

TriggerMode = Literal["QUERY_RETURNS_ROWS", "RESULT_VALUE_CHANGES"]


class SqlCondition(DataTrigger):
    """
    Starts a run when a query returns rows, and again whenever it returns others.

    Joined to other triggers with ``&``, it is asked once they have all had something, and until it holds.
    It has every option of :class:`DataTrigger`.

    :param conn_id: Any common-sql connection.
    :param query: One SQL statement.
    :param trigger_mode: With ``RESULT_VALUE_CHANGES``, the query returns one value, whose change starts a run.
        The first value is the baseline.
    :param query_id: In Databricks, a saved query to use in place of ``query``. It is read at each look.
    :param workspace_file: Or the path of a file in the workspace, which is also read at each look.
    :param warehouse_id: In Databricks, the SQL warehouse, if not the connection's.
    """

    source: ClassVar[str] = "airflow_lakeflow_triggers.sources.sql_condition:open_source"

    conn_id: ConnId = Field(kw_only=False)
    query: str | None = Field(default=None, kw_only=False)
    trigger_mode: TriggerMode = "QUERY_RETURNS_ROWS"
    query_id: str | None = Field(default=None, pattern=r"^[\w-]+$")
    workspace_file: str | None = None
    warehouse_id: str | None = Field(default=None, pattern=r"^[\w-]+$")

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = [each for each in (self.query, self.query_id, self.workspace_file) if each and each.strip()]
        if len(given) != 1:
            raise ValueError("give one of query, query_id and workspace_file.")
        return self

    @property
    def identity(self) -> str:
        return f"{self.trigger_mode} {self.query or self.query_id or self.workspace_file}"

    @property
    def places(self) -> Sequence[WatchedPlace]:
        return [WatchedPlace(self.conn_id, self.identity, self.workspace_file or "the condition's query")]

    @property
    def timeless(self) -> str | None:
        return "a query's result"

    def describe(self) -> str:
        returns_rows = self.trigger_mode == "QUERY_RETURNS_ROWS"
        return "When a query returns rows" if returns_rows else "When a query's value changes"


class SqlGate(SqlCondition):
    """A condition as one part of a DAG's ``&``. It is stored by this path."""

    source: ClassVar[str] = "airflow_lakeflow_triggers.watching.sql_gate:GateSource"
    has_changes: ClassVar[bool] = False

    dag_id: str
