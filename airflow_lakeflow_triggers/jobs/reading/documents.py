"""YAML and JSON files, read with line numbers, within limits, and with the Databricks CLI's idea of a scalar."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from yaml import (
    AliasEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from airflow_lakeflow_triggers.jobs.findings import Finding, FindingError, Place
from airflow_lakeflow_triggers.jobs.reading.tree import Map

MAX_BYTES = 20_000_000
MAX_NODES = 1_000_000
MAX_DEPTH = 100

TOO_MANY_NODES = f"it expands to more than {MAX_NODES:,} values, the limit. Split it, or repeat less."
TOO_MUCH_TEXT = (
    f"it expands to more than {MAX_BYTES // 10**6} MB of text, the limit. Split it, or repeat less."
)
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep, the limit. Flatten it."

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<whole>[-+]?[0-9]{1,19})|(?P<hex>0x[0-9a-fA-F]{1,16})|[-+]?(?:[0-9]+\.[0-9]*|\.[0-9]+)"
)
_JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?')


def read_bytes(path: Path) -> bytes:
    """Return a definition file's content."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1) if path.stat().st_size > MAX_BYTES // 2 else file.read()
    except OSError as error:
        raise FindingError(Place(path), f"it cannot be read ({error.strerror}). Check the path.") from None
    if len(data) > MAX_BYTES:
        raise FindingError(Place(path), f"it is larger than {MAX_BYTES // 10**6} MB, the limit. Split it.")
    return data


def parse(path: Path, data: bytes, warn: Callable[[Finding], None]) -> Any:
    """Return a file's one document. An empty file is an empty mapping."""
    document = _parse_json(path, data) if path.suffix.lower() == ".json" else _Yaml(path, warn).parse(data)
    return Map(Place(path)) if document is None else document


def parse_map(path: Path, data: bytes, warn: Callable[[Finding], None], list_of: str | None = None) -> Map:
    """Return a file's one document, which must be a mapping. With ``list_of``, a JSON list is that key's value."""
    document = parse(path, data, warn)
    if list_of and isinstance(document, list) and path.suffix.lower() == ".json":
        items, document = document, Map(Place(path))
        document.put(list_of, items)
    if not isinstance(document, Map):
        raise FindingError(Place(path), 'it must hold keys and values, as in "name: value".')
    return document


class _Anchor(NamedTuple):
    """A value that aliases may repeat, and what each repeat adds to the document."""

    value: Any
    nodes: int
    characters: int
    height: int


