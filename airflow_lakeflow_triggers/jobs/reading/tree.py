"""Maps and lists that remember where each entry was written."""

from collections.abc import Iterable, Iterator
from typing import Any

from airflow_lakeflow_triggers.jobs.findings import FindingError, Place

Keys = tuple[str | int, ...]


class Map(dict[str, Any]):
    """A mapping from a file."""

    __slots__ = ("place", "places")

    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: dict[str, Place] = {}

    def put(self, key: str, value: Any, place: Place | None = None) -> None:
        """Set an entry."""
        self[key] = value
        self.places[key] = place or self.places.get(key, self.place)

    def at(self, *keys: str | int) -> Place:
        """Return where an entry was written, or else the nearest entry above it."""
        node: Any = self
        place = self.place
        for key in keys:
            if isinstance(node, Map) and isinstance(key, str):
                # ADF does not mind the letter case of a field.
                written = key if key in node else {name.lower(): name for name in node}.get(key.lower())
                if written is not None:
                    node, place = node[written], node.places[written]
            elif isinstance(node, list) and isinstance(key, int) and key < len(node):
                node = node[key]
                place = getattr(node, "place", place)
        return place

    def section(self, key: str) -> Map:
        """Return an entry that must be a mapping. One that is missing or blank is empty."""
        value = self.get(key)
        if value is None:
            return Map(self.at(key))
        if not isinstance(value, Map):
            raise FindingError(self.at(key), f'"{key}" must hold keys and values. Check its indentation.')
        return value

    def sections(self, key: str) -> list[Map]:
        """Return an entry that must be a list of mappings."""
        value = self.get(key) or []
        if not isinstance(value, list) or not all(isinstance(each, Map) for each in value):
            raise FindingError(self.at(key), f'"{key}" must be a list whose items hold keys and values.')
        return value

    def copy(self) -> Map:
        copied = Map(self.place)
        copied.update(self)
        copied.places.update(self.places)
        return copied


def merge(maps: Iterable[Map]) -> Map:
    """Merge as the Databricks CLI does: maps deeply, lists end to end, and null erases nothing."""
    first, *rest = maps
    merged = first.copy()
    for later in rest:
        for key, value in later.items():
            old = merged.get(key)
            if isinstance(old, Map) and isinstance(value, Map):
                merged[key] = merge([old, value])
            elif isinstance(old, list) and isinstance(value, list):
                merged[key] = old + value
            elif value is not None or key not in merged:
                merged.put(key, value, later.places[key])
    return merged


def strings(value: Any, holding: str, keys: Keys = ()) -> Iterator[tuple[Keys, str]]:
    """Yield each string in a value that holds some text, with the keys that lead to it."""
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(each, str):
            if holding in each:
                yield (*keys, key), each
        elif isinstance(each, dict | list):
            yield from strings(each, holding, (*keys, key))
