"""
Watching for a sensor: one task at a time takes what is new, and keeps it for its run.

There is no scheduler to commit for a sensor, so it writes the receipt itself. That is safe only because
Airflow lets one instance of the task be on a worker at a time.
"""

import time
from collections.abc import Callable, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.base import BEGINNING, Change, Cursor, Details
from airflow_lakeflow_triggers.sources.opening import Connections, Purpose
from airflow_lakeflow_triggers.sources.stores.base import Listing
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.stored import StateStore
from airflow_lakeflow_triggers.watching.health import describe_errors
from airflow_lakeflow_triggers.watching.state import (
    RECEIPT_KEY,
    load_cursor,
    next_receipt,
    parse_receipt,
)
from airflow_lakeflow_triggers.watching.tracker import Tracker


class Sensing:
    """
    One sensor's search for changes.

    :param store: Where the cursor is kept, or ``None`` to look from the spec's ``since`` and keep nothing.
    """

    def __init__(
        self,
        spec: DataTrigger,
        connections: Connections,
        store: StateStore | None = None,
        *,
        purpose: Purpose = "sensor",
        progress: Callable[[Listing], Listing] = iter,
    ) -> None:
        self._spec = spec
        self._store = store
        # A templated location or connection has a cursor of its own for each value.
        self._place = f"{spec.conn_id or ''} {spec.identity}"
        self._receipt_key = f"{RECEIPT_KEY}/{_digest(self._place)}"
        self._stored: dict[str, Any] = (store and store.get(self._receipt_key)) or {}
        self._receipt = parse_receipt(self._stored or None)
        cursor = load_cursor(store, self._receipt) if store else {}
        since = dict.fromkeys((place.label for place in spec.places), spec.since or BEGINNING)
        self._tracker = Tracker(
            spec, connections, cursor, since, purpose=purpose, progress=progress, resuming=self._receipt.more
        )
        self._looked = False

    @property
    def next_look(self) -> datetime:
        """When to look again."""
        return self._tracker.next_poll

    @property
    def missing(self) -> list[str]:
        """The sources that do not exist yet."""
        return self._tracker.missing

    def look(self) -> bool:
        """Look once, and return whether there are changes to take."""
        self._tracker.poll(everything=True)
        if message := describe_errors(self._tracker.errors):
            raise SourceError(message)
        held = self._tracker.backlog.held
        if held and self._spec.quiet_period and self._tracker.caught_up and not self._tracker.unsettled:
            self._tracker.last_change = self._last_change(held)
        if held and self._tracker.waiting_for() is None:
            self._tracker.release()
        return self._tracker.backlog.would_fire

    def _last_change(self, held: Sequence[Change]) -> datetime | None:
        """Go by the data's own times, or else by when it was first seen: a sensor is not always running."""
        seen_at, is_first, self._looked = self._tracker.last_change, not self._looked, True
        times = [change.at for change in held if change.at]
        if len(times) == len(held) and max(times) <= utc_now():
            return max(times) if is_first else seen_at
        if self._store is None or seen_at is None:
            return seen_at
        key, mark = f"seen/{_digest(self._place)}", _digest(repr([each.position for each in held]))
        if (earlier := self._store.get(key)) and earlier["changes"] == mark:
            return datetime.fromisoformat(earlier["at"])
        self._store.set(key, {"version": 1, "changes": mark, "at": seen_at.isoformat()})
        return seen_at

    def look_fully(self) -> bool:
        """Look until nothing is left unread or waiting for its second look."""
        while True:
            found = self.look()
            if self._tracker.caught_up:
                return found
            time.sleep(max(0.0, (self.next_look - utc_now()).total_seconds()))

    def recall(self, run: str) -> list[Details] | None:
        """Return the changes that this run took before, if it did."""
        if self._stored.get("run") == run:
            return list(self._stored["changes"])
        earlier = self._store and self._store.get(self._run_key(run))
        return list(earlier["changes"]) if earlier else None

    def take(self, run: str = "", limit: int | None = None) -> list[Details]:
        """Take the changes that were found. One write gives them to ``run`` and moves the cursor."""
        changes, moves, _ = self._tracker.take(limit)
        if self._store is None:
            return changes
        if "run" in self._stored:
            self._store.set(
                self._run_key(self._stored["run"]), {"version": 1, "changes": self._stored["changes"]}
            )
        self._commit(self._store, moves, {"run": run, "changes": changes})
        return changes

    def pass_over(self) -> None:
        """Save what a look that found nothing has seen, so that the next can tell what has changed since."""
        if self._store and (moves := self._tracker.take(None)[1]):
            self._commit(self._store, moves, {})

    def _commit(self, store: StateStore, moves: Cursor, given: dict[str, Any]) -> None:
        receipt = next_receipt(store, self._receipt, moves, fires=bool(given), more=self._tracker.has_more)
        store.set(self._receipt_key, {**self._stored, **receipt.model_dump(mode="json"), **given})
        for layer in self._receipt.layers:
            for key in filter(receipt.makes_garbage_of, layer.keys):
                store.delete(key)

    def _run_key(self, run: str) -> str:
        return f"run/{_digest(self._place + run)}"


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]
