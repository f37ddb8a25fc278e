"""Whether a file is finished: half-written input is a wrong result."""

from datetime import timedelta
from typing import NamedTuple

from airflow_lakeflow_triggers.sources.stores.base import Stamp, Store

SECOND_LOOK = 0.5
"""Seconds for which a file that is known to be closed must be unchanged: its writer may open it again."""

REOPENED = 3.0
"""The same, for a file that has been seen closed and has then changed again."""

DEFAULT_SETTLE = 30.0
"""Seconds for which a file must be unchanged where nothing else shows that it is finished."""


_MARGIN = 0.01


class _Sighting(NamedTuple):
    stamp: Stamp | None
    at: float
    is_open: bool | None
    was_reopened: bool = False


class Settling:
    """
    Follows unfinished files from one look to the next.

    :param seen: What the last good look saw. It is changed in place, so that it outlasts a look that fails.
    """

    def __init__(self, store: Store, seen: dict[str, _Sighting]) -> None:
        self._store = store
        self._now = 0.0
        self._earlier: dict[str, _Sighting] = {}
        self._seen = seen
        self.unfinished: set[str] = set()
        self.again_in: float | None = None

    def begin_look(self, now: float) -> None:
        """Forget each file that this look does not ask about."""
        self._now = now
        self._earlier = dict(self._seen)
        self._seen.clear()
        self.unfinished, self.again_in = set(), None

    def is_finished(self, path: str, stamp: Stamp | None, settle: timedelta | None, *, marked: bool) -> bool:
        """
        Return whether a file, or its deletion, may be reported.

        :param settle: How long the trigger wants it to be unchanged, if it says.
        :param marked: Whether a marker says that it is finished.
        """
        if settle is None and self._store.atomic:
            return True
        earlier = self._earlier.get(path)
        is_open, unchanged_for = (False, 0.0) if stamp is None else self._store.writing(path, stamp)
        if earlier and earlier.stamp == stamp:
            sighting = earlier
        else:
            was_reopened = earlier is not None and (earlier.was_reopened or earlier.is_open is False)
            sighting = _Sighting(stamp, self._now, is_open, was_reopened)
        self._seen[path] = sighting
        if settle is not None:
            needed = settle.total_seconds()
        elif is_open is None and not marked:
            needed = DEFAULT_SETTLE
        else:
            needed = REOPENED if sighting.was_reopened else SECOND_LOOK
        left = needed - max(unchanged_for, self._now - sighting.at)
        if left <= 0 and not is_open:
            self._seen[path] = sighting._replace(is_open=None, was_reopened=False)
            return True
        self.unfinished.add(path)
        # One file that never stops growing must not set the pace for the whole folder.
        if not is_open and (earlier is None or earlier is sighting):
            self.again_in = min(left + _MARGIN, self.again_in or float("inf"))
        return False
