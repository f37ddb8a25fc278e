"""A table by its name in Unity Catalog, which says what it is, where it is, and what a view is made of."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from urllib.parse import quote

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.base import Change, Cursor, Poll, Position, Source
from airflow_lakeflow_triggers.sources.describe_history import REFRESHED
from airflow_lakeflow_triggers.sources.opening import Get
from airflow_lakeflow_triggers.sources.stores.base import EPOCH, from_milliseconds

# A managed table that is dropped and made again moves, and its old log stays behind, looking idle.
_LOOKUP_SECONDS = 60
_MOST_TABLES = 100
_WITH_A_LOG = ("DELTA", "DELTA_UNIFORM_HUDI", "DELTA_UNIFORM_ICEBERG")
_CATALOG_MANAGED = ("delta.feature.catalogManaged", "delta.feature.catalogOwned-preview")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workspace:
    """
    The ways into a workspace.

    :param describe: Returns a table's ``TableInfo``.
    :param by_log: Opens a source on a cursor key and a storage location, if storage can be reached.
    :param by_history: Opens a source on a cursor key and a table's name, if a warehouse can be reached.
    """

    describe: Callable[[str], dict[str, Any]]
    by_log: Callable[[str, str], Source] | None
    by_history: Callable[[str, str], Source] | None


class UnitySource:
    """Reports the commits of a table or, for a view, of each table below it."""

    def __init__(
        self, table: str, name: str, workspace: Workspace, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._table = table
        self._name = name
        self._workspace = workspace
        self._clock = clock
        self._look_up_at = float("-inf")
        self._locations: dict[str, str | None] = {}
        self._members_key = f"{table} <"
        self._altered_at = EPOCH
        self._sources: dict[tuple[str, str], Source] = {}

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        if self._clock() >= self._look_up_at:
            self._locations = dict(self._base_tables(self._name, set()))
            self._look_up_at = self._clock() + _LOOKUP_SECONDS
        changes: list[Change] = []
        passed: dict[str, Position] = {}
        if self._name not in self._locations and self._members_key not in cursor:
            passed[self._members_key] = list(self._locations)
        # A table that has joined the view since the first look brings no past with it.
        members, joined_at = cursor.get(self._members_key, self._locations), max(since, self._altered_at)
        polls = {
            name: self._poll(name, cursor, since if name in members else joined_at)
            for name in self._locations
        }
        for name, found in polls.items():
            below = {} if name == self._name else {"table": self._table, "base_table": name}
            changes += [replace(each, details={**(each.details or {}), **below}) for each in found.changes]
            passed.update(found.passed)
        pauses = [found.pause for found in polls.values() if found.pause]
        return Poll(
            changes, passed, more=any(found.more for found in polls.values()), pause=max(pauses, default=None)
        )

    def _base_tables(self, name: str, seen: set[str]) -> Iterator[tuple[str, str | None]]:
        """Yield each table's name, and where its log is if that is the authority."""
        seen.add(name)
        if len(seen) > _MOST_TABLES:
            raise SourceError(
                f"the view rests on more than {_MOST_TABLES} tables, the limit. Watch the ones that matter."
            )
        info = self._workspace.describe(name)
        if info.get("table_type") in ("VIEW", "METRIC_VIEW"):
            self._altered_at = max(self._altered_at, from_milliseconds(info.get("updated_at", 0)))
            needs = info.get("view_dependencies", {}).get("dependencies", ())
            if not (tables := [each["table"]["table_full_name"] for each in needs if "table" in each]):
                raise SourceError(
                    f"Unity Catalog lists no tables below the view {name}. Watch its tables by name."
                )
            for table in tables:
                yield from () if table in seen else self._base_tables(table, seen)
            return
        # A materialized view or a streaming table may not say what it is stored as.
        kind = info.get("data_source_format", "DELTA")
        if kind not in (*_WITH_A_LOG, "ICEBERG", "DELTASHARING"):
            raise SourceError(f"{name} is a {kind} table, which has no commits. Watch its folder for files.")
        is_authority = kind in _WITH_A_LOG and not any(
            each in info.get("properties", {}) for each in _CATALOG_MANAGED
        )
        yield name, info.get("storage_location") if is_authority else None

    def _poll(self, name: str, cursor: Cursor, since: datetime) -> Poll:
        key = self._table if name == self._name else f"{self._table} < {name}"
        by_log, by_history = self._workspace.by_log, self._workspace.by_history
        location = self._locations[name]
        # The time of a materialized view's refresh names no place in its log to go back to.
        if location and by_log and REFRESHED not in cursor.get(key, {}):
            try:
                found = self._open(by_log, key, location).poll(cursor, since)
                if found.missing:
                    raise SourceError(f"{name} has no log at {location}.")
                return found
            except SourceError as error:
                if not by_history:
                    raise
                log.warning(
                    "Asking a warehouse for the history of %s, as its log is out of reach: %s", name, error
                )
        if not by_history:
            why = "Give storage_conn_id, or add" if location else "Its log is not the authority, so add"
            raise SourceError(f"{name} cannot be read. {why} a SQL warehouse's http_path to the connection.")
        return self._open(by_history, key, name).poll(cursor, since)

    def _open(self, opener: Callable[[str, str], Source], key: str, where: str) -> Source:
        if (key, where) not in self._sources:
            self._sources[key, where] = opener(key, where)
        return self._sources[key, where]


def unity_lookup(get: Get, kind: str) -> Callable[[str], dict[str, Any]]:
    """Return a function that describes a ``table`` or a ``volume`` by its full name."""

    def describe(name: str) -> dict[str, Any]:
        if (found := get(f"2.1/unity-catalog/{kind}s/{quote(name, safe='')}", {})) is None:
            raise SourceError(
                f"Unity Catalog has no {kind} {name}. Check its name, and the connection's rights."
            )
        return found

    return describe
