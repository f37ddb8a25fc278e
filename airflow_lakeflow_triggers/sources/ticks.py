"""A clock, as a source. Any number of times that have passed since the last look are one change."""

from datetime import datetime

from airflow_lakeflow_triggers.sources.base import Change, Cursor, Poll
from airflow_lakeflow_triggers.sources.opening import Opening
from airflow_lakeflow_triggers.specs.clock import ClockTrigger
from airflow_lakeflow_triggers.specs.ticks import Ticks

_KEY = "counted_until"


class TickSource:
    """Reports that a time of its clock has come."""

    def __init__(self, opening: Opening[Ticks]) -> None:
        assert isinstance(opening.spec.clock, ClockTrigger)
        self._trigger = opening.spec.clock
        self._now = opening.clock

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        now = self._now()
        counted_until = datetime.fromisoformat(cursor[_KEY]) if _KEY in cursor else since
        tick, coming = self._trigger.next_after(counted_until), self._trigger.next_after(now)
        again_in = coming - now if coming else None
        if tick and tick <= now:
            return Poll([Change(_KEY, now.isoformat(), {"time": tick.isoformat()}, tick)], again_in=again_in)
        return Poll(passed={} if _KEY in cursor else {_KEY: since.isoformat()}, again_in=again_in)


def open_source(opening: Opening[Ticks]) -> TickSource:
    """Open a clock."""
    return TickSource(opening)