class _Yaml:
    """Builds values straight from libyaml's events, which is also several times faster than PyYAML's loader."""

    def __init__(self, path: Path, warn: Callable[[Finding], None]) -> None:
        self._path = path
        self._warn = warn
        self._anchors: dict[str, _Anchor] = {}
        self._nodes = self._characters = self._deepest = 0

    def parse(self, data: bytes) -> Any:
        self._next: Callable[[], Any] = yaml.CBaseLoader(data).get_event
        documents = []
        try:
            while event := self._next():
                if isinstance(event, yaml.DocumentStartEvent):
                    found = self._value(self._next(), 0)
                    if found is not None:
                        documents.append((self._place(event), found))
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            context = (
                f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
            )
            raise FindingError(
                Place(self._path, mark.line + 1 if mark else 1),
                f"this is not valid YAML: {error.problem}{context}. Check indentation, tabs and quotes here.",
            ) from None
        except yaml.reader.ReaderError as error:
            place = Place(self._path, data.count(b"\n", 0, error.position) + 1)
            raise FindingError(
                place, f"this is not UTF-8 text ({error.reason}). Save the file as UTF-8."
            ) from None
        if len(documents) > 1:
            raise FindingError(documents[1][0], 'a second YAML document begins here. Remove the "---".')
        return documents[0][1] if documents else None

    def _place(self, event: Any) -> Place:
        return Place(self._path, event.start_mark.line + 1)

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        nodes, characters, deepest = self._nodes, self._characters, self._deepest
        self._nodes += 1
        self._deepest = depth
        if kind is ScalarEvent:
            value = _scalar(event.value) if event.implicit[0] else event.value
            self._characters += len(event.value)
        elif depth >= MAX_DEPTH:
            raise FindingError(self._place(event), TOO_DEEP)
        elif kind is MappingStartEvent:
            value = self._map(event, depth + 1)
        elif kind is SequenceStartEvent:
            value = []
            while type(item := self._next()) is not SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        elif event.anchor in self._anchors:
            anchor = self._anchors[event.anchor]
            value = anchor.value
            self._nodes += anchor.nodes
            self._characters += anchor.characters
            self._deepest += anchor.height
        else:
            raise FindingError(
                self._place(event), f"*{event.anchor} has no anchor above it in this file. Add one."
            )
        if self._nodes > MAX_NODES or self._deepest > MAX_DEPTH:
            raise FindingError(self._place(event), TOO_MANY_NODES if self._nodes > MAX_NODES else TOO_DEEP)
        if self._characters > MAX_BYTES:
            raise FindingError(self._place(event), TOO_MUCH_TEXT)
        if event.anchor and kind is not AliasEvent:
            self._anchors[event.anchor] = _Anchor(
                value, self._nodes - nodes, self._characters - characters, self._deepest - depth
            )
        if deepest > self._deepest:
            self._deepest = deepest
        return value

    def _map(self, start: Any, depth: int) -> Map:
        built = Map(self._place(start))
        merged: list[Any] = []
        while type(event := self._next()) is not MappingEndEvent:
            place = self._place(event)
            if type(event) is not ScalarEvent:
                raise FindingError(
                    place, 'a key must be plain text. Put a value that begins with "{{" in quotes.'
                )
            key, value = event.value, self._value(self._next(), depth)
            self._characters += len(key)
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
                continue
            if key in built:
                earlier = built.places[key].line
                self._warn(
                    Finding("warning", place, f'"{key}" replaces the one on line {earlier}. Remove one.')
                )
            built[key], built.places[key] = value, place
        # Unlike in PyYAML, the last of several merged maps wins.
        for other in reversed(merged):
            if not isinstance(other, Map):
                raise FindingError(built.place, '"<<" merges only keys and values. Point it at a mapping.')
            for key in other:
                if key not in built:
                    built.put(key, other[key], other.places[key])
        return built


def _scalar(text: str) -> Any:
    """Read an unquoted scalar. ``yes``, ``1:30`` and dates stay text, and ``012`` is twelve."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "0123456789+-." and (number := _NUMBER.fullmatch(text)):
        if number["hex"]:
            return int(text, 16)
        return int(text) if number["whole"] else float(text)
    return text


def _parse_json(path: Path, data: bytes) -> Any:
    try:
        text = data.decode(json.detect_encoding(data))
        document = json.loads(text, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        message = f"this is not valid JSON: {error.msg}. Check commas, quotes and comments here."
        raise FindingError(Place(path, error.lineno), message) from None
    except UnicodeDecodeError as error:
        place = Place(path, data.count(b"\n", 0, error.start) + 1)
        raise FindingError(
            place, f"this is not UTF-8 text ({error.reason}). Save the file as UTF-8."
        ) from None
    except RecursionError:
        raise FindingError(Place(path), TOO_DEEP) from None
    except ValueError as error:
        raise FindingError(Place(path), f"this is not valid JSON: {error}") from None
    # The parser gives no positions, but keys come in the same order in the text and in a walk of the document.
    places, nodes = _key_places(path, text), iter(range(MAX_NODES))

    def located(value: Any, near: Place, depth: int) -> Any:
        if depth > MAX_DEPTH or next(nodes, None) is None:
            raise FindingError(near, TOO_DEEP if depth > MAX_DEPTH else TOO_MANY_NODES)
        if isinstance(value, list):
            return [located(each, near, depth + 1) for each in value]
        if not isinstance(value, tuple):
            return value
        built = Map(near)
        for key, each in value:
            place = next(places)
            built.put(key, located(each, place, depth + 1), place)
        built.place = next(iter(built.places.values()), near)
        return built

    return located(document, Place(path), 0)


def _key_places(path: Path, text: str) -> Iterator[Place]:
    line, counted = 1, 0
    for match in _JSON_STRING.finditer(text):
        if match[1]:
            line, counted = line + text.count("\n", counted, match.start()), match.start()
            yield Place(path, line)
