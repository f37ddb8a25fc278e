"""
The source protocol: given a cursor, return the changes since it.

A cursor is a flat map from keys to positions: a path to its stamp, a table to its version. Each change
names the entry that it moves, so any batch of changes defines the next cursor, and storing that cursor
costs as much as the batch and no more.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol

BEGINNING = datetime(1700, 1, 1, tzinfo=UTC)
"""The ``since`` of one who wants all that there is."""

Position = Any
"""Plain JSON that only its source understands. ``None`` removes the key."""

Cursor = Mapping[str, Position]

Details = dict[str, Any]
"""What a run is told about one change, as plain JSON."""


@dataclass(frozen=True, slots=True)
class Change:
    """
    One thing that happened.

    :param key: The cursor entry that this change moves. Changes to one key reach runs in order.
    :param position: What that entry becomes once a run has this change.
    :param details: What the run is told, or ``None`` if this change does not start one.
    :param at: When it happened, if the source knows.
    :param wanted_by: The keys of the triggers whose filters it passes, if not all that watch its place.
    :param releases: For a marker, the prefix of the keys whose changes it lets go.
    :param until: For a marker that was not seen to arrive, the latest time of a change that it lets go.
    :param once_released: What its entry is from when it is released until a batch takes it, if that matters.
    """

    key: str
    position: Position
    details: Details | None = None
    at: datetime | None = None
    wanted_by: frozenset[str] | None = None
    releases: str | None = None
    until: datetime | None = None
    once_released: Position = None

    @property
    def silent(self) -> bool:
        """Whether this change only moves the cursor."""
        return self.details is None and self.releases is None

    def absorb(self, later: "Change") -> "Change | None":
        """Return one change that stands for this and a later one to its key, or ``None`` to keep both."""
        return replace(self, position=later.position) if later.silent else None


@dataclass(frozen=True, slots=True)
class Poll:
    """
    What one look at a source found.

    :param changes: What happened, oldest first.
    :param passed: Cursor entries to move, after those changes, without starting a run.
    :param unsettled: Keys that are still changing, and need a second look soon.
    :param more: Whether the look stopped at a limit, and the next should follow at once.
    :param missing: Whether what is watched does not exist yet.
    :param pause: The time between looks, where their duration is no guide to their cost.
    """

    changes: Sequence[Change] = ()
    passed: Cursor = field(default_factory=dict)
    unsettled: Collection[str] = ()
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
