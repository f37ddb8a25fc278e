"""
How a source is opened. Each spec names a function that takes an :class:`Opening` and returns its source.

Sources know nothing of Airflow, so they reach its connections through :class:`Connections`.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, Protocol

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.sources.base import Source
from airflow_lakeflow_triggers.sources.stores.base import Listing, Store
from airflow_lakeflow_triggers.specs.data import DataTrigger, WatchedPlace
from airflow_lakeflow_triggers.stored import StateStore

if TYPE_CHECKING:
    from requests import Session

Purpose = Literal["watcher", "sensor", "probe", "replay"]
"""A probe and a replay look once, and wait for nothing. A replay wants files whose markers may be long gone."""

MOST_ROWS = 100_000

BOUND = "\0"
"""Stands in a query where a value is bound, whatever the driver's own mark."""

Get = Callable[[str, dict[str, Any]], dict[str, Any] | None]
"""Calls a path of a REST API with a query. ``None`` means that what it names does not exist."""


class Rows(Protocol):
    """Runs a query, and returns at most ``limit`` of its rows by lower-case column name. With 0, any statement."""

    def __call__(
        self, query: str, values: Sequence[Any] = (), limit: int = MOST_ROWS
    ) -> list[dict[str, Any]]: ...


class Database(Protocol):
    """Something that answers SQL."""

    dialect: str
    """The type of its connection."""

    pause: timedelta | None
    """The time between looks, where each costs money."""

    def session(self) -> AbstractContextManager[Rows]:
        """Open a new session, in which no old snapshot hides a change."""


class Connections(Protocol):
    """Airflow's connections, as the kinds of client that sources share."""

    def get(self, conn_id: str) -> Any:
        """Return the connection itself, with its fields and ``get_hook()``, for any other kind of client."""

    def redact(self, message: str) -> str:
        """Return a message without the secrets of any connection that has been read."""

    def store(self, url: str, conn_id: str | None) -> Store:
        """Open a folder."""

    def queue(self, folder_url: str, queue_url: str, conn_id: str | None) -> Any:
        """Open the queue that gets a folder's events."""

    def database(self, conn_id: str, warehouse_id: str | None = None) -> Database:
        """Open a database or, in Databricks, another SQL warehouse than the connection's own."""

    def http(self, conn_id: str) -> tuple[str, Session]:
        """Return a server's URL, and a session that is signed in to it."""

    def databricks(self, conn_id: str) -> Get:
        """Open a Databricks workspace's REST API."""

    def import_name(self, path: str) -> Any:
        """Import something of the user's, named like ``module:name``."""

    def asset_state(self, asset: str) -> StateStore:
        """Open the state of one of the spec's ``reads_assets``."""

    def aws_identity(self, conn_id: str) -> dict[str, Any]:
        """Return an AWS connection's identity, as properties for pyiceberg."""


@dataclass(frozen=True)
class Opening[SpecT: DataTrigger]:
    """
    All that a source needs in order to open one place.

    :param specs: The triggers that watch the place. They differ only in their filters and rules.
    :param progress: Wraps each long listing, to watch it go by.
    :param state: The state of the watcher's or the sensor's asset, if it has one.
    :param held: A live view of the keys that have changes waiting for a run.
    :param sightings: Where a source notes what it is waiting on, since it is opened afresh after a failed look.
    """

    place: WatchedPlace
    specs: Sequence[SpecT]
    connections: Connections
    purpose: Purpose = "watcher"
    progress: Callable[[Listing], Listing] = iter
    held: Collection[str] = ()
    state: StateStore | None = None
    clock: Callable[[], datetime] = utc_now
    sightings: dict[str, Any] = field(default_factory=dict)

    @property
    def spec(self) -> SpecT:
        """The first of the triggers, for what they all have in common."""
        return self.specs[0]

    def open(self) -> Source:
        """Open the source that the specs name."""
        source: Source = resolve_name(self.spec.source)(self)
        return source
