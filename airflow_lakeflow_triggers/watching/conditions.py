"""A DAG's condition, as the scheduler decides it: over the keys of its parts, with no spec in sight."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from airflow_lakeflow_triggers.watching.messages import sender_of


class ConditionPart(BaseModel):
    """
    A data trigger, a clock or an ordinary asset.

    :param asset: The asset that its entries come from.
    """

    model_config = ConfigDict(frozen=True)

    asset: str
    description: str


class Group(NamedTuple):
    """Entries that may start runs now, and whether they do so together or each alone."""

    keys: list[str]
    joined: bool


class Condition(BaseModel):
    """Holds when every part of any one of its alternatives has an entry."""

    model_config = ConfigDict(frozen=True)

    alternatives: tuple[tuple[str, ...], ...] = ()
    parts: dict[str, ConditionPart] = {}

    @property
    def digest(self) -> str:
        """A short name for what it requires."""
        return sha256(repr(sorted(map(sorted, self.alternatives))).encode()).hexdigest()[:12]

    def sender_for(self, asset: str) -> str:
        """Name the definition that an asset's watcher should have."""
        return sender_of(key for key, part in self.parts.items() if part.asset == asset)

    def satisfied_by(self, arrived: Collection[str]) -> bool:
        """Return whether it holds, given the parts that have entries."""
        return any(all(key in arrived for key in each) for each in self.alternatives)

    def awaited(self, arrived: Collection[str]) -> list[str]:
        """Describe the parts that the alternative nearest to holding still lacks."""
        begun = [each for each in self.alternatives if any(key in arrived for key in each)]
        lacking = ([key for key in each if key not in arrived] for each in begun)
        return [self.parts[key].description for key in min(lacking, key=len, default=[])]

    def renamed_from(self, earlier: Condition) -> dict[str, str]:
        """Return the new key of each part whose filter was edited: the one new part on the same asset."""
        added = defaultdict(list)
        for key in self.parts.keys() - earlier.parts.keys():
            added[self.parts[key].asset].append(key)
        gone = {key: part.asset for key, part in earlier.parts.items() if key not in self.parts}
        return {key: added[asset][0] for key, asset in gone.items() if len(added[asset]) == 1}

    def take(
        self, entries: Mapping[str, Sequence[str]], unfinished: Collection[str]
    ) -> tuple[list[Group], list[str]]:
        """
        Return the entries that start runs, and those that go on waiting.

        An entry that satisfies nothing, as its trigger has gone, rides with the next group, or goes alone
        if no part waits for another.

        :param entries: The parts that each entry satisfies, oldest first.
        :param unfinished: The parts whose watchers have more to send at once. What is joined to one waits for
            that, or the rest of a large batch would have to wait for all the other parts to come again.
        """
        arrived = {key for satisfied in entries.values() for key in satisfied}
        holding = [set(each) for each in self.alternatives if arrived.issuperset(each)]
        together = set().union(*(each for each in holding if len(each) > 1 and each.isdisjoint(unfinished)))
        alone = set().union(*(each for each in holding if len(each) == 1))
        waits = any(len(each) > 1 for each in self.alternatives)
        joined, single, left = Group([], joined=True), Group([], joined=False), []
        for key, satisfied in entries.items():
            if not together.isdisjoint(satisfied) or (together and not satisfied):
                joined.keys.append(key)
            elif not alone.isdisjoint(satisfied) or (not satisfied and (alone or not waits)):
                single.keys.append(key)
            else:
                left.append(key)
        return [group for group in (joined, single) if group.keys], left


def asset_part(field: str, value: str) -> str:
    """Return the key of the part that is an ordinary asset, known by its ``name``, ``uri`` or ``alias``."""
    return f"asset {field} {value}"
