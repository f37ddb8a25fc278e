"""The DAG settings that make a set of triggers safe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any

from airflow.sdk import Asset, AssetWatcher

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.assets import private_asset
from airflow_lakeflow_triggers.specs.base import TriggerSpec
from airflow_lakeflow_triggers.specs.clock import ClockTrigger, Continuous, Periodic
from airflow_lakeflow_triggers.specs.mixes import check_mix
from airflow_lakeflow_triggers.specs.windows import TumblingWindow
from airflow_lakeflow_triggers.stored import windows_asset
from airflow_lakeflow_triggers.timetables.clock import timetable_for
from airflow_lakeflow_triggers.timetables.continuous import ContinuousTimetable
from airflow_lakeflow_triggers.timetables.data_arrival import DataArrivalTimetable
from airflow_lakeflow_triggers.timetables.tumbling import TumblingWindowTimetable
from airflow_lakeflow_triggers.watching.names import watcher_assets


@dataclass(frozen=True)
class Scheduling:
    """
    How a DAG is started.

    :param settings: Arguments for the DAG.
    :param assets: The assets that the DAG's first task must list, to keep their state alive.
    """

    settings: dict[str, Any]
    assets: list[Asset] = field(default_factory=list)


def plan_scheduling(dag_id: str, triggers: Sequence[TriggerSpec], given: Mapping[str, Any]) -> Scheduling:
    """Return the user's DAG arguments with those that the triggers need, or refuse ones that would be unsafe."""
    check_mix(triggers)
    if "schedule" in given and triggers:
        raise DefinitionError(
            'schedule cannot be given beside a trigger. Add Cron("0 0 6 * * ?") to the triggers.'
        )
    match triggers:
        case []:
            return Scheduling(dict(given))
        case [TumblingWindow() as window]:
            return _windows(dag_id, window, given)
        case [Continuous() as continuous]:
            return Scheduling({"max_active_runs": 1, **given, "schedule": ContinuousTimetable(continuous)})

    clocks = [
        each.model_copy(update={"key": dag_id}) if isinstance(each, Periodic) and not each.key else each
        for each in triggers
        if isinstance(each, ClockTrigger)
    ]
    clock = timetable_for(*clocks) if clocks else None
    watched = watcher_assets(dag_id, triggers)
    if not watched:
        return Scheduling({"catchup": False, "max_active_runs": 1, **given, "schedule": clock})
    if given.get("catchup"):
        raise DefinitionError(
            "catchup=True would replay old events. For old data give the trigger since; for old times, backfill_from."
        )

    from airflow_lakeflow_triggers.triggers.data import TRIGGERS

    limit = given.get("max_active_runs", max(spec.default_active_runs for spec in watched.values()))
    assets = [
        private_asset(name, AssetWatcher(name, TRIGGERS[spec.kind().__name__](spec, dag_id, name, limit)))
        for name, spec in watched.items()
    ]
    timetable = DataArrivalTimetable(
        reduce(or_, assets), "; ".join(each.describe() for each in triggers), clock
    )
    return Scheduling({**given, "catchup": False, "max_active_runs": limit, "schedule": timetable}, assets)


def _windows(dag_id: str, spec: TumblingWindow, given: Mapping[str, Any]) -> Scheduling:
    if dag_id in spec.upstream_ids:
        raise DefinitionError("a dependency names the DAG itself. For that, leave out its dag_id.")
    default_args = dict(given.get("default_args") or {})
    instead = {"max_active_runs": "max_concurrency", "start_date": "start", "end_date": "end"}
    for name, option in instead.items():
        if name in given:
            raise DefinitionError(
                f"{name} would drop or deadlock windows. Give the TumblingWindow its {option}."
            )
        # Shared default_args often carry these, and tasks would silently not run outside them.
        default_args.pop(name, None)
    if spec.retries:
        default_args = {**default_args, "retries": spec.retries, "retry_delay": spec.retry_delay}
    timetable = TumblingWindowTimetable(spec)
    settings = {
        **given,
        "schedule": timetable,
        "start_date": spec.start,
        "catchup": True,
        "max_active_runs": timetable.max_active_runs,
        "default_args": default_args,
    }
    needed = (dag_id, *spec.upstream_ids) if spec.depends_on else ()
    return Scheduling(settings, [private_asset(windows_asset(each)) for each in needed])
