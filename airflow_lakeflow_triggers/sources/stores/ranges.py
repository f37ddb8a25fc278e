"""
Listing a large bucket in parallel.

Each page of a listing names the next, so one listing waits for the network once for every thousand keys. But a
listing can also start at any key. So each one notes keys that divide it evenly, and the next lists the ranges
between them all at once. They cover every possible key, whatever has been added or removed since.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import compress
from typing import Any, NamedTuple

from airflow_lakeflow_triggers.sources.stores.base import Stamp, make_stamp

PAGE_KEYS = 1000
RANGE_KEYS = 3800
"""A little under four pages, so that a range which has grown somewhat takes no more requests."""

_RANGES_AT_ONCE = 32
# A store that only resembles S3 may list some keys out of order, which only a listing in one piece is sure to show.
_LISTINGS_BETWEEN_CHECKS = 20


class Page(NamedTuple):
    """Some objects, by column."""

    keys: list[str]
    sizes: list[int]
    stamps: list[Stamp]


def pages_after(native: Any, prefix: str, start_after: str | None) -> Iterator[Page]:
    """List an obstore store in one piece."""
    from arro3.core import DataType

    for batch in native.list(prefix or None, offset=start_after, chunk_size=PAGE_KEYS, return_arrow=True):
        keys, sizes, etags = (batch[name].to_pylist() for name in ("path", "size", "e_tag"))
        microseconds = batch["last_modified"].cast(DataType.int64()).to_pylist()
        stamps = [
            make_stamp(size, moment // 10**6 * 10**9, etag or "")
            for size, moment, etag in zip(sizes, microseconds, etags, strict=True)
        ]
        yield Page(keys, sizes, stamps)


class RangeLister:
    """Lists one prefix of an obstore store, again and again."""

    def __init__(self, native: Any, prefix: str) -> None:
        self._native = native
        self._prefix = prefix
        self._dividers: list[str] = []
        self._is_in_order = True
        self._listings = 0

    def pages(self) -> Iterator[Page]:
        """List every object."""
        self._listings += 1
        if self._dividers and self._is_in_order and self._listings % _LISTINGS_BETWEEN_CHECKS:
            pages = self._in_ranges()
        else:
            pages = pages_after(self._native, self._prefix, None)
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
        with ThreadPoolExecutor(_RANGES_AT_ONCE, "lakeflow-listing") as pool:
            while ranges or running:
                # No more than these are held in memory.
                while ranges and len(running) < _RANGES_AT_ONCE:
                    running.append(pool.submit(self._range, *ranges.popleft()))
                yield from running.popleft().result()

    def _range(self, after: str | None, last: str | None) -> list[Page]:
        pages = []
        for page in pages_after(self._native, self._prefix, after):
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
