"""What a watcher is keeping from runs, why, and until when: a few names of each kind, for its report."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import islice

from airflow_lakeflow_triggers.sources.base import MOST_NAMED, Change
from airflow_lakeflow_triggers.watching import rules
from airflow_lakeflow_triggers.watching.health import Hold
from airflow_lakeflow_triggers.watching.tracker import Tracked, Tracker

FREE_RUN, COOLDOWN, SCHEDULER = "a free run", "the cooldown", "the scheduler"


def holds_of(tracker: Tracker, cooling: Mapping[str, datetime | None]) -> Iterator[Hold]:
    """
    Yield what waits, the nearest to a run first.

    :param cooling: When the cooldown ends of each trigger that is in one, unless its last run is still going.
    """
    followers = tracker.followers.values()
    if released := [change for follower in followers for change in follower.backlog.released()]:
        yield _hold(FREE_RUN, released)
    for key, tracked in tracker.triggers.items() if tracker.held else ():
        if held := tracked.held:
            reason = tracked.waiting_for(held)
            if reason:
                yield _hold(reason, held, _quiet_at(tracked))
            else:
                yield _hold(COOLDOWN if key in cooling else FREE_RUN, held, cooling.get(key))
    for follower in followers:
        for reason, sample in follower.last_poll.withheld.items():
            yield Hold(waiting_for=reason, count=sample.total, names=_sorted(sample.names))


def _quiet_at(tracked: Tracked) -> datetime | None:
    """Return the end of the quiet period, if that is all that a trigger's changes wait for."""
    if tracked.spec.lacks([change.details for change in tracked.held if change.details]):
        return None
    return rules.quiet_at(tracked.spec, tracked.last_change)


def _hold(reason: str, changes: Collection[Change], until: datetime | None = None) -> Hold:
    names = _sorted(change.key for change in islice(changes, MOST_NAMED))
    return Hold(waiting_for=reason, count=len(changes), names=names, until=until)


def _sorted(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names)))
