"""Entries of the ledger, and how they are shared out among runs."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence

from pydantic import BaseModel, ConfigDict

from airflow_lakeflow_triggers.watching.batches import Part
from airflow_lakeflow_triggers.watching.conditions import Condition


class Entry(BaseModel):
    """
    A batch of changes, a clock's tick or an event of an ordinary asset.

    :param triggers: The keys of the condition's parts that it satisfies, its own first.
    :param most_changes: How many changes of that trigger one run may take.
    """

    model_config = ConfigDict(frozen=True)

    asset: str
    triggers: tuple[str, ...] = ()
    most_changes: int = 1
    parts: tuple[Part, ...] = ()
    event_id: int | None = None

    @property
    def size(self) -> int:
        """How many changes it has."""
        return sum(part.changes for part in self.parts)

    @property
    def characters(self) -> int:
        """How long they are as JSON."""
        return sum(part.characters for part in self.parts)

    def under(self, condition: Condition, renamed: Mapping[str, str]) -> Entry:
        """Return the entry as it counts for a condition that may have been edited since it came."""
        keys = (renamed.get(key, key) for key in self.triggers)
        return self.model_copy(update={"triggers": tuple(key for key in keys if key in condition.parts)})


def pack(
    entries: Sequence[Entry], most_characters: int | None, *, joined: bool
) -> Iterator[tuple[Entry, ...]]:
    """
    Yield the entries of each run. One without changes takes no room, so all of those go to one.

    :param joined: Whether batches share runs, as far as their triggers' limits allow.
    """
    empty = [entry for entry in entries if not entry.parts]
    pieces = [piece for entry in entries if entry.parts for piece in _cut(entry, most_characters)]
    if not joined:
        yield from ((piece,) for piece in pieces)
        yield from [tuple(empty)] if empty else []
        return
    queues: dict[tuple[str, ...], deque[Entry]] = defaultdict(deque)
    for piece in pieces:
        queues[piece.triggers[:1]].append(piece)
    while empty or any(queues.values()):
        yield (*_fill(queues, most_characters), *empty)
        empty = []


def _fill(queues: Mapping[tuple[str, ...], deque[Entry]], most_characters: int | None) -> list[Entry]:
    """Take one run's entries: the oldest of each trigger, and then what else fits."""
    taken: dict[tuple[str, ...], list[Entry]] = {trigger: [] for trigger in queues}
    sizes: Counter[tuple[str, ...]] = Counter()
    most_changes = max((queue[0].most_changes for queue in queues.values() if queue), default=0)
    characters, has_grown = 0, True
    while has_grown:
        has_grown = False
        for trigger, queue in queues.items():
            if not queue:
                continue
            entry = queue[0]
            too_many = (
                sizes[trigger] + entry.size > entry.most_changes or sizes.total() + entry.size > most_changes
            )
            too_long = most_characters is not None and characters + entry.characters > most_characters
            if (too_many and taken[trigger]) or (too_long and characters):
                continue
            taken[trigger].append(queue.popleft())
            sizes[trigger] += entry.size
            characters += entry.characters
            has_grown = True
    return [entry for entries in taken.values() for entry in entries]


def _cut(entry: Entry, most_characters: int | None) -> Iterator[Entry]:
    some: list[Part] = []
    for part in entry.parts:
        if some and most_characters and sum(each.characters for each in (*some, part)) > most_characters:
            yield entry.model_copy(update={"parts": tuple(some)})
            some = []
        some.append(part)
    yield entry.model_copy(update={"parts": tuple(some)})
