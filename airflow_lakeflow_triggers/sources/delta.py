"""
Delta tables, read straight from ``_delta_log``.

Opening a table costs a checkpoint read, and its history does not say whether a commit changed data.
The commit files do: an ``add`` or ``remove`` action with ``dataChange`` set.
"""

import json
import re
from bisect import bisect_right
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from io import BytesIO
from itertools import takewhile
from zlib import crc32

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.base import BEGINNING, Change, Cursor, Poll, Position
from airflow_lakeflow_triggers.sources.commits import LOG_CLEANED, RECREATED, commit_change, delta_time
from airflow_lakeflow_triggers.sources.stores.base import (
    ListAgainError,
    Listing,
    Stamp,
    Store,
    modified_at,
    size_of,
)

COMMITS_PER_POLL = 500

_MOST_READERS = 32
_MOST_BYTES_AT_ONCE = 128 << 20
_COMMIT_FILE = re.compile(r"(\d{20})\.json")
_STAGED = "_staged_commits"
_CATALOG_MANAGED = re.compile(rb'"writerFeatures"\s*:\s*\[[^]]*"catalog(?:Managed|Owned-preview)"')
_NOT_THE_AUTHORITY = (
    "its catalog manages its commits, so its log may lack the newest. Watch it by its Unity Catalog name, "
    "or with sql_conn_id."
)
_NO_TABLE_YET: Position = {"version": -1}


@dataclass(frozen=True)
class _Commit:
    version: int
    stamp: Stamp
    checksum: int
    operation: str | None
    at: datetime
    changes_data: bool

    @property
    def position(self) -> Position:
        # A version alone cannot tell a table from its replacement.
        return {"version": self.version, "stamp": self.stamp, "checksum": self.checksum}


class DeltaSource:
    """
    Reports the commits that change a table's data.

    :param table: What changes call the table.
    :param log: The table's ``_delta_log`` folder.
    """

    def __init__(self, table: str, log: Store) -> None:
        self._table = table
        self._log = log

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        try:
            return self._poll(cursor.get(self._table), since)
        except ListAgainError:
            return self.poll(cursor, since)

    def _poll(self, position: Position, since: datetime) -> Poll:
        if position is None or position == _NO_TABLE_YET:
            return self._start(since if position is None else None)

        # The position may be one that another way of watching this table left.
        last = position.get("version", 0)
        found = self._from(last)
        if last in found and found[last] == position.get("stamp"):
            return self._read_after(last, found)
        found = self._all()
        if not found:
            raise SourceError("the table's log has vanished. Restore or recreate the table.")
        same = self._read(last, found) if last in found else None
        if same and position.get("checksum", same.checksum) == same.checksum:
            return self._read_after(last, found, same.position)
        if min(found) == last + 1:
            return self._read_after(last, found)
        return self._break(found, LOG_CLEANED if min(found) > last else RECREATED)

    def _break(self, found: dict[int, Stamp], reason: str) -> Poll:
        newest = self._read(max(found), found)
        return Poll([commit_change(self._table, newest.position, newest.version, reason, newest.at)])

    def _start(self, since: datetime | None) -> Poll:
        found = self._all()
        if not found:
            return Poll(passed={self._table: _NO_TABLE_YET} if since else {}, missing=True)
        versions = sorted(found)
        old = bisect_right(versions, since, key=lambda each: self._read(each, found).at) if since else 0
        if not old:
            if versions[0] and since and since > BEGINNING:
                return self._break(found, LOG_CLEANED)
            return self._read_after(versions[0] - 1, found)
        baseline = self._read(versions[old - 1], found)
        return self._read_after(baseline.version, found, baseline.position)

    def _read_after(self, last: int, found: dict[int, Stamp], passed: Position = None) -> Poll:
        versions = list(takewhile(found.__contains__, range(last + 1, last + COMMITS_PER_POLL + 1)))
        changes: list[Change] = []
        for commit in self._read_all(versions, found):
            passed = None if commit.changes_data else commit.position
            if commit.changes_data:
                changes.append(
                    commit_change(self._table, commit.position, commit.version, commit.operation, commit.at)
                )
        version = last + 1 + len(versions)
        # A listing made during a commit can show a hole once. One that is still there is damage.
        if version == last + 1 and max(found) > version:
            raise SourceError(
                f"commit {version} is missing from the log, which goes on to {max(found)}. Restore it."
            )
        return Poll(changes, {self._table: passed} if passed else {}, more=version in found)

    def _read_all(self, versions: list[int], found: dict[int, Stamp]) -> list[_Commit]:
        """Read commits, side by side where the store can."""
        largest = max((size_of(found[each]) for each in versions), default=0)
        readers = min(_MOST_READERS, len(versions), _MOST_BYTES_AT_ONCE // (largest + 1))
        if readers < 2 or not self._log.reads_in_parallel:
            return [self._read(each, found) for each in versions]
        with ThreadPoolExecutor(readers, "lakeflow-delta") as pool:
            return list(pool.map(partial(self._read, found=found), versions))

    def _from(self, version: int) -> dict[int, Stamp]:
        """Find this commit and those after it: one request to an object store."""
        if (listing := self._log.list_from(_file(version))) is not None:
            return _commits(listing)
        found: dict[int, Stamp] = {}
        for each in range(version, version + COMMITS_PER_POLL + 2):
            if (stamp := self._log.stamp(_file(each))) is None:
                break
            found[each] = stamp
        return found

    def _all(self) -> dict[int, Stamp]:
        try:
            return _commits(self._log.walk(lambda folder: folder != _STAGED))
        except FileNotFoundError:
            return {}

    def _read(self, version: int, found: dict[int, Stamp]) -> _Commit:
        content = self._log.read(_file(version))
        if _CATALOG_MANAGED.search(content):
            raise SourceError(_NOT_THE_AUTHORITY)
        info, changes_data = None, False
        try:
            if not content:
                raise ValueError("it is empty")
            for line in filter(bytes.strip, BytesIO(content)):
                action = json.loads(line)
                info = info or action.get("commitInfo")
                file = action.get("add") or action.get("remove")
                changes_data = changes_data or bool(file and file.get("dataChange"))
                if info and changes_data:
                    break
        except (ValueError, AttributeError) as error:
            raise SourceError(f"_delta_log/{_file(version)} is not a Delta commit ({error}).") from error
        info = info or {}
        at = delta_time(info.get("inCommitTimestamp") or info.get("timestamp")) or modified_at(found[version])
        return _Commit(version, found[version], crc32(content), info.get("operation"), at, changes_data)


def _file(version: int) -> str:
    return f"{version:020}.json"


def _commits(listing: Listing) -> dict[int, Stamp]:
    found = {}
    for path, stamp in listing:
        if match := _COMMIT_FILE.fullmatch(path):
            found[int(match[1])] = stamp
        elif path.startswith(f"{_STAGED}/"):
            raise SourceError(_NOT_THE_AUTHORITY)
    return found
