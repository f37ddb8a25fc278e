"""A folder on this machine."""

import errno
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from airflow_lakeflow_triggers.sources.stores.base import (
    LOW_64,
    Listing,
    Stamp,
    Store,
    Writing,
    make_stamp,
    modified_ns,
)
from airflow_lakeflow_triggers.sources.stores.writers import inspect_writing

# Removed while being listed, or a link that leads nowhere.
_GONE = (errno.ENOENT, errno.ELOOP)


class LocalStore(Store):
    """Lists with ``os.scandir``, following links."""

    atomic = False

    def __init__(self, root: str) -> None:
        self._root = root.rstrip("/") + "/"

    def walk(self, skip: Callable[[str], object]) -> Listing:
        top = os.stat(self._root)
        pending: list[tuple[str, tuple[tuple[int, int], ...]]] = [("", ((top.st_dev, top.st_ino),))]
        while pending:
            folder, ancestors = pending.pop()
            self._entering(folder)
            try:
                # With a descriptor, each stat resolves one name and not the whole path.
                descriptor = os.open(self._root + folder, os.O_RDONLY | os.O_DIRECTORY)
            except FileNotFoundError:
                if not folder:
                    raise
                continue
            try:
                with os.scandir(descriptor) as entries:
                    for entry in entries:
                        try:
                            stat = entry.stat()
                        except OSError as error:
                            if error.errno in _GONE or skip(entry.name):
                                continue
                            raise
                        if S_ISREG(stat.st_mode):
                            # make_stamp, inlined: this line is most of what an idle poll costs in Python.
                            yield folder + entry.name, stat.st_size << 64 | stat.st_mtime_ns & LOW_64
                        elif S_ISDIR(stat.st_mode) and not skip(entry.name):
                            node = (stat.st_dev, stat.st_ino)
                            if not (node in ancestors and entry.is_symlink()):
                                pending.append((f"{folder}{entry.name}/", (*ancestors, node)))
            finally:
                os.close(descriptor)

    def _entering(self, folder: str) -> None:
        """Hear that a folder is about to be listed."""

    def stamp(self, path: str) -> Stamp | None:
        try:
            stat = os.stat(self._root + path)
        except FileNotFoundError:
            return None
        return make_stamp(stat.st_size, stat.st_mtime_ns)

    def arrived_ns(self, path: str, stamp: Stamp) -> int:
        # Unlike the modified time, no move keeps this one and no copy can set it.
        with suppress(FileNotFoundError):
            return os.stat(self._root + path).st_ctime_ns
        return modified_ns(stamp)

    def writing(self, path: str, stamp: Stamp) -> Writing:
        return inspect_writing(self._root + path, stamp)

    def find_broken_link(self, paths: Iterable[str]) -> str | None:
        folders = {path.rpartition("/")[0] for path in paths}
        while folders := {each for each in folders if each and not os.path.exists(self._root + each)}:
            if links := [each for each in folders if os.path.islink(self._root + each)]:
                return min(links)
            folders = {each.rpartition("/")[0] for each in folders}
        return None

    def read(self, path: str) -> bytes:
        return Path(self._root + path).read_bytes()

    def is_mounted(self) -> bool:
        return os.path.ismount(self._root)
