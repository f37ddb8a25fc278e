"""
What a sensor remembers: its cursor, and the changes that it gave to each run, for as long as that run exists.

One write of the receipt both moves the cursor and gives the changes, so the receipt names the last run's.
They are filed under that run's id before the receipt is next replaced.
"""

from collections.abc import Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any

from airflow_lakeflow_triggers.sources.base import Details, Position
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.stored import Format2, StateError, StateStore
from airflow_lakeflow_triggers.watching import format1
from airflow_lakeflow_triggers.watching.batches import RECEIPT_KEY, Part, Receipt, is_format1, save_parts
from airflow_lakeflow_triggers.watching.tracker import Taken

GIVEN_PREFIX, FORMAT1_RUN_PREFIX = "given/", "run/"
LIMIT_KEY = "most_characters"
"""Where the scheduler says how much JSON the database can hand from one task to the next."""


class Gift(Format2):
    """The changes that one run was given."""

    run: str
    parts: tuple[Part, ...]


class SensorReceipt(Format2):
    """A sensor's cursors, and its last gift."""

    receipt: Receipt = Receipt()
    gift: Gift | None = None


def run_of(key: str) -> str:
    """Return the id of the run that a key under ``GIVEN_PREFIX`` is kept for."""
    return key.split("/", 3)[-1]


def layer_keys(stored: Any) -> set[str]:
    """Return where the layers that a stored receipt names are."""
    return (
        format1.layer_keys(stored) if is_format1(stored) else SensorReceipt.parse(stored).receipt.layer_keys
    )


class SensorMemory:
    """The memory of one location and connection: a templated sensor has one for each."""

    def __init__(self, spec: DataTrigger, store: StateStore) -> None:
        self._spec = spec
        self._store = store
        self._place = f"{spec.conn_id or ''} {spec.identity}"
        self._name = _digest(self._place)
        stored = store.get(f"{RECEIPT_KEY}/{self._name}")
        self._format1: dict[str, Any] = stored if is_format1(stored) else {}
        self._unsaved: format1.Cursors = {}
        self._stored = (
            SensorReceipt(receipt=Receipt.of(stored)) if self._format1 else SensorReceipt.parse(stored or {})
        )

    @property
    def has_more(self) -> bool:
        """Whether the last run left changes that had been released."""
        return bool(self._stored.receipt.more or self._format1.get("more"))

    def most_characters(self) -> int | None:
        """Return the most JSON that one run may take."""
        limits = [self._spec.max_characters, self._store.get(LIMIT_KEY)]
        return min(filter(None, limits), default=None)

    def load(self) -> format1.Cursors:
        """Read the cursors."""
        if self._format1:
            self._unsaved = format1.read_cursors(self._spec, self._store, self._format1)
            return {place: dict(cursor) for place, cursor in self._unsaved.items()}
        cursors = self._stored.receipt.cursors_for(self._spec.places)
        return {place: cursor.load(self._store) for place, cursor in cursors.items()}

    def recall(self, run: str) -> list[Details] | None:
        """Return the changes that a run was given, if it was."""
        gift = self._stored.gift
        if gift is None or gift.run != run:
            stored = self._store.get(self._key("gift", run))
            gift = Gift.parse(stored) if stored else None
        if gift is None:
            old = (
                self._format1 if self._format1.get("run") == run else self._store.get(self._format1_key(run))
            )
            return list(old["changes"]) if old else None
        try:
            return [change for part in gift.parts for change in part.read(self._store)]
        except StateError:
            return None  # They were swept with an earlier run of the same id.

    def first_seen(self, positions: Sequence[Position], now: datetime) -> datetime:
        """Return when exactly these changes were first held."""
        key, mark = f"seen/{self._name}", _digest(repr(list(positions)))
        earlier = self._store.get(key)
        if earlier and earlier["changes"] == mark:
            return datetime.fromisoformat(earlier["at"])
        self._store.set(key, {"version": 1, "changes": mark, "at": now.isoformat()})
        return now

    def commit(self, taken: Taken, run: str | None, *, has_more: bool) -> None:
        """Move the cursors and, if there is a run, give it the changes."""
        store, before, gift = self._store, self._stored.receipt, self._stored.gift
        if "run" in self._format1:
            gift = self._give(self._format1["run"], self._format1["changes"])
        if run is not None:
            if gift:
                store.set(self._key("gift", gift.run), gift.to_json())
            gift = self._give(run, taken.changes)
        for place, cursor in self._unsaved.items():
            moves = taken.moves[place]
            moves.given.update({key: position for key, position in cursor.items() if key not in moves})
        receipt = before.next(
            store, taken.moves, fires=run is not None, more=[self._spec.key] if has_more else []
        )
        # A templated list of tables comes back to the ones that this run leaves out.
        watched = {cursor.location for cursor in receipt.cursors}
        others = [cursor for cursor in before.cursors if cursor.location not in watched]
        receipt = receipt.model_copy(update={"cursors": (*receipt.cursors, *others)})

        self._stored = SensorReceipt(receipt=receipt, gift=gift)
        store.set(f"{RECEIPT_KEY}/{self._name}", self._stored.to_json())
        for key in (before.layer_keys | format1.layer_keys(self._format1)) - receipt.layer_keys:
            store.delete(key)
        self._format1, self._unsaved = {}, {}

    def _give(self, run: str, changes: Sequence[Details]) -> Gift:
        return Gift(
            run=run, parts=save_parts(self._store, changes, f"{GIVEN_PREFIX}{self._name}/", f"/{run}")
        )

    def _key(self, part: str, run: str) -> str:
        return f"{GIVEN_PREFIX}{self._name}/{part}/{run}"

    def _format1_key(self, run: str) -> str:
        return FORMAT1_RUN_PREFIX + _digest(self._place + run)


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]
