"""Triggers joined with ``&`` and ``|``. An operand may also be an asset of Airflow's, or a condition on those."""

from dataclasses import dataclass
from typing import NoReturn

from airflow_lakeflow_triggers.errors import DefinitionError


class Combinable:
    """Something that ``&`` and ``|`` can join to another."""

    def __and__(self, other: object) -> AllOf:
        return AllOf((self, other))

    def __rand__(self, other: object) -> AllOf:
        return AllOf((other, self))

    def __or__(self, other: object) -> AnyOf:
        return AnyOf((self, other))

    def __ror__(self, other: object) -> AnyOf:
        return AnyOf((other, self))


@dataclass(frozen=True, eq=False)
class Combination(Combinable):
    """Several triggers as one."""

    operands: tuple[object, ...]

    def __eq__(self, other: object) -> bool:
        # Airflow compares a schedule that it does not know with "@once", and then only calls it invalid.
        return _refuse_as_schedule() if isinstance(other, str) and other == "@once" else self is other

    def __hash__(self) -> int:
        return id(self)


class AllOf(Combination):
    """Starts a run once each operand has had something since its last run."""


class AnyOf(Combination):
    """Starts a run whenever any operand would."""


def _refuse_as_schedule() -> NoReturn:
    raise DefinitionError(
        "A condition on these triggers is not a schedule of Airflow's own. Write LakeflowDag(..., trigger=...) "
        "in place of DAG, or @lakeflow_dag(trigger=...) in place of @dag."
    )
