"""``${...}`` references."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from airflow_lakeflow_triggers.jobs.findings import FindingError, Place
from airflow_lakeflow_triggers.jobs.model import as_text
from airflow_lakeflow_triggers.jobs.reading.budget import Budget
from airflow_lakeflow_triggers.jobs.reading.documents import MAX_DEPTH, TOO_DEEP
from airflow_lakeflow_triggers.jobs.reading.tree import Keys, Map

_REFERENCE = re.compile(
    r"\$\{((?:var|variables|bundle|workspace|resources|presets)(?:\.[\w-]+|\[\d{1,9}\])+)\}"
)
_STEP = re.compile(r"([\w-]+)(\])?")
# These paths begin with /Workspace already, so the CLI drops one that is written before them.
_DOUBLED_PREFIX = re.compile(r"/Workspace/?(?=\$\{workspace\.(?:root|file|artifact|state)_path\})")
_ROUNDS = 11


class UnknownError(Exception):
    """A reference is sound, but its value is known only in a workspace or to the user."""

    def __init__(self, message: str, *needs: str) -> None:
        super().__init__(message)
        self.needs = needs


@dataclass(frozen=True)
class Gap:
    """A reference that was left as it is, and where. Whether that matters depends on the field and the runner."""

    keys: Keys
    place: Place
    reference: str
    message: str
    needs: tuple[str, ...]

    @property
    def error(self) -> FindingError:
        """The finding, where the value is needed."""
        return FindingError(self.place, self.message, "setting", self.needs, field=self.keys)


Lookup = Callable[[list[str | int], Place], tuple[Any, list[str | int]]]
"""Finds the value at the head of a reference, and returns it with the steps that are left."""


class Interpolator:
    """
    Resolves the references in one job. Resolved values take the place of the reference, for relative paths.

    :param local_files: Gives the folder that stands for ``${workspace.file_path}`` in a field, if one does.
    """

    def __init__(
        self, lookup: Lookup, budget: Budget, local_files: Callable[[Keys], str | None] = lambda _: None
    ) -> None:
        self.gaps: list[Gap] = []
        self._lookup, self._local_files = lookup, local_files
        self._budget = budget

    def resolve(self, value: Any, place: Place, keys: Keys = (), trail: tuple[str, ...] = ()) -> Any:
        """Return a value with its references resolved and its blank entries dropped."""
        if isinstance(value, str):
            self._budget.spend(place, 1, len(value))
            return self._text(value, place, keys, trail) if "${" in value else value
        if len(keys) > MAX_DEPTH:
            raise FindingError(place, TOO_DEEP)
        if isinstance(value, dict):
            written = value if isinstance(value, Map) and not trail else Map(place)
            resolved, characters = Map(written.place), 0
            for key, each in value.items():
                at = resolved.places[key] = written.places.get(key, place)
                characters += len(str(key))
                if isinstance(each, str) and "${" not in each:  # Most are, and a call for each is slow.
                    resolved[key] = each
                    characters += len(each)
                elif each is not None:
                    resolved[key] = self.resolve(each, at, (*keys, key), trail)
                elif keys and str(keys[-1]).endswith(("parameters", "tags")):
                    resolved[key] = ""
            self._budget.spend(place, len(value), characters)
            return resolved
        if isinstance(value, list):
            self._budget.spend(place, len(value), 0)
            return [self.resolve(each, place, (*keys, index), trail) for index, each in enumerate(value)]
        return value

    def _text(self, text: str, place: Place, keys: Keys, trail: tuple[str, ...]) -> Any:
        text = _DOUBLED_PREFIX.sub("", text)
        if whole := _REFERENCE.fullmatch(text):
            return self._follow(whole, place, keys, trail)

        def embed(match: re.Match[str]) -> str:
            value = self._follow(match, place, keys, trail)
            if isinstance(value, dict | list):
                raise FindingError(place, f"{match[0]} is a map or a list, so it cannot be part of a text.")
            return str(as_text(value))

        return _REFERENCE.sub(embed, text)

    def _follow(self, match: re.Match[str], place: Place, keys: Keys, trail: tuple[str, ...]) -> Any:
        if match[0] in trail or len(trail) > _ROUNDS:
            raise FindingError(place, f"references go round in a circle: {' -> '.join((*trail, match[0]))}.")
        if match[1] == "workspace.file_path" and (folder := self._local_files(keys)):
            self._budget.spend(place, 1, len(folder))
            return folder
        trail = (*trail, match[0])
        try:
            path = [int(name) if is_index else name for name, is_index in _STEP.findall(match[1])]
            value, steps = self._lookup(path, place)
        except UnknownError as unknown:
            self.gaps.append(Gap(keys, place, match[0], f"{match[0]} {unknown}", unknown.needs))
            return match[0]
        for step in steps:
            if isinstance(value, str):
                value = self.resolve(value, place, keys, trail)
            if isinstance(value, str) and _REFERENCE.fullmatch(value):
                return match[0]
            members = dict(enumerate(value)) if isinstance(value, list) else value
            if not isinstance(members, dict) or step not in members:
                raise FindingError(place, f'{match[0]} leads nowhere: there is no "{step}". Correct it.')
            value = members[step]
        return self.resolve(value, place, keys, trail)
