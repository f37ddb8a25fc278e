"""
The journal of a DAG's finished runs, which the scheduler writes and other DAGs' watchers read.

A trigger cannot list runs, and ``db clean`` deletes them. So each ending is added to an asset's state, in the
transaction that ends the run. Entries are numbered and never change: a reader needs to keep only a number.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple
from uuid import uuid4

from airflow_lakeflow_triggers.stored import StateStore, Stored

PAGE_SIZE = 100
KEPT_PAGES = 100

_HEAD_KEY = "head"


class Ending(NamedTuple):
    """One end of a run. A run that is cleared ends again."""

    run_id: str
    state: Literal["success", "failed"]
    at: datetime


class JournalHead(Stored):
    """
    How far a journal goes.

    :param id: Tells it from one that was begun again after its state was cleared.
    :param count: How many entries it has ever had.
    """

    id: str
    count: int = 0

    @property
    def oldest(self) -> int:
        """The number of the oldest entry that is kept."""
        return max(0, (self.count - 1) // PAGE_SIZE - KEPT_PAGES) * PAGE_SIZE


class JournalPage(Stored):
    """Entries with consecutive numbers."""

    endings: list[Ending] = []


class Journal:
    """One DAG's journal. Only one writer may use it at a time."""

    def __init__(self, store: StateStore) -> None:
        self._store = store
        stored = store.get(_HEAD_KEY)
        self.head = JournalHead.model_validate(stored) if stored else None

    def read_from(self, first: int) -> Iterator[tuple[int, Ending]]:
        """Yield each entry that is kept, from this number on, with its number."""
        if self.head is None or first >= self.head.count:
            return
        for start in range(max(first, self.head.oldest) // PAGE_SIZE * PAGE_SIZE, self.head.count, PAGE_SIZE):
            for number, ending in enumerate(self._page(start), start):
                if first <= number < self.head.count:
                    yield number, ending

    def newest_first(self) -> Iterator[Ending]:
        """Yield the entries backwards, reading no more pages than are asked for."""
        if self.head:
            for start in reversed(range(self.head.oldest, self.head.count, PAGE_SIZE)):
                yield from reversed(self._page(start))

    def add(self, endings: Sequence[Ending]) -> None:
        """Add entries, and forget the oldest."""
        head = self.head or JournalHead(id=uuid4().hex)
        for ending in endings:
            page = JournalPage(endings=[*self._page(head.count), ending])
            self._store.set(_page_key(head.count), page.model_dump(mode="json"))
            oldest, head = head.oldest, JournalHead(id=head.id, count=head.count + 1)
            if head.oldest > oldest:
                self._store.delete(_page_key(oldest))
        if endings:
            self._store.set(_HEAD_KEY, head.model_dump(mode="json"))
            self.head = head

    def _page(self, number: int) -> list[Ending]:
        return JournalPage.model_validate(self._store.get(_page_key(number)) or {}).endings


def _page_key(number: int) -> str:
    return f"page/{number // PAGE_SIZE}"
