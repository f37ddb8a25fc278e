"""One place's changes that have been seen and are not yet in a batch."""

from collections import OrderedDict
from collections.abc import Collection, Iterator
from itertools import count
from typing import NamedTuple

from airflow_lakeflow_triggers.sources.base import Change, Poll
from airflow_lakeflow_triggers.watching.cursors import Moves


class Released(NamedTuple):
    """A change that may go to a run, and the keys of the triggers that it satisfies, its own first."""

    change: Change
    triggers: tuple[str, ...]


class Backlog:
    """
    A change is first *held*, then *released* when a trigger's rules allow a run, then *taken* by a batch.

    A cursor entry never moves past a change that no run has: a silent move of a key with changes still
    here rides on the last of them.
    """

    def __init__(self) -> None:
        self._numbers = count()
        self._held: dict[int, Change] = {}
        self._released: OrderedDict[int, Released] = OrderedDict()
        self._by_key: dict[str, list[int]] = {}
        self.moves = Moves()
        """What the next batch must save."""

    def __len__(self) -> int:
        return len(self._held) + len(self._released)

    @property
    def keys(self) -> Collection[str]:
        """A live view of the keys that have changes here."""
        return self._by_key.keys()

    @property
    def next_released(self) -> Released | None:
        """The change that :meth:`take` would give."""
        return next(iter(self._released.values()), None)

    @property
    def held(self) -> list[Change]:
        """The changes that wait to be released, oldest first."""
        return list(self._held.values())

    def held_for(self, trigger: str) -> Iterator[Change]:
        """Yield the changes that wait for a trigger to release them, oldest first."""
        return (change for change in self._held.values() if _is_for(change, trigger))

    def released(self) -> Iterator[Change]:
        """Yield the changes that wait only for a batch, oldest first."""
        return (each.change for each in self._released.values())

    def add(self, poll: Poll) -> None:
        """Hold what a look found."""
        for key, position in poll.noted.items():
            self._add(Change(key, position))
            self.moves.give(key, position)  # Even if the key has a change here, which a restart would forget.
        for change in poll.changes:
            self._add(change)
        riding = poll.passed.keys() & self._by_key.keys()
        for key in riding:
            self._add(Change(key, poll.passed[key]))
        passed = {key: poll.passed[key] for key in poll.passed.keys() - riding} if riding else poll.passed
        self.moves.pass_over(passed)
        self._hold_again(self._by_key.keys() & poll.unsettled)

    def _hold_again(self, keys: Collection[str]) -> None:
        """Take back the release of what is changing again: a run would read it half-written."""
        for key in keys:
            for number in self._by_key[key]:
                released = self._released.pop(number, None)
                self._held[number] = released.change if released else self._held.pop(number)

    def _add(self, change: Change) -> None:
        numbers = self._by_key.get(change.key, [])
        while numbers:
            last = numbers[-1]
            earlier = self._held[last] if last in self._held else self._released[last].change
            merged = earlier.absorb(change)
            if merged is None:
                break
            if merged.details is earlier.details:
                # Only its position moved, so it keeps its place, and its release if it has one.
                if last in self._held:
                    self._held[last] = merged
                else:
                    self._released[last] = self._released[last]._replace(change=merged)
                return
            self._held.pop(last, None)
            self._released.pop(last, None)
            numbers.pop()
            change = merged
        if change.silent:
            self.moves.give(change.key, change.position)
        else:
            numbers.append(next(self._numbers))
            self._held[numbers[-1]] = change
        if numbers:
            self._by_key[change.key] = numbers
        else:
            self._by_key.pop(change.key, None)

    def release(self, trigger: str, ready: Collection[str], unsettled: Collection[str]) -> None:
        """
        Release a trigger's changes, each with any other to its key, so that those stay in order.

        :param ready: All the triggers whose rules allow a run now.
        """
        keys = {change.key for change in self.held_for(trigger) if change.key not in unsettled}
        for number in [number for number, change in self._held.items() if change.key in keys]:
            change = self._held.pop(number)
            others = [other for other in ready if other != trigger and _is_for(change, other)]
            self._released[number] = Released(change, (trigger, *others))

    def take(self) -> Released:
        """Remove the oldest released change, and add its move to those that the next batch saves."""
        number, released = self._released.popitem(last=False)
        key = released.change.key
        self.moves.give(key, released.change.position)
        self._by_key[key].remove(number)
        if not self._by_key[key]:
            del self._by_key[key]
        return released

    def take_moves(self) -> Moves:
        """Remove and return every cursor move that is now safe."""
        moves, self.moves = self.moves, Moves()
        return moves


def _is_for(change: Change, trigger: str) -> bool:
    return change.wanted_by is None or trigger in change.wanted_by
