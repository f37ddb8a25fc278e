"""Local files, found through the kernel's notifications, with listing as the truth behind them."""

import time
from datetime import datetime, timedelta

from airflow_lakeflow_triggers.sources.base import Cursor, Poll
from airflow_lakeflow_triggers.sources.files import FileSource
from airflow_lakeflow_triggers.sources.stores.notified import NotifiedStore

# A small folder is listed at every look, and a large one for this share of the time.
_SHARE_OF_TIME = 1 / 200
_RAREST_LISTING_SECONDS = 600


class NotifiedSource:
    """
    Looks only at the files that notifications name, and lists the folder now and then.

    :param interval: The time between listings, if a trigger has set one.
    """

    def __init__(self, files: FileSource, store: NotifiedStore, interval: timedelta | None) -> None:
        self._files = files
        self._store = store
        self._interval = interval
        self._list_at = float("-inf")

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        paths, began = self._store.changed_files(), time.monotonic()
        if paths is not None and began < self._list_at and not self._needs_listing(paths, cursor):
            return self._files.poll(cursor, since, only=paths)
        found = self._files.poll(cursor, since)
        pause = min((time.monotonic() - began) / _SHARE_OF_TIME, _RAREST_LISTING_SECONDS)
        # Looks do not keep exact time, so a listing is due a little early.
        self._list_at = began + (self._interval.total_seconds() / 2 if self._interval else pause)
        return found

    def _needs_listing(self, paths: set[str], cursor: Cursor) -> bool:
        # Only a listing can tell a deletion from a link whose folder has dropped out.
        has_deletions = any(path in cursor and self._store.stamp(path) is None for path in paths)
        return has_deletions or self._files.needs_listing(paths)
