"""Temporary views. Sail's keep the version that a table had when they were made, so they are made again."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from pyspark.errors import AnalysisException

from airflow_lakeflow_triggers.jobs.runtime.spark.engine import Engine

_ENGINE_NAME = re.compile(rb"lakeflow_view_(\d+)_")


class TemporaryViews:
    """A task's temporary views. The engine has each definition under a name of its own, as one may read the last."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._frames: list[Any] = []
        self._current: dict[str, int] = {}
        # For each definition that reads a table, it and the definitions through which it does.
        self._on_tables: dict[int, set[int]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._current)

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._current

    def engine_name(self, name: str) -> str:
        """Return what the engine calls a view."""
        return _engine_name(self._current[name.lower()])

    def add(self, name: str, frame: Any, *, replace: bool) -> None:
        """Name some rows for the rest of the task."""
        if not replace and name in self:
            raise AnalysisException(f"[TEMP_TABLE_OR_VIEW_ALREADY_EXISTS] {name} exists.")
        number = len(self._frames)
        self._engine.create_view(_engine_name(number), frame)
        self._frames.append(frame)
        self._current[name.strip("`").lower()] = number
        plan = frame._plan.to_proto(self._engine.session.client).SerializeToString()
        through = self._with_sources(map(int, _ENGINE_NAME.findall(plan)))
        if through or b"delta" in plan:
            self._on_tables[number] = {number, *through}

    def drop(self, name: str) -> bool:
        """Forget a view, and return whether there was one."""
        return self._current.pop(name.lower(), None) is not None

    def refresh(self) -> None:
        """Let the views see what has just been written."""
        for number in sorted(self._with_sources(self._current.values())):
            with suppress(AnalysisException):  # Its table has been dropped, or has other columns now.
                self._engine.create_view(_engine_name(number), self._frames[number])

    def _with_sources(self, numbers: Iterable[int]) -> set[int]:
        return {source for number in numbers for source in self._on_tables.get(number, ())}


def _engine_name(number: int) -> str:
    return f"lakeflow_view_{number}_"
