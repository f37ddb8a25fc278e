"""When to look, and which held changes may start a run: pure functions of the specs and the time."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from airflow_lakeflow_triggers.sources.base import Change, Details, Poll
from airflow_lakeflow_triggers.specs.data import DataTrigger

FASTEST_POLL = timedelta(seconds=5)
SLOWEST_POLL = timedelta(seconds=60)


def interval_of(specs: Sequence[DataTrigger]) -> timedelta | None:
    """Return the time between looks that a place's triggers have set, unless one leaves it to be worked out."""
    intervals = [spec.poll_interval for spec in specs if spec.poll_interval]
    shortest = min(intervals, default=None)
    if shortest and (len(intervals) == len(specs) or shortest < FASTEST_POLL):
        return shortest
    return None


def next_poll(specs: Sequence[DataTrigger], now: datetime, cost: timedelta, poll: Poll) -> datetime:
    """Return when to look again: after the set interval, the source's, or ten times what a look takes."""
    interval = interval_of(specs) or poll.pause
    if interval:
        regular = now + interval
    else:
        # On the second, so that watchers wake together: waking costs more than a small look does.
        regular = (now + min(max(cost * 10, FASTEST_POLL), SLOWEST_POLL)).replace(microsecond=0)
    if poll.again_in is None:
        return regular
    return min(regular, now + max(poll.again_in, cost * 2))


def quiet_at(spec: DataTrigger, last_change: datetime | None) -> datetime | None:
    """Return when a look that finds nothing new would end the quiet period, if there is one."""
    return last_change + spec.lull if last_change and spec.lull else None


def coalesce(changes: Sequence[Change]) -> Details:
    """Return the newest of one place's changes. It keeps any break in history that came before it."""
    details = [change.details for change in changes if change.details]
    breaks = [{"operation": each["operation"], "note": each["note"]} for each in details if "note" in each]
    return {**details[-1], **(breaks[-1] if breaks else {}), "coalesced": len(details)}
