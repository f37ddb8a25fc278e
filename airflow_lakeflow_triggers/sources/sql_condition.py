"""A query that says whether a run should start."""

import json
from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from hashlib import sha256
from typing import Any

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.base import Change, Cursor, Poll, Source
from airflow_lakeflow_triggers.sources.opening import MOST_ROWS, Connections, Get, Opening
from airflow_lakeflow_triggers.sources.sql import Ask, ValueSource, ask
from airflow_lakeflow_triggers.sources.values import to_plain
from airflow_lakeflow_triggers.specs.sql_condition import SqlCondition

_KEY = "result"
_LONGEST_SHOWN = 1000


def open_source(opening: Opening[SqlCondition]) -> Source:
    """Open a condition that stands alone, or a sensor's."""
    return open_condition(opening.spec, opening.connections, remembers=opening.purpose == "watcher")


def open_condition(spec: SqlCondition, connections: Connections, *, remembers: bool) -> Source:
    """
    Open a database, and whatever holds the query.

    :param remembers: Whether rows must differ from those of the last look, or need only be there.
    """
    statements = _statement_reader(spec, connections)
    database = connections.database(spec.conn_id, spec.warehouse_id)

    def evaluate(limit: int) -> list[dict[str, Any]]:
        return ask(database, statements(), limit)

    if spec.trigger_mode == "RESULT_VALUE_CHANGES":
        return ValueSource(evaluate, database.pause, is_strict=True)
    return RowsSource(evaluate, database.pause, remembers=remembers)


def _statement_reader(spec: SqlCondition, connections: Connections) -> Callable[[], list[str]]:
    needs_databricks = spec.query_id or spec.workspace_file or spec.warehouse_id
    if needs_databricks and connections.get(spec.conn_id).conn_type != "databricks":
        raise SourceError(
            f'the connection "{spec.conn_id}" is not of type databricks, which query_id, workspace_file and '
            "warehouse_id need. Give one that is, or give only a query."
        )
    if spec.query_id:
        return partial(_saved_query, connections.databricks(spec.conn_id), spec.query_id)
    if spec.workspace_file:
        return partial(_workspace_file, connections.databricks(spec.conn_id), spec.workspace_file)
    return lambda: [spec.query or ""]


def _saved_query(get: Get, query_id: str) -> list[str]:
    if (saved := get(f"2.0/sql/queries/{query_id}", {})) is None:
        raise SourceError(
            f"the workspace has no query {query_id}. Check its id, and the connection's rights."
        )
    if saved.get("parameters"):
        raise SourceError(f"the query {query_id} has parameters. Save a copy with their values written in.")
    # The names in it are those of its own catalog and schema.
    namespace = [
        f"USE {part.upper()} `{saved[part].replace('`', '``')}`"
        for part in ("catalog", "schema")
        if saved.get(part)
    ]
    return [*namespace, saved["query_text"]]


def _workspace_file(get: Get, path: str) -> list[str]:
    if (exported := get("2.0/workspace/export", {"path": path, "format": "AUTO"})) is None:
        raise SourceError("the workspace has no such file. Check its path, and the connection's rights.")
    return [b64decode(exported["content"]).decode("utf-8-sig")]


@dataclass(frozen=True, slots=True)
class ResultChange(Change):
    """A new result. Only the latest counts, so one that is held is withdrawn if its rows go."""

    def absorb(self, later: Change) -> Change | None:
        return later


class RowsSource:
    """Reports ``{first_row}`` when a query returns rows."""

    def __init__(self, ask: Ask, pause: timedelta | None, *, remembers: bool) -> None:
        self._ask = ask
        self._pause = pause
        self._remembers = remembers

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        found, pause = self._ask(MOST_ROWS + 1 if self._remembers else 1), self._pause
        if len(found) > MOST_ROWS:
            raise SourceError(
                f"the query returns more than {MOST_ROWS:,} rows, the limit. Aggregate them, as in "
                "SELECT COUNT(*), MAX(id) ... HAVING COUNT(*) > 0."
            )
        # Sorted, as a query without ORDER BY may give the same rows in another order.
        texts = sorted(json.dumps([_shown(value, None) for value in row.values()]) for row in found)
        position = {"version": 1, "digest": sha256("\n".join(texts).encode()).hexdigest()[:32]}
        is_same = cursor.get(_KEY) == position
        if not found or (is_same and self._remembers):
            return Poll(passed={} if is_same else {_KEY: position}, pause=pause)
        first_row = {name: _shown(value, _LONGEST_SHOWN) for name, value in found[0].items()}
        return Poll([ResultChange(_KEY, position, {"first_row": first_row})], pause=pause)


def _shown(value: object, length: int | None) -> object:
    plain = to_plain(value, longest=None)
    return plain[:length] if isinstance(plain, str) else plain
