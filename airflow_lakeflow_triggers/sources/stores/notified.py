"""A folder on a disk of this machine, whose changes the kernel tells of."""

import os
from collections.abc import Callable
from contextlib import suppress

from airflow_lakeflow_triggers.sources.stores.base import Listing, Stamp, Writing
from airflow_lakeflow_triggers.sources.stores.local import LocalStore


class NotifiedStore(LocalStore):
    """
    Watches each folder that it lists. Linux alone has this.

    :param wake: Called, on another thread, when something has changed.
    """

    def __init__(self, root: str, wake: Callable[[], None]) -> None:
        from airflow_lakeflow_triggers.sources.stores.inotify import Subscription

        super().__init__(root)
        self._subscription = Subscription(self._root, wake)
        self._listed: set[str] = set()
        self._root_node: tuple[int, int] | None = None

    def walk(self, skip: Callable[[str], object]) -> Listing:
        self._listed, self._subscription.is_deaf = set(), False
        self._root_node = self._node()
        return super().walk(skip)

    def _entering(self, folder: str) -> None:
        self._listed.add(folder)
        self._subscription.watch(folder)

    def stamp(self, path: str) -> Stamp | None:
        # A log that is read from its cursor is never listed.
        if self._node() != self._root_node:
            self._root_node = self._node()
            self._entering("")
        return super().stamp(path)

    def writing(self, path: str, stamp: Stamp) -> Writing:
        found = super().writing(path, stamp)
        if found.is_open is None:
            # Another user's file. If it has not changed since it was heard to be closed, it still is.
            with suppress(FileNotFoundError):
                if os.stat(self._root + path).st_ctime <= self._subscription.finished_at(path):
                    return found._replace(is_open=False)
        return found

    def changed_files(self) -> set[str] | None:
        """Return the files that may have changed since the last call, or ``None`` if only a listing can say."""
        paths = self._subscription.take_paths()
        self._subscription.keep(self._listed)
        is_same_folder = self._root_node is not None and self._node() == self._root_node
        if paths is None or self._subscription.is_deaf or not is_same_folder:
            return None
        are_files = all(
            os.path.isfile(self._root + path) or not os.path.lexists(self._root + path) for path in paths
        )
        return paths if are_files else None

    def _node(self) -> tuple[int, int] | None:
        """Name the root: nothing tells of a volume mounted over it, or of a folder above it that is renamed."""
        with suppress(OSError):
            stat = os.stat(self._root)
            return stat.st_dev, stat.st_ino
        return None
