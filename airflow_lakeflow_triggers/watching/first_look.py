"""
Where each place's history begins: what changed before then is the baseline, and fires nothing.

A DAG that starts paused has no watcher yet, so only the scheduler can say when Airflow first saw its trigger.
The answer is saved before the first listing, which may keep failing for hours.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

from pydantic import BaseModel

from airflow_lakeflow_triggers.specs.data import DataTrigger, WatchedPlace
from airflow_lakeflow_triggers.stored import Format2, StateStore
from airflow_lakeflow_triggers.watching.batches import Receipt, is_format1
from airflow_lakeflow_triggers.watching.format1 import Migrated
from airflow_lakeflow_triggers.watching.messages import FirstSeenRequest, Resending

LOOK_BACK = timedelta(minutes=5)
SINCE_KEY, FIRST_SEEN_KEY = "since", "first_seen"


class FirstSeen(Format2):
    """The scheduler's answer to the request of a watcher that started at ``started``."""

    started: datetime
    at: datetime


class _Beginning(BaseModel):
    conn_id: str | None
    location: str
    at: datetime


class Beginnings(Format2):
    """Each place's ``since``, and the request for those that have none yet."""

    places: tuple[_Beginning, ...] = ()
    asked: FirstSeenRequest | None = None

    @classmethod
    def read(cls, store: StateStore) -> Beginnings:
        """Read them. Those of format 1 come with its cursors."""
        stored = store.get(SINCE_KEY)
        return cls() if stored is None or is_format1(stored) else cls.parse(stored)

    def of(self, places: Collection[WatchedPlace], receipt: Receipt) -> dict[WatchedPlace, datetime]:
        """Return those that are known. A place whose connection never worked keeps its own under the next."""
        exact = {(each.conn_id, each.location): each.at for each in self.places}
        has_cursor = {(cursor.conn_id, cursor.location) for cursor in receipt.cursors}
        watched = {(place.conn_id, place.location) for place in places}
        unused = {
            location: at
            for (conn_id, location), at in exact.items()
            if (conn_id, location) not in has_cursor | watched
        }
        found = {
            place: exact.get((place.conn_id, place.location), unused.get(place.location)) for place in places
        }
        return {place: at for place, at in found.items() if at}


class FirstLook:
    """
    Finds out, and saves, each place's ``since``.

    :param old: What a watcher of format 1 knew.
    """

    def __init__(
        self,
        places: Mapping[WatchedPlace, Sequence[DataTrigger]],
        store: StateStore,
        receipt: Receipt,
        old: Migrated,
        request: FirstSeenRequest,
    ) -> None:
        self._store = store
        self._stored = Beginnings.read(store)
        self._resending = Resending()
        self._places = places
        now = request.started
        looked_at = receipt.cursors_for(list(places)).keys() | old.cursors.keys()
        self.since = {**old.since, **self._stored.of(places, receipt)}
        for place, specs in places.items():
            given = [spec.since for spec in specs if spec.since]
            if len(given) == len(specs) and (place not in looked_at or place not in self.since):
                self.since[place] = min(given)
            elif place in looked_at:
                self.since.setdefault(place, now)
        asked = self._stored.asked or request
        self._request = asked.model_copy(update={"sender": request.sender}) if self.is_waiting else None
        self._save(prune=False)

    @property
    def is_waiting(self) -> bool:
        """Whether a place waits for the scheduler's answer."""
        return len(self.since) < len(self._places)

    def advance(self, now: datetime) -> list[FirstSeenRequest]:
        """Take the answer if it has come, or return the request if that is due."""
        if self._request is None:
            return []
        stored = self._store.get(FIRST_SEEN_KEY)
        answer = FirstSeen.parse(stored) if stored else None
        if answer is None or answer.started != self._request.started:
            return [self._request] if self._resending.is_due(now) else []
        # Object stores give whole seconds.
        that_second = answer.at.replace(microsecond=0) - timedelta.resolution
        since = answer.at - LOOK_BACK if self._request.looks_back else that_second
        self.since = {place: self.since.get(place, since) for place in self._places}
        self._request = None
        self._save(prune=False)
        return []

    def prune(self) -> None:
        """Forget the places that are no longer watched. Only a watcher whose batches are being taken may."""
        self._save(prune=True)

    def _save(self, *, prune: bool) -> None:
        places = {} if prune else {(each.conn_id, each.location): each for each in self._stored.places}
        for place, at in self.since.items():
            places[place.conn_id, place.location] = _Beginning(
                conn_id=place.conn_id, location=place.location, at=at
            )
        current = Beginnings(places=tuple(places.values()), asked=self._request)
        if current != self._stored:
            self._store.set(SINCE_KEY, current.to_json())
            self._stored = current
