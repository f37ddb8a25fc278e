"""When each trigger's data is due, and which is overdue."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from pydantic import BaseModel

from airflow_lakeflow_triggers.specs.clock import ClockTrigger
from airflow_lakeflow_triggers.stored import Format2, StateStore
from airflow_lakeflow_triggers.watching.tracker import Tracked

_KEY = "expected"


class _Due(BaseModel):
    expect: Any
    at: datetime | None


class _DueTimes(Format2):
    triggers: dict[str, _Due] = {}


class Overdue(NamedTuple):
    """A trigger whose data has not come."""

    key: str
    due: datetime
    reason: str


def next_due(expect: timedelta | ClockTrigger, due: datetime | None, arrival: datetime) -> datetime | None:
    """Return when data is next due, now that some has come."""
    if isinstance(expect, timedelta):
        return arrival + expect
    coming = expect.next_after(arrival)
    following = coming and expect.next_after(coming)
    if coming and following and due and arrival > due and coming - arrival > (following - coming) / 2:
        return coming  # It is the late data of the time that was missed, and not the early data of the next.
    return following


class Expectations:
    """The due times of a watcher's triggers. They are stored, so that a restart neither resets nor repeats one."""

    def __init__(self, triggers: Iterable[Tracked], store: StateStore, now: datetime) -> None:
        self._triggers = {each.spec.key: each for each in triggers if each.spec.expect}
        self._store = store
        self._stored = _DueTimes.parse(store.get(_KEY) or {})
        self._counted: dict[str, datetime | None] = {}
        self._due: dict[str, _Due] = {}
        for key, each in self._triggers.items():
            expect, written = each.spec.expect, each.spec.to_json().get("expect")
            assert expect is not None
            first = now + expect if isinstance(expect, timedelta) else expect.next_after(now)
            stored = self._stored.triggers.get(key)
            self._due[key] = stored if stored and stored.expect == written else _Due(expect=written, at=first)

    def observe(self, now: datetime) -> list[Overdue]:
        """Count what has come since the last call, and return what is overdue."""
        overdue = []
        for key, each in self._triggers.items():
            self._count_arrival(key, each)
            due = self._due[key].at
            if due is None:
                continue
            for follower in each.followers:
                follower.look_by(due)
            # Only a look that began after the due time can show that nothing had come.
            if now >= due and all(
                one.error or (one.last_look and one.last_look >= due) for one in each.followers
            ):
                reason = (
                    f"{each.spec.describe()}: data was due by {due:%Y-%m-%d %H:%M:%S} UTC, and has not come."
                )
                overdue.append(Overdue(key, due, reason))
        if self._due != self._stored.triggers:
            self._stored = _DueTimes(triggers=dict(self._due))
            self._store.set(_KEY, self._stored.to_json())
        return overdue

    def _count_arrival(self, key: str, each: Tracked) -> None:
        if each.last_arrival is None or each.last_arrival == self._counted.get(key):
            return
        self._counted[key] = each.last_arrival
        if each.spec.expect and not each.spec.lacks(
            [change.details for change in each.held if change.details]
        ):
            earlier = self._due[key]
            self._due[key] = _Due(
                expect=earlier.expect, at=next_due(each.spec.expect, earlier.at, each.last_arrival)
            )
