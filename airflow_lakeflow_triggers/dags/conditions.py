"""What a user gives as ``trigger``, multiplied out into alternatives: any one starts a run, once all its parts have."""

from collections.abc import Iterable, Sequence
from itertools import product
from math import prod
from typing import Any

from airflow.sdk import AssetAlias, AssetAll, AssetAny

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.assets import is_asset
from airflow_lakeflow_triggers.specs.base import TriggerSpec
from airflow_lakeflow_triggers.specs.clock import ClockTrigger
from airflow_lakeflow_triggers.specs.conditions import AllOf, AnyOf
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.specs.sql_condition import SqlCondition, SqlGate
from airflow_lakeflow_triggers.specs.ticks import Ticks
from airflow_lakeflow_triggers.watching.conditions import Condition, ConditionPart, asset_part
from airflow_lakeflow_triggers.watching.names import watcher_asset

MOST_ALTERNATIVES = 1000

Alternative = tuple[Any, ...]


def alternatives_of(trigger: object) -> list[Alternative]:
    """Return the ways in which a trigger, a list of them or a condition can hold."""
    if isinstance(trigger, list | tuple | AnyOf | AssetAny):
        return [each for operand in _operands(trigger) for each in alternatives_of(operand)]
    if not isinstance(trigger, AllOf | AssetAll):
        return [(trigger,)]
    choices = [alternatives_of(operand) for operand in _operands(trigger)]
    if not all(choices):
        raise DefinitionError("an empty list after & can never hold. Remove it.")
    if prod(map(len, choices)) > MOST_ALTERNATIVES:
        raise DefinitionError(
            f"the condition can hold in more than {MOST_ALTERNATIVES:,} ways, the limit. Simplify it."
        )
    return [tuple(part for chosen in choice for part in chosen) for choice in product(*choices)]


def watchable(dag_id: str, alternative: Alternative) -> Alternative:
    """Return an alternative whose clocks and queries can be watched, or refuse one that could never hold."""
    for part in alternative:
        if not (isinstance(part, DataTrigger | ClockTrigger) or is_asset(part)):
            raise DefinitionError(
                f"{type(part).__name__} cannot be joined with &. Join data triggers, clock triggers such as "
                'Cron("0 0 6 * * ?"), and assets. A window or a continuous DAG waits for data with a sensor.'
            )
    clocks = [part for part in alternative if isinstance(part, ClockTrigger)]
    if len(clocks) == len(alternative):
        raise DefinitionError(
            "clocks are joined with & and no data, so nothing is waited for. Join them with |."
        )
    for clock in clocks:
        if clock.backfill_from:
            raise DefinitionError(
                "backfill_from cannot be joined with &: its past times would be one run. Remove it."
            )
        if clock.next_after(utc_now()) is None:
            raise DefinitionError(
                f'"{clock.describe()}" has no time to come, so the condition can never hold. Remove it.'
            )
    if sum(isinstance(part, SqlCondition) for part in alternative) > 1:
        raise DefinitionError(
            "two SqlConditions under one & would wait for each other. Write them as one query."
        )
    return tuple(_as_part(dag_id, part) for part in alternative)


def _as_part(dag_id: str, part: Any) -> Any:
    if isinstance(part, ClockTrigger):
        return Ticks(clock=part)
    if isinstance(part, SqlCondition):
        return SqlGate(dag_id=dag_id, **part.to_json())
    return part


def condition_of(dag_id: str, alternatives: Sequence[Alternative]) -> Condition:
    """Return some alternatives of data triggers and assets as the scheduler decides them."""
    parts: dict[str, ConditionPart] = {}
    keyed = []
    for alternative in alternatives:
        its_parts = dict(_keyed(dag_id, part) for part in alternative)
        parts.update(its_parts)
        keyed.append(tuple(its_parts))
    return Condition(alternatives=tuple(dict.fromkeys(keyed)), parts=parts)


def describe(part: Any) -> str:
    """Say in words when a trigger or an asset has something."""
    if isinstance(part, TriggerSpec):
        return part.describe()
    return f"When the asset {getattr(part, 'name', None) or part.uri} is updated"


def _keyed(dag_id: str, part: Any) -> tuple[str, ConditionPart]:
    if isinstance(part, DataTrigger):
        return part.key, ConditionPart(asset=watcher_asset(dag_id, part), description=part.describe())
    field = "alias" if isinstance(part, AssetAlias) else "name" if hasattr(part, "name") else "uri"
    name = part.uri if field == "uri" else part.name
    return asset_part(field, name), ConditionPart(asset=name, description=describe(part))


def _operands(combination: Any) -> Iterable[object]:
    if isinstance(combination, AssetAll | AssetAny):
        return combination.objects
    return combination.operands if isinstance(combination, AllOf | AnyOf) else combination
