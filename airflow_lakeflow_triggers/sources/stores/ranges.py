"""
Listing a large bucket in parallel.

Each page of a listing names the next, so one listing waits for the network once for every thousand keys. But a
listing can also start at any key. So each one notes keys that divide it evenly, and the next lists the ranges
between them all at once. They cover every possible key, whatever has been added or removed since.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import compress
from typing import NamedTuple

from airflow_lakeflow_triggers.sources.stores.base import Stamp

PAGE_KEYS = 1000
RANGE_KEYS = 3800
"""A little under four pages, so that a range which has grown somewhat takes no more requests."""

# A store that only resembles S3 may list some keys out of order, which only a listing in one piece is sure to show.
_LISTINGS_BETWEEN_CHECKS = 20


class Page(NamedTuple):
    """Some objects, by column."""

    keys: list[str]
    sizes: list[int]
    stamps: list[Stamp]


PagesAfter = Callable[[str | None], Iterator[Page]]
"""Lists a prefix in one piece, from a key or from its start. It may include the keys up to that one."""


class RangeLister:
    """
    Lists one prefix, again and again.

    :param at_once: How many ranges may be listed at a time.
    """

    def __init__(self, pages_after: PagesAfter, at_once: int) -> None:
        self.pages_after = pages_after
        self._at_once = at_once
        self._dividers: list[str] = []
        self._is_in_order = True
        self._listings = 0

    def pages(self) -> Iterator[Page]:
        """List every object."""
        self._listings += 1
        if self._dividers and self._is_in_order and self._listings % _LISTINGS_BETWEEN_CHECKS:
            pages = self._in_ranges()
        else:
            pages = self.pages_after(None)
        dividers: list[str] = []
        last, until_divider = "", RANGE_KEYS
        for page in pages:
            # An empty object may be a folder marker, which sorts by a slash that obstore has dropped.
            keys = [last, *compress(page.keys, page.sizes)]
            self._is_in_order = self._is_in_order and keys == sorted(keys)
            last = keys[-1]
            dividers += page.keys[until_divider - 1 :: RANGE_KEYS]
            until_divider = (until_divider - len(page.keys) - 1) % RANGE_KEYS + 1
            yield page
        self._dividers = sorted(set(dividers))

    def _in_ranges(self) -> Iterator[Page]:
        ranges = deque(zip([None, *self._dividers], [*self._dividers, None], strict=True))
        running: deque[Future[list[Page]]] = deque()
        with ThreadPoolExecutor(self._at_once, "lakeflow-listing") as pool:
            while ranges or running:
                # No more than these are held in memory.
                while ranges and len(running) < self._at_once:
                    running.append(pool.submit(self._range, *ranges.popleft()))
                yield from running.popleft().result()

    def _range(self, after: str | None, last: str | None) -> list[Page]:
        pages = []
        for page in self.pages_after(after):
            pages.append(_within(page, after, last))
            if last is not None and page.keys and page.keys[-1] >= last:
                break
        return pages


def _within(page: Page, after: str | None, last: str | None) -> Page:
    def is_inside(key: str) -> bool:
        return (after is None or key > after) and (last is None or key <= last)

    if not page.keys or (is_inside(min(page.keys)) and is_inside(max(page.keys))):
        return page
    chosen = list(map(is_inside, page.keys))
    return Page._make(list(compress(column, chosen)) for column in page)
