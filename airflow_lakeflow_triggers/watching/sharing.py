"""
Lets the watchers and deferred sensors of one process share a look at the same place.

Each keeps its own state and its own clients, and none waits for another to finish with what they share. Those
on one place are due at the same moment. Each takes any listing that began at or after the moment when it was
due, which is as good as one of its own, and the first to ask begins one.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, count, islice, takewhile
from typing import Any, cast
from weakref import WeakSet, WeakValueDictionary

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.sources.base import BEGINNING
from airflow_lakeflow_triggers.sources.events import Message, Queue
from airflow_lakeflow_triggers.sources.opening import Connections
from airflow_lakeflow_triggers.sources.stores.base import Listing, Stamp, Store
from airflow_lakeflow_triggers.sources.stores.notified import NotifiedStore
from airflow_lakeflow_triggers.sources.stores.writers import is_on_a_local_disk

_CHUNK = 1000
_MOST_UNREAD = 10_000
_registry_lock = threading.Lock()


class SharingConnections:
    """
    One follower's way to its connections.

    :param wake: Called, on any thread, when a local folder has changed.
    """

    def __init__(self, connections: Connections, wake: Callable[[], None]) -> None:
        self.as_of = BEGINNING
        """The look that is going on must show all that happened before this."""
        self._connections = connections
        self._wake = wake

    def __getattr__(self, name: str) -> Any:
        return getattr(self._connections, name)

    def store(self, url: str, conn_id: str | None) -> Store:
        """Open a folder."""
        if sys.platform == "linux" and "://" not in url and is_on_a_local_disk(url):
            return NotifiedStore(url, self._wake)
        # A listing from before this moment could be older than the cursor that has just been read.
        self.as_of = utc_now()
        return cast(Store, _SharingStore(self._connections.store(url, conn_id), (url, conn_id), self))

    def queue(self, folder_url: str, queue_url: str, conn_id: str | None) -> Queue:
        """Open the queue that gets a folder's events."""
        queue = _SharingQueue(
            self._connections.queue(folder_url, queue_url, conn_id), (queue_url, conn_id), self
        )
        self.as_of = utc_now()  # Its first listing must cover the messages that others have had.
        return queue


class _SharedListing:
    """One listing, read once and in step with its fastest reader."""

    def __init__(self, store: Store, listing: Listing) -> None:
        self.store = store
        self.began = utc_now()
        self.error: Exception | None = None
        self._listing = listing
        self._chunks: list[list[tuple[str, Stamp]]] = []
        self._lock = threading.Lock()

    def read(self) -> Listing:
        return chain.from_iterable(takewhile(bool, map(self._chunk, count())))

    def _chunk(self, number: int) -> list[tuple[str, Stamp]]:
        if number >= len(self._chunks):
            with self._lock:
                self._fetch(number)
        return self._chunks[number]

    def _fetch(self, number: int) -> None:
        if number < len(self._chunks):
            return
        if self.error:
            raise self.error
        try:
            self._chunks.append(list(islice(self._listing, _CHUNK)))
        except Exception as error:
            self.error = error
            raise


@dataclass(eq=False)
class _Folder:
    stores: WeakSet[_SharingStore] = field(default_factory=WeakSet)
    listings: dict[Hashable, _SharedListing] = field(default_factory=dict)


_folders: WeakValueDictionary[Hashable, _Folder] = WeakValueDictionary()


class _SharingStore:
    def __init__(self, store: Store, key: Hashable, owner: SharingConnections) -> None:
        self._store = self._lister = store
        self._owner = owner
        with _registry_lock:
            self._folder = _folders.setdefault(key, _Folder())
            self._folder.stores.add(self)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def walk(self, skip: Callable[[str], object]) -> Listing:
        return self._shared(skip, self._store.walk(skip))

    def list_from(self, path: str) -> Listing | None:
        listing = self._store.list_from(path)
        return None if listing is None else self._shared(path, listing)

    def find_broken_link(self, paths: Iterable[str]) -> str | None:
        return self._lister.find_broken_link(paths)

    def _shared(self, request: Hashable, own: Listing) -> Listing:
        """Return another's listing or, failing that, this store's own. A listing does nothing until it is read."""
        listings, as_of = self._folder.listings, self._owner.as_of
        with _registry_lock:
            if len(self._folder.stores) == 1:
                listings.clear()
                self._lister = self._store
                return own
            for stale in [key for key, each in listings.items() if each.began < as_of or each.error]:
                del listings[stale]
            shared = listings.setdefault(request, _SharedListing(self._store, own))
        self._lister = shared.store
        return shared.read()


@dataclass(eq=False)
class _Readers:
    """Those who read one queue, and when it was last found empty."""

    queues: WeakSet[_SharingQueue] = field(default_factory=WeakSet)
    receiving: threading.Lock = field(default_factory=threading.Lock)
    empty_as_of: datetime = BEGINNING


_queues: WeakValueDictionary[Hashable, _Readers] = WeakValueDictionary()


class _SharingQueue:
    """Gives every message to each reader, and deletes it when the last of them has finished with it."""

    def __init__(self, queue: Queue, key: Hashable, owner: SharingConnections) -> None:
        self._queue = queue
        self._owner = owner
        # One that falls this far behind finds the rest at its next listing.
        self._unread: deque[tuple[datetime, list[Message]]] = deque(maxlen=_MOST_UNREAD)
        self._unfinished: set[str] = set()
        with _registry_lock:
            self._readers = _queues.setdefault(key, _Readers())
            self._readers.queues.add(self)

    def receive(self) -> list[Message]:
        if not self._unread:
            with self._readers.receiving:
                if not self._unread and self._readers.empty_as_of < self._owner.as_of:
                    self._receive_for_all()
        messages: list[Message] = []
        while self._unread:
            received_at, some = self._unread.popleft()
            # A listing that is made in their place must cover them.
            self._owner.as_of = max(self._owner.as_of, received_at)
            messages += some
        return messages

    def _receive_for_all(self) -> None:
        messages = self._queue.receive()
        if not messages:
            self._readers.empty_as_of = utc_now()
        with _registry_lock:
            for reader in self._readers.queues if messages else ():
                reader._unfinished.update(message.id for message in messages)
                reader._unread.append((utc_now(), messages))

    def delete(self, messages: Sequence[Message]) -> None:
        with _registry_lock:
            self._unfinished.difference_update(message.id for message in messages)
            readers = list(self._readers.queues)
            finished = [
                each for each in messages if not any(each.id in reader._unfinished for reader in readers)
            ]
        if finished:
            self._queue.delete(finished)
