"""A function of the user's own, which returns the version of each thing that there is."""

import asyncio
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from math import isfinite
from typing import Any
from uuid import UUID

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.base import BEGINNING, Change, Cursor, Poll, Position
from airflow_lakeflow_triggers.sources.opening import Opening
from airflow_lakeflow_triggers.sources.values import to_plain
from airflow_lakeflow_triggers.specs.functions import Watch

LONGEST_TEXT = 1000

_STARTED = ""
_PREFIX = "="  # So that no key of the user's is the one above.
_VERSIONS = (str, int, float, bytes, date, Decimal, UUID, type(None))


def open_source(opening: Opening[Watch]) -> FunctionSource:
    """Import a function."""
    try:
        function = opening.connections.import_name(opening.spec.function)
    except (Exception, SystemExit) as error:
        raise SourceError(
            f"it cannot be imported ({type(error).__name__}: {error}). Check its name, and that the "
            "triggerer has its module in the DAGs folder, in the plugins folder or in an installed package."
        ) from error
    if not callable(function):
        raise SourceError(f"it is a {type(function).__name__}, and not a function. Name a function.")
    return FunctionSource(function, opening.specs)


class FunctionSource:
    """Reports ``{kind, key, version}``."""

    def __init__(self, function: Callable[..., Any], specs: Sequence[Watch]) -> None:
        self._function = function
        self._specs = specs
        conn_id = specs[0].conn_id
        self._arguments = {**specs[0].arguments, **({"conn_id": conn_id} if conn_id else {})}

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        versions = _checked(self._call())
        is_first = _STARTED not in cursor
        is_baseline = is_first and since != BEGINNING
        passed: dict[str, Position] = {_STARTED: 1} if is_first else {}
        changes = []
        for kind, key, version in _differences(cursor, versions):
            # In a list, as None is a version too.
            position = None if kind == "deleted" else [version]
            wanted_by = frozenset(spec.key for spec in self._specs if kind in spec.events)
            if is_baseline or not wanted_by:
                passed[_PREFIX + key] = position
            else:
                details = {"kind": kind, "key": key, "version": version}
                changes.append(Change(_PREFIX + key, position, details, wanted_by=wanted_by))
        return Poll(changes, passed)

    def _call(self) -> Any:
        try:
            result = self._function(**self._arguments)
            return asyncio.run(result) if inspect.iscoroutine(result) else result
        except (Exception, SystemExit) as error:
            raise SourceError(f"it raised {type(error).__name__}: {error}") from error


def _differences(cursor: Cursor, versions: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    for key, version in versions.items():
        known = cursor.get(_PREFIX + key)
        if known != [version]:
            yield ("modified" if known else "created"), key, version
    for stored_key, position in cursor.items():
        key = stored_key.removeprefix(_PREFIX)
        if stored_key != _STARTED and key not in versions:
            yield "deleted", key, position[0]


def _checked(result: Any) -> dict[str, Any]:
    """Return a function's result as plain JSON, or say what is wrong with it."""
    if not isinstance(result, Mapping):
        raise SourceError(
            f'it returned a {type(result).__name__}. Return a dict of versions by key, like {{"orders": 3}}.'
        )
    versions = {}
    for key, version in result.items():
        if not isinstance(key, str | int):
            raise SourceError(
                f"it returned a key that is a {type(key).__name__}. Use text or a whole number."
            )
        if not isinstance(version, _VERSIONS):
            raise SourceError(
                f'the version of "{_text(key)}" is a {type(version).__name__}. Use text, a number or a time.'
            )
        plain = version if isinstance(version, float) and isfinite(version) else to_plain(version)
        versions[_text(key)] = _text(plain) if isinstance(plain, str) else plain
    if len(versions) < len(result):
        raise SourceError('it returned two keys that are the same as text, like 1 and "1". Use one type.')
    return versions


def _text(value: str | int) -> str:
    # Neither a lone surrogate nor a null can be stored.
    text = str(value).encode(errors="backslashreplace").decode().replace("\0", r"\x00")
    if len(text) > LONGEST_TEXT:
        raise SourceError(
            f"a key or a version has more than {LONGEST_TEXT:,} characters, the limit. Use its hash."
        )
    return text
