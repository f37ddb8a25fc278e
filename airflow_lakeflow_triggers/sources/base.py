"""
The source protocol: given a cursor, return the changes since it.

A cursor is a flat map from keys to positions: a path to its stamp, a table to its version. Each change
names the entry that it moves, so any batch of changes defines the next cursor, and storing that cursor
costs as much as the batch and no more.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple, Protocol, runtime_checkable

BEGINNING = datetime(1700, 1, 1, tzinfo=UTC)
"""The ``since`` of one who wants all that there is."""

Position = Any
"""Plain JSON that only its source understands. ``None`` removes the key."""

Cursor = Mapping[str, Position]

Details = dict[str, Any]
"""What a run is told about one change, as plain JSON."""


MOST_NAMED = 50
"""How many of a crowd of things are named to an operator."""


class Sample(NamedTuple):
    """How many things there are, and the names of the first few."""

    total: int = 0
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, names: Collection[str]) -> Sample:
        """Count some names, and keep a few."""
        return cls(len(names), tuple(islice(names, MOST_NAMED)))


@dataclass(frozen=True, slots=True)
class Change:
    """
    One thing that happened.

    :param key: The cursor entry that this change moves. Changes to one key reach runs in order.
    :param position: What that entry becomes once a run has this change.
    :param details: What the run is told, or ``None`` if this change does not start one.
    :param at: When it happened, if the source knows.
    :param wanted_by: The keys of the triggers whose filters it passes, if not all that watch its place.
    """

    key: str
    position: Position
    details: Details | None = None
    at: datetime | None = None
    wanted_by: frozenset[str] | None = None

    @property
    def silent(self) -> bool:
        """Whether this change only moves the cursor."""
        return self.details is None

    def absorb(self, later: Change) -> Change | None:
        """Return one change that stands for this and a later one to its key, or ``None`` to keep both."""
        return replace(self, position=later.position) if later.silent else None


@dataclass(frozen=True, slots=True)
class Poll:
    """
    What one look at a source found.

    :param changes: What happened, oldest first.
    :param passed: Cursor entries to move, after those changes, without starting a run.
    :param noted: Cursor entries to save ahead of those changes, and of any held, so that a later look finds them again.
    :param unsettled: Keys that are still changing. No run may be given an earlier change to them meanwhile.
    :param stirred: The keys of the triggers for which something is happening that is not a change yet.
    :param withheld: The keys that are not changes yet, by what they wait for.
    :param unmatched: The keys that arrived, and that no trigger's filter matches.
    :param again_in: How soon another look would settle something, if that is known.
    :param more: Whether the look stopped at a limit, and the next should follow at once.
    :param missing: Whether what is watched does not exist yet.
    :param pause: The time between looks, where their duration is no guide to their cost.
    """

    changes: Sequence[Change] = ()
    passed: Cursor = field(default_factory=dict)
    noted: Cursor = field(default_factory=dict)
    unsettled: Collection[str] = ()
    stirred: Collection[str] = ()
    withheld: Mapping[str, Sample] = field(default_factory=dict)
    unmatched: Sample = field(default_factory=Sample)
    again_in: timedelta | None = None
    more: bool = False
    missing: bool = False
    pause: timedelta | None = None


class Source(Protocol):
    """Something that can be watched. It has a cursor of its own."""

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        """
        Return what has changed since ``cursor``, or raise if that cannot be known for sure.

        Where the cursor knows nothing of this source, only what changed after ``since`` is a change,
        and the rest is passed.
        """
        ...


@runtime_checkable
class Acknowledging(Protocol):
    """A source that keeps something, such as a message, until its change is stored."""

    def acknowledge(self, is_saved: Callable[[str], bool]) -> None:
        """Let go of what is about the keys whose changes are all in the stored cursor."""
