"""When each trigger's data is due, and which is overdue."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from pydantic import BaseModel

from airflow_lakeflow_triggers.specs.clock import ClockTrigger
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.stored import Format2, StateStore
from airflow_lakeflow_triggers.watching.ledger import Summary
from airflow_lakeflow_triggers.watching.tracker import Tracked

_KEY = "expected"
# Data that has come may take a few looks to be reported, as it settles or its marker is confirmed.
_BENEFIT_OF_THE_DOUBT = timedelta(minutes=2)


class _Due(BaseModel):
    """:param follows_a_miss: Whether the time before ``at`` was missed, so that late data may still be coming."""

    expect: Any
    at: datetime | None
    follows_a_miss: bool = False

    def after(self, arrival: datetime, expect: timedelta | ClockTrigger) -> _Due:
        """Return when data is next due, now that some has come."""
        if isinstance(expect, timedelta):
            return _Due(expect=self.expect, at=arrival + expect)
        coming = expect.next_after(arrival)
        was_missed = self.follows_a_miss or (self.at is not None and arrival > self.at)
        if coming and was_missed and _is_nearer_the_last(expect, arrival, coming):
            return _Due(expect=self.expect, at=coming, follows_a_miss=True)
        return _Due(expect=self.expect, at=coming and expect.next_after(coming))


class _DueTimes(Format2):
    triggers: dict[str, _Due] = {}


class Overdue(NamedTuple):
    """A trigger whose data has not come."""

    key: str
    due: datetime
    reason: str


def _is_nearer_the_last(clock: ClockTrigger, moment: datetime, coming: datetime) -> bool:
    """Return whether a clock's last time before a moment is nearer to it than the coming one."""
    first_in_reach = clock.next_after(moment - (coming - moment))
    return first_in_reach is not None and first_in_reach <= moment


class Expectations:
    """The due times of a watcher's triggers. They are stored, so that a restart neither resets nor repeats one."""

    def __init__(
        self, triggers: Iterable[Tracked], store: StateStore, ledger: StateStore, now: datetime
    ) -> None:
        self._triggers = {each.spec.key: each for each in triggers if each.spec.expect}
        self._store = store
        self._stored = _DueTimes.parse(store.get(_KEY) or {})
        self._counted: dict[str, datetime | None] = {}
        self._doubted_since: dict[str, datetime] = {}
        self._due: dict[str, _Due] = {}
        for key, each in self._triggers.items():
            stored = self._stored.triggers.get(key)
            is_current = stored and stored.expect == each.spec.to_json().get("expect")
            self._due[key] = stored if stored and is_current else self._first_due(each.spec, ledger, now)

    def _first_due(self, spec: DataTrigger, ledger: StateStore, now: datetime) -> _Due:
        """Return when a new or edited trigger's data is due. What came before the edit still counts."""
        expect, written = spec.expect, spec.to_json().get("expect")
        assert expect is not None
        first = _Due(
            expect=written, at=now + expect if isinstance(expect, timedelta) else expect.next_after(now)
        )
        under_other_filters = [
            due
            for key, due in self._stored.triggers.items()
            if key not in self._triggers and due.expect == written
        ]
        last_run = Summary.read(ledger).last_runs.get(spec.key)
        known = [first, *under_other_filters, *([first.after(last_run, expect)] if last_run else [])]
        return _Due(expect=written, at=max((each.at for each in known if each.at), default=None))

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
            if self._is_overdue(each, due, now):
                reason = (
                    f"{each.spec.describe()}: data was due by {due:%Y-%m-%d %H:%M:%S} UTC, and has not come."
                )
                overdue.append(Overdue(key, due, reason))
        if self._due != self._stored.triggers:
            self._stored = _DueTimes(triggers=dict(self._due))
            self._store.set(_KEY, self._stored.to_json())
        return overdue

    def _is_overdue(self, each: Tracked, due: datetime, now: datetime) -> bool:
        # Only a look that began after the due time can show that nothing had come.
        has_tried = all(one.error or (one.last_look and one.last_look >= due) for one in each.followers)
        if now < due or not has_tried:
            self._doubted_since.pop(each.spec.key, None)
            return False
        doubted_since = self._doubted_since.setdefault(each.spec.key, now)
        is_sure = all(one.has_seen_all and not one.error for one in each.followers)
        return is_sure or now - doubted_since >= _BENEFIT_OF_THE_DOUBT

    def _count_arrival(self, key: str, each: Tracked) -> None:
        if each.last_arrival is None or each.last_arrival == self._counted.get(key):
            return
        self._counted[key] = each.last_arrival
        held = [change.details for change in each.held if change.details]
        if each.spec.expect and not each.spec.lacks(held):
            self._due[key] = self._due[key].after(each.last_arrival, each.spec.expect)
