"""Airflow's own schedules, given as ``schedule`` or among the triggers, taken apart into triggers and times."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from airflow.exceptions import AirflowTimetableInvalid
from airflow.sdk import DAG, MultipleCronTriggerTimetable
from airflow.timetables.base import Timetable
from dateutil.relativedelta import relativedelta

from airflow_lakeflow_triggers.dags.conditions import Alternative, alternatives_of
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.schedules import AnyTimetable, assets_as_written, for_the_scheduler
from airflow_lakeflow_triggers.specs.base import TriggerSpec
from airflow_lakeflow_triggers.specs.clock import ClockTrigger
from airflow_lakeflow_triggers.specs.conditions import Combinable
from airflow_lakeflow_triggers.specs.mixes import check_mix
from airflow_lakeflow_triggers.timetables.clock import ClockTimetable
from airflow_lakeflow_triggers.timetables.continuous import ContinuousTimetable
from airflow_lakeflow_triggers.timetables.tumbling import TumblingWindowTimetable

AirflowSchedule = str | timedelta | relativedelta | AnyTimetable
"""A cron expression, a preset such as "@daily", a length of time or a timetable."""

_CRON_FIELDS = 5
_SEVERAL_TIMETABLES = (
    "one of Airflow's own schedules cannot share a DAG with another kind of time. Give all the times as cron "
    'expressions like "0 6 * * *", or all as triggers like Cron("0 0 6 * * ?") and Periodic(1, "HOURS").'
)


def separate_schedules(
    trigger: object, given: Mapping[str, Any]
) -> tuple[list[Alternative], Timetable | None]:
    """
    Return the ways in which triggers and assets start a DAG, and the timetable of Airflow's that starts it too.

    :param given: The DAG's arguments. Without a trigger, their schedule is left to Airflow.
    """
    schedule = given.get("schedule")
    if any(isinstance(each, Combinable) for each in (schedule if isinstance(schedule, list) else [schedule])):
        raise DefinitionError(
            "schedule takes only Airflow's own schedules. Give this one as trigger= instead."
        )
    alternatives: list[Alternative] = []
    schedules = []
    for alternative in alternatives_of([] if trigger is None else trigger):
        if len(alternative) == 1 and isinstance(alternative[0], AirflowSchedule):
            schedules.append(_not_quartz(alternative[0]))
        else:
            alternatives.append(alternative)
    if schedule and (alternatives or schedules):
        schedules.append(schedule)

    timetables = []
    for each in _with_crons_joined(schedules, given):
        triggers, timetable = _take_apart(_dag_on(each, given).timetable)
        alternatives += alternatives_of(triggers)
        if timetable:
            timetables.append(timetable)
    if not timetables:
        return alternatives, None
    check_mix([each[0] for each in alternatives if isinstance(each[0], TriggerSpec)], others=1)
    has_clock = any(len(each) == 1 and isinstance(each[0], ClockTrigger) for each in alternatives)
    if len(timetables) > 1 or has_clock:
        raise DefinitionError(_SEVERAL_TIMETABLES)
    return alternatives, timetables[0]


def _not_quartz(schedule: AirflowSchedule) -> AirflowSchedule:
    # Airflow would take a sixth field, and read each of Quartz's as another.
    if isinstance(schedule, str) and len(schedule.split()) > _CRON_FIELDS:
        raise DefinitionError(
            'text with more than five fields is not a trigger. Write it like Cron("0 0 6 * * ?").'
        )
    return schedule


def _with_crons_joined(schedules: Sequence[Any], given: Mapping[str, Any]) -> Sequence[Any]:
    crons = [each for each in schedules if isinstance(each, str)]
    if len(crons) < 2:
        return schedules
    joined = MultipleCronTriggerTimetable(*crons, timezone=_dag_on(None, given).timezone)
    return [joined, *(each for each in schedules if not isinstance(each, str))]


def _dag_on(schedule: Any, given: Mapping[str, Any]) -> DAG:
    """Return a throw-away DAG, so that Airflow reads the schedule by its own settings and the DAG's time zone."""
    dates = {name: given[name] for name in ("start_date", "default_args") if name in given}
    return DAG("schedule", schedule=schedule, catchup=False, max_active_runs=1, **dates)


def _take_apart(timetable: Any) -> tuple[list[object], Timetable | None]:
    """Return the triggers and assets that a timetable stands for, and what else there is of it."""
    if isinstance(timetable, ClockTimetable):
        return list(timetable.clocks), None
    if isinstance(timetable, TumblingWindowTimetable | ContinuousTimetable):
        return [timetable.spec], None
    if timetable.asset_gated:
        raise DefinitionError(
            'a timetable that waits for assets cannot be a trigger. Write Asset("orders") & Cron("0 0 6 * * ?").'
        )
    try:
        core = for_the_scheduler(timetable)
        core.validate()
    except AirflowTimetableInvalid:
        raise DefinitionError(
            'it has a schedule that is not valid. Give one like "0 6 * * *", "@daily" or FileArrival("/data/in").'
        ) from None
    if core.partitioned or core.partitioned_at_runtime or core.active_runs_limit:
        raise DefinitionError(
            "a partitioned or continuous timetable cannot be mixed with triggers. Give each its own DAG."
        )
    if not core.asset_triggered:
        return [], core if core.can_be_scheduled else None
    triggers, times = _take_apart(timetable.timetable) if hasattr(timetable, "timetable") else ([], None)
    return [assets_as_written(timetable.asset_condition), *triggers], times
