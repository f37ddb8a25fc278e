"""
Lakeflow's ``{{...}}`` references: plain text substitution in one pass, so a value is never read as another.

A reference outside the known namespaces stays as it is. A wrong name inside one is an error.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from operator import attrgetter
from typing import Any

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.specs.base import suggest

Names = tuple[str, ...]
"""A reference's dotted parts. A secret's are ``secrets``, its scope and its key."""

_NAME = r"(?:[\w-]+|`[^`{}]+`)"
_REFERENCE = re.compile(
    rf"\{{\{{ *(?:secrets/(?P<scope>[\w.@-]+)/(?P<key>[\w.@-]+)"
    rf"|(?P<names>{_NAME}(?:\.{_NAME})*)|(?P<sum>\(job\.[^{{}}]{{1,200}})) *\}}\}}"
)

TIME_PARTS: dict[str, Callable[[datetime], object]] = {
    "iso_date": lambda at: at.date().isoformat(),
    "iso_datetime": lambda at: at.isoformat(timespec="milliseconds" if at.microsecond else "seconds").replace(
        "+00:00", "Z"
    ),
    "iso_weekday": datetime.isoweekday,
    "is_weekday": lambda at: at.weekday() < 5,
    **{part: attrgetter(part) for part in ("year", "month", "day", "hour", "minute", "second")},
    "timestamp_ms": lambda at: (at - at.fromtimestamp(0, UTC)) // timedelta(milliseconds=1),
}

DEPRECATED: dict[Names, Names] = {
    ("job_id",): ("job", "id"),
    ("run_id",): ("task", "run_id"),
    ("parent_run_id",): ("job", "run_id"),
    ("start_date",): ("task", "start_time", "iso_date"),
    ("start_time",): ("task", "start_time", "timestamp_ms"),
    ("task_key",): ("task", "name"),
    ("task_retry_count",): ("task", "retry_count"),
}

# What may follow each name. None ends a reference, "*" is any one name, and ... is any further names.
_TIME = dict.fromkeys(TIME_PARTS)
_COMMIT = {"version": None, "commit_timestamp": _TIME}
_TASK = dict.fromkeys(("run_id", "execution_count", "notebook_path"))
_GRAMMAR: dict[str, Any] = {
    "job": {
        **dict.fromkeys(("id", "name", "run_id", "repair_count")),
        "parameters": ...,
        "start_time": _TIME,
        "trigger": {
            **dict.fromkeys(("type", "changes")),
            "time": _TIME,
            "file_arrival": {"location": None},
            "model": {"updates": None},
            "job_completion": {"completed_jobs": None},
            "table_update": {"updated_tables": None, **_COMMIT, "*": _COMMIT},
            "tumbling_window": {"start": _TIME, "end": _TIME},
        },
    },
    "task": {**_TASK, "name": None, "retry_count": None, "start_time": _TIME},
    "tasks": {"*": {**_TASK, "result_state": None, "error_code": None, "values": ..., "output": ...}},
    "workspace": dict.fromkeys(("id", "url")),
    "backfill": _TIME,
    "input": ...,
}


def _names(match: re.Match[str]) -> Names | None:
    if match["sum"]:
        raise DefinitionError(
            f"{match[0]}: date arithmetic is not supported. Pass the date, and subtract in the task."
        )
    if match["scope"]:
        return ("secrets", match["scope"], match["key"])
    names = tuple(name.strip("`") for name in re.findall(_NAME, match["names"]))
    names = DEPRECATED.get(names, names)
    if names[0] not in _GRAMMAR:
        return None
    allowed: Any = _GRAMMAR
    for name in names:
        if allowed is ...:
            return names
        if allowed is None or (name not in allowed and "*" not in allowed):
            remedy = suggest(name, allowed) if allowed else f'Remove ".{name}".'
            raise DefinitionError(f"{match[0]} is not a known reference. {remedy}")
        allowed = allowed.get(name, allowed.get("*"))
    if allowed is not None and names != ("input",):
        follow = "a name" if allowed is ... else f"one of: {', '.join(allowed).replace('*', 'a name')}"
        raise DefinitionError(f"{match[0]} is not complete. Add {follow}.")
    return names


def find_references(text: str) -> Iterator[Names]:
    """Yield the references in a text."""
    return filter(None, map(_names, _REFERENCE.finditer(text)))


def substitute(value: Any, resolve: Callable[[Names], object]) -> Any:
    """Replace the references in every string of a value. One that resolves to ``...`` is left as it is."""

    def replace(match: re.Match[str]) -> str:
        found = resolve(names) if (names := _names(match)) else ...
        return match[0] if found is ... else to_text(found)

    if isinstance(value, str):
        return _REFERENCE.sub(replace, value)
    if isinstance(value, Mapping):
        return {key: substitute(each, resolve) for key, each in value.items()}
    return [substitute(each, resolve) for each in value] if isinstance(value, Sequence) else value


def to_text(value: object) -> str:
    """Write a value as a task receives it: text as it is, and anything else as JSON."""
    if isinstance(value, float):
        return f"{Decimal(repr(value)):f}"  # Never with an exponent.
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
