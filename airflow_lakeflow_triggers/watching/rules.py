"""When to look, and which held changes may start a run: pure functions of the specs and the time."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from airflow_lakeflow_triggers.sources.base import Change, Details, Poll
from airflow_lakeflow_triggers.sources.stores.base import EPOCH
from airflow_lakeflow_triggers.specs.data import DataTrigger

FASTEST_POLL = timedelta(seconds=5)
SLOWEST_POLL = timedelta(seconds=60)
# Each divides the next, so that those who look less often still look with the others.
_STRETCHES = (FASTEST_POLL, timedelta(seconds=10), timedelta(seconds=30), SLOWEST_POLL)


def interval_of(specs: Sequence[DataTrigger]) -> timedelta | None:
    """Return the time between looks that a place's triggers have set, unless one leaves it to be worked out."""
    intervals = [spec.poll_interval for spec in specs if spec.poll_interval]
    shortest = min(intervals, default=None)
    if shortest and (len(intervals) == len(specs) or shortest < FASTEST_POLL):
        return shortest
    return None


def next_poll(
    specs: Sequence[DataTrigger], now: datetime, cost: timedelta, poll: Poll, phase: int | None = None
) -> datetime:
    """
    Return when to look again: after the set interval, the source's, or about ten times what a look takes.

    :param phase: A number of seconds by which all who watch this place keep time, so as to look together.
    """
    stretched = next((each for each in _STRETCHES if each >= cost * 7), SLOWEST_POLL)
    interval = interval_of(specs) or poll.pause or stretched
    regular = now + interval if phase is None else _on_the_beat(now, interval, phase)
    if poll.again_in is None:
        return regular
    return min(regular, now + max(poll.again_in, cost * 2))


def _on_the_beat(now: datetime, interval: timedelta, phase: int) -> datetime:
    zero = EPOCH + timedelta(seconds=phase)
    return zero + ((now - zero) // interval + 1) * interval


def quiet_at(spec: DataTrigger, last_change: datetime | None) -> datetime | None:
    """Return when a look that finds nothing new would end the quiet period, if there is one."""
    return last_change + spec.lull if last_change and spec.lull else None


def coalesce(changes: Sequence[Change]) -> Details:
    """Return the newest of one place's changes. It keeps any break in history that came before it."""
    details = [change.details for change in changes if change.details]
    breaks = [{"operation": each["operation"], "note": each["note"]} for each in details if "note" in each]
    return {**details[-1], **(breaks[-1] if breaks else {}), "coalesced": len(details)}
