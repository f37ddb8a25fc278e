"""The DAG settings that make a set of triggers safe."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any

from airflow.sdk import Asset, AssetWatcher

from airflow_lakeflow_triggers.dags.conditions import (
    Alternative,
    condition_of,
    describe,
    watchable,
)
from airflow_lakeflow_triggers.dags.schedules import separate_schedules
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.assets import is_asset, private_asset
from airflow_lakeflow_triggers.specs.base import TriggerSpec
from airflow_lakeflow_triggers.specs.clock import ClockTrigger, Continuous, Periodic
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.specs.mixes import check_mix
from airflow_lakeflow_triggers.specs.windows import TumblingWindow
from airflow_lakeflow_triggers.stored import completions_asset, ledger_asset, twin_assets, windows_asset
from airflow_lakeflow_triggers.timetables.clock import timetable_for
from airflow_lakeflow_triggers.timetables.continuous import ContinuousTimetable
from airflow_lakeflow_triggers.timetables.data_arrival import DataArrivalTimetable
from airflow_lakeflow_triggers.timetables.tumbling import TumblingWindowTimetable
from airflow_lakeflow_triggers.watching.conditions import Condition
from airflow_lakeflow_triggers.watching.health import storable
from airflow_lakeflow_triggers.watching.names import watcher_assets


@dataclass(frozen=True)
class Scheduling:
    """
    How a DAG is started.

    :param settings: Arguments for the DAG.
    :param triggers: The specs that start it, however they are joined.
    :param assets: The assets that the DAG's first task must list, to keep their state alive.
    :param has_ledger: Whether data starts it.
    """

    settings: dict[str, Any]
    triggers: Sequence[TriggerSpec] = ()
    assets: list[Asset] = field(default_factory=list)
    has_ledger: bool = False


def plan_scheduling(
    dag_id: str, trigger: object, given: Mapping[str, Any], *, looks_back: bool = True
) -> Scheduling:
    """
    Return the user's DAG arguments with those that the triggers need, or refuse ones that would be unsafe.

    :param looks_back: Whether data counts from before Airflow first saw its trigger, or else from when that runs.
    """
    alternatives, times = separate_schedules(trigger, given)
    alternatives = [_with_phases(dag_id, each) for each in alternatives]
    joined = [watchable(dag_id, each) for each in alternatives if len(each) > 1]
    parts = [part for each in alternatives for part in each]
    triggers = [part for part in parts if not is_asset(part)]
    check_mix(triggers, others=len(parts) - len(triggers))
    match parts:
        case []:
            return Scheduling({**given, "schedule": times} if times else dict(given))
        case [TumblingWindow() as window]:
            return _windows(dag_id, window, given)
        case [Continuous() as continuous]:
            settings = {"max_active_runs": 1, **given, "schedule": ContinuousTimetable(continuous)}
            return Scheduling(settings, triggers)

    alone = [each for each in alternatives if len(each) == 1]
    clocks = [part for [part] in alone if isinstance(part, ClockTrigger)]
    clock = timetable_for(*clocks) if clocks else times
    by_data = [each for each in alone if not isinstance(each[0], ClockTrigger)] + joined
    if not by_data:
        return Scheduling({"catchup": False, "max_active_runs": 1, **given, "schedule": clock}, triggers)
    if given.get("catchup"):
        raise DefinitionError(
            "catchup=True would replay old events. For old data give the trigger since; for old times, backfill_from."
        )
    default_limit = max(
        (each.default_active_runs for each in parts if isinstance(each, DataTrigger)), default=1
    )
    limit = given.get("max_active_runs", default_limit)
    condition = condition_of(dag_id, by_data)
    watchers, kept = _watchers(dag_id, by_data, condition, limit, looks_back=looks_back)
    ordinary = [part for part in parts if is_asset(part)]
    ways = [" and ".join(map(describe, each)) for each in alternatives]
    description = "; ".join([*ways, times.description or times.summary] if times else ways)
    timetable = DataArrivalTimetable(
        reduce(or_, [*watchers, *ordinary]), description, clock, dag_id, condition
    )
    settings = {**given, "catchup": False, "max_active_runs": limit, "schedule": timetable}
    return Scheduling(settings, triggers, [*watchers, *kept], has_ledger=True)


def _with_phases(dag_id: str, alternative: Alternative) -> Alternative:
    return tuple(
        part.model_copy(update={"key": dag_id}) if isinstance(part, Periodic) and not part.key else part
        for part in alternative
    )


def _watchers(
    dag_id: str, alternatives: Sequence[Alternative], condition: Condition, limit: int, *, looks_back: bool
) -> tuple[list[Asset], list[Asset]]:
    """Return the assets that have watchers, and those that only hold state."""
    from airflow_lakeflow_triggers.triggers.data import WatcherTrigger

    # A trigger that is in several alternatives is one trigger.
    parts = {id(part): part for each in alternatives for part in each}.values()
    watchers, kept = [], [private_asset(ledger_asset(dag_id))]
    for name, specs in watcher_assets(dag_id, parts).items():
        stored = json.dumps([spec.dump() for spec in specs])
        watcher = WatcherTrigger(stored, dag_id, name, limit, condition.digest, looks_back)
        about = {
            "watches": storable("; ".join(spec.describe() for spec in specs)),
            "connections": sorted({conn_id for spec in specs for conn_id in spec.conn_ids}),
        }
        watchers.append(private_asset(name, AssetWatcher(name, watcher), about))
        kept += map(private_asset, twin_assets(name, len(specs)))
        shared = dict.fromkeys(each for spec in specs for each in spec.reads_assets)
        if completions_asset(dag_id) in shared:
            raise DefinitionError(
                "a JobCompletion waits for the DAG itself. To run it again and again, use Continuous()."
            )
        kept += map(private_asset, shared)
    return watchers, kept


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
    return Scheduling(settings, [spec], [private_asset(windows_asset(each)) for each in needed])
