"""
The kernel's notifications of changes to local folders. They are hints: a listing is the truth.

Linux allows a user few inotify instances, so one, and one thread that reads it, serve the whole process.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from weakref import WeakKeyDictionary, finalize

from inotify_simple import Event, INotify, flags

# Files that land together should start one run, so a burst is reported when it pauses, or else this often.
_PAUSE_SECONDS, _LONGEST_BURST_SECONDS = 0.05, 1.0
_MOST_PATHS = 2000
# The limit is the user's, and other programs need theirs.
_MOST_FOLDERS = 50_000

_FINISHED = flags.CLOSE_WRITE | flags.MOVED_TO
_OF_FILES = _FINISHED | flags.CREATE | flags.MODIFY | flags.ATTRIB | flags.DELETE | flags.MOVED_FROM
_OF_THE_FOLDER = flags.DELETE_SELF | flags.MOVE_SELF

log = logging.getLogger(__name__)


class Subscription:
    """
    Hears of changes in the folders below one root that it has been given.

    :param wake: Called, on another thread, after something has happened.
    """

    def __init__(self, root: str, wake: Callable[[], None]) -> None:
        self.wake = wake
        self.is_deaf = False
        """Whether a folder could not be watched."""
        self._root = root
        self._folders: dict[str, int] = {}
        self._paths: set[str] | None = set()
        self._finished_at: dict[str, float] = {}
        self._lock = threading.Lock()
        finalize(self, _forget, self._folders)

    def watch(self, folder: str) -> None:
        """Hear of a folder from now on. Call this before it is listed, so that nothing falls between."""
        try:
            descriptor = _listener().watch(self._root + folder, self, folder)
        except FileNotFoundError:
            return
        except OSError:
            self.is_deaf = True
            return
        earlier, self._folders[folder] = self._folders.get(folder), descriptor
        if earlier not in (None, descriptor):
            _listener().unwatch(earlier, self, folder)

    def keep(self, folders: Collection[str]) -> None:
        """Stop hearing of all other folders."""
        for folder in self._folders.keys() - folders:
            _listener().unwatch(self._folders.pop(folder), self, folder)

    def take_paths(self) -> set[str] | None:
        """Return the files that have changed since the last call, or ``None`` if only a listing can say."""
        with self._lock:
            paths, self._paths = self._paths, set()
        return paths

    def finished_at(self, path: str) -> float:
        """Return when a file was last heard to be closed or moved in, or zero."""
        return self._finished_at.get(path, 0)

    def hear(self, folder: str, event: Event) -> None:
        """Take an event."""
        path = folder + event.name
        with self._lock:
            if not event.name or event.mask & flags.ISDIR or len(self._paths or ()) >= _MOST_PATHS:
                self._paths = None
            elif self._paths is not None:
                self._paths.add(path)
            self._finished_at.pop(path, None)
            if event.mask & _FINISHED:
                self._finished_at[path] = time.time()
                if len(self._finished_at) > _MOST_PATHS:
                    del self._finished_at[next(iter(self._finished_at))]


class _Listener:
    def __init__(self) -> None:
        self._inotify = INotify()
        self._lock = threading.Lock()
        self._listening: dict[int, WeakKeyDictionary[Subscription, set[str]]] = defaultdict(WeakKeyDictionary)
        threading.Thread(target=self._listen, name="lakeflow-notifications", daemon=True).start()

    def watch(self, path: str, subscription: Subscription, folder: str) -> int:
        with self._lock:
            descriptor: int = self._inotify.add_watch(path, _OF_FILES | _OF_THE_FOLDER | flags.ONLYDIR)
            if descriptor not in self._listening and len(self._listening) >= _MOST_FOLDERS:
                self._inotify.rm_watch(descriptor)
                raise OSError("too many folders")
            self._listening[descriptor].setdefault(subscription, set()).add(folder)
            return descriptor

    def unwatch(self, descriptor: int, subscription: Subscription, folder: str) -> None:
        with self._lock:
            listening = self._listening[descriptor]
            listening.get(subscription, set()).discard(folder)
            self._drop_if_unwanted(descriptor)

    def _drop_if_unwanted(self, descriptor: int) -> None:
        if not any(self._listening[descriptor].values()):
            del self._listening[descriptor]
            with suppress(OSError):  # Its folder has been deleted.
                self._inotify.rm_watch(descriptor)

    def _listen(self) -> None:
        bursts: dict[Subscription, tuple[float, float]] = {}
        while True:
            try:
                self._listen_once(bursts)
            except Exception:
                log.exception("Cannot read the kernel's notifications. Listings still find every change.")
                time.sleep(5)

    def _listen_once(self, bursts: dict[Subscription, tuple[float, float]]) -> None:
        """Read some events, and wake those whose burst is over. ``bursts`` has when each began and last went on."""
        # The delay lets the kernel merge the many events of one file that is being written.
        events = self._inotify.read(timeout=int(_PAUSE_SECONDS * 1000) if bursts else 60_000, read_delay=10)
        now = time.monotonic()
        with self._lock:
            while _abandoned:
                self._drop_if_unwanted(_abandoned.pop())
            for event in events:
                has_overflowed = event.mask & flags.Q_OVERFLOW
                descriptors = (
                    self._listening.keys() if has_overflowed else self._listening.keys() & {event.wd}
                )
                for descriptor in descriptors:
                    for subscription, folders in list(self._listening[descriptor].items()):
                        for folder in folders:
                            subscription.hear(folder, event)
                        bursts[subscription] = (bursts.get(subscription, (now,))[0], now)
        for subscription, (began, last) in list(bursts.items()):
            if now - last >= _PAUSE_SECONDS or now - began >= _LONGEST_BURST_SECONDS:
                del bursts[subscription]
                subscription.wake()


_abandoned: list[int] = []
_starting = threading.Lock()


def _forget(folders: dict[str, int]) -> None:
    # The garbage collector calls this at any moment, so it must take no lock.
    _abandoned.extend(folders.values())


def _listener() -> _Listener:
    with _starting:
        return _only_listener()


_only_listener = cache(_Listener)
