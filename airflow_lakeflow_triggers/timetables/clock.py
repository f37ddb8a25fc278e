"""Timetables that go by the clock. Each run's logical date is its time, and its data interval is that instant."""

from collections.abc import Mapping
from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any, Self, Unpack

from airflow.timetables.base import DagRunInfo

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.calendars.zones import before_repeat, find_zone
from airflow_lakeflow_triggers.specs.base import InstantLike
from airflow_lakeflow_triggers.specs.clock import (
    CLOSEST_RUNS,
    ClockOptions,
    ClockTrigger,
    Cron,
    OracleOptions,
    Periodic,
    Recurrence,
)
from airflow_lakeflow_triggers.specs.lengths import DurationLike
from airflow_lakeflow_triggers.timetables import base

if TYPE_CHECKING:
    from airflow_lakeflow_triggers.internals.past_runs import History

_KINDS: dict[str, type[ClockTrigger]] = {kind.__name__: kind for kind in (Cron, Periodic, Recurrence)}
_TICK = timedelta.resolution

# The next run is worked out anew at every parse, so a time that has only just passed must still count.
_GRACE = timedelta(minutes=1)


class ClockTimetable(base.HistoryTimetable):
    """Runs at the times of one or more clock triggers, at least 10 seconds apart."""

    def __init__(self, *clocks: ClockTrigger) -> None:
        self.clocks = clocks
        self.description = "; ".join(clock.describe() for clock in clocks)

    @property
    def summary(self) -> str:
        return "; ".join(
            each.expression if isinstance(each, Cron) else each.describe() for each in self.clocks
        )

    def serialize(self) -> dict[str, Any]:
        clocks = [{"kind": clock.kind().__name__, "spec": clock.to_json()} for clock in self.clocks]
        return {"version": base.VERSION, "clocks": clocks}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        base.check_version(data)
        return cls.of(*(_KINDS[each["kind"]].model_validate(each["spec"]) for each in data["clocks"]))

    @classmethod
    def of(cls, *clocks: ClockTrigger) -> Self:
        """Build this kind of timetable from specs."""
        timetable = cls.__new__(cls)
        ClockTimetable.__init__(timetable, *clocks)
        return timetable

    def has_run(self, interval: Window, history: History) -> bool:
        reached = None if history.latest() else history.remembered_time()
        return reached is not None and interval.end <= reached

    def answer(self, question: base.Question) -> DagRunInfo | None:
        catches_up = question.catchup or any(clock.backfill_from for clock in self.clocks)
        if question.history and catches_up:
            reached = question.history.last_caught_up()
            question = question._replace(last=(reached, reached) if reached else None)
        times = list(filter(None, (_next_time(clock, question) for clock in self.clocks)))
        if not times or (question.latest and min(times) > question.latest):
            return None
        return base.run_info(min(times), min(times), min(times))


def _next_time(clock: ClockTrigger, question: base.Question) -> datetime | None:
    now = base.now()
    floors = [question.earliest, question.last and question.last[1] + CLOSEST_RUNS]
    if clock.backfill_from and not (question.catchup and question.earliest):
        floors.append(clock.backfill_from)
    floor = max(filter(None, floors), default=now - _GRACE) - _TICK
    if not (question.catchup or clock.backfill_from):
        # A time that came while the DAG was live, but busy or without a scheduler, is still owed one run.
        planned = question.history and question.history.planned()
        owed_from = min(now - _GRACE, planned - _TICK) if planned and planned > floor else now - _GRACE
        floor = _just_before_latest(clock, max(floor, owed_from), now)
    times = clock.times_after(floor)
    return question.history.first_free(times) if question.history else next(times, None)


def _just_before_latest(clock: ClockTrigger, floor: datetime, now: datetime) -> datetime:
    """Raise ``floor`` until at most one of the clock's times lies between it and now."""
    ceiling = now
    while ceiling - floor > _TICK and (first := clock.next_after(_steady(clock, floor))) and first <= now:
        if not ((second := clock.next_after(first)) and second <= now):
            break
        middle = floor + (ceiling - floor) / 2
        found = clock.next_after(_steady(clock, middle))
        floor, ceiling = (middle, ceiling) if found and found <= now else (floor, middle)
    return _steady(clock, floor)


def _steady(clock: ClockTrigger, moment: datetime) -> datetime:
    """Asked within an hour that clocks will repeat, Quartz would pass over times that are still to come."""
    return before_repeat(moment, find_zone(clock.timezone)) if isinstance(clock, Cron) else moment


class QuartzTimetable(ClockTimetable):
    """Runs on a Quartz cron expression. It takes the arguments of :class:`~airflow_lakeflow_triggers.Cron`."""

    def __init__(
        self, expression: str, timezone: str | tzinfo = "UTC", **options: Unpack[ClockOptions]
    ) -> None:
        super().__init__(Cron(expression, timezone, **options))


class PeriodicTimetable(ClockTimetable):
    """Runs a fixed time apart. It takes the arguments of :class:`~airflow_lakeflow_triggers.Periodic`."""

    def __init__(
        self,
        interval: DurationLike,
        unit: str | None = None,
        *,
        key: str = "",
        **options: Unpack[ClockOptions],
    ) -> None:
        super().__init__(Periodic(interval, unit, key=key, **options))


class RecurrenceTimetable(ClockTimetable):
    """Runs on a :class:`~airflow_lakeflow_triggers.Recurrence`."""

    @classmethod
    def from_adf(cls, recurrence: Mapping[str, Any], **options: Unpack[ClockOptions]) -> Self:
        """Run on the ``recurrence`` object of an ADF schedule trigger."""
        return cls(Recurrence.from_adf(recurrence, **options))

    @classmethod
    def from_oracle(cls, repeat_interval: str, start: InstantLike, **options: Unpack[OracleOptions]) -> Self:
        """Run on a DBMS_SCHEDULER ``repeat_interval`` and ``start_date``."""
        return cls(Recurrence.from_oracle(repeat_interval, start, **options))


def timetable_for(*clocks: ClockTrigger) -> ClockTimetable:
    """Return the timetable that is named for these clocks."""
    named: dict[type, type[ClockTimetable]] = {
        Cron: QuartzTimetable,
        Periodic: PeriodicTimetable,
        Recurrence: RecurrenceTimetable,
    }
    return (named[clocks[0].kind()] if len(clocks) == 1 else ClockTimetable).of(*clocks)
