"""The changes that a person chose for a run, as ``conf={"changes": [...]}``."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from airflow.sdk import Context

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.dag_runs import RUN_ID_PREFIX
from airflow_lakeflow_triggers.sources.base import Details
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.specs.files import FileArrival, FileEvent
from airflow_lakeflow_triggers.specs.tables import TableUpdate

CONF_KEY = "changes"

_FILE_EXAMPLE = '{"changes": ["/data/in/a.csv"]}'
_COMMIT_EXAMPLE = '{"changes": [{"table": "/data/orders", "version": 7}]}'


def has_chosen_changes(context: Context) -> bool:
    """Return whether a run's configuration has changes, and not just a parameter of that name."""
    run: Any = context["dag_run"]
    if CONF_KEY not in (run.conf or {}):
        return False
    dag = context["task"].dag
    is_parameter = (dag is not None and CONF_KEY in dag.params) or run.run_id.startswith(RUN_ID_PREFIX)
    return not is_parameter or (isinstance(run.conf[CONF_KEY], list) and bool(_kinds_watched(context)))


def chosen_changes(context: Context) -> list[Details]:
    """Return those changes. An object is passed on as it is, and text is the path of a new file."""
    run: Any = context["dag_run"]
    given, kinds = run.conf[CONF_KEY], _kinds_watched(context)
    if not isinstance(given, list):
        raise DefinitionError(
            f'conf["changes"] is {_shown(given)}, but must be a list, as in {_FILE_EXAMPLE}.'
        )
    changes = [_new_file(each) if isinstance(each, str) else each for each in given]
    for index, change in enumerate(changes):
        if fault := _fault_of(change, kinds):
            raise DefinitionError(f'conf["changes"][{index}] is {_shown(given[index])}, which {fault}')
    return changes


def _kinds_watched(context: Context) -> set[type[DataTrigger]]:
    triggers: Sequence[object] = getattr(context["task"].dag, "triggers", ())
    return {each.kind() for each in triggers if isinstance(each, DataTrigger)}


def _new_file(path: str) -> Details:
    return {"kind": "created", "path": path, "size": None, "modified_at": None}


def _shown(value: object) -> str:
    shortener = reprlib.Repr()
    shortener.maxstring = 80
    return shortener.repr(value)


def _fault_of(change: object, kinds: set[type[DataTrigger]]) -> str | None:
    """Say why the tasks of a DAG that watches these kinds of thing could not use a change."""
    if not isinstance(change, dict) or not change:
        return "is no change. Give a file's path, or an object like those in dag.changes."
    if "path" in change and kinds and FileArrival not in kinds:
        return "is a file, but this DAG watches none. Give an object like those in dag.changes."
    if "path" in change or kinds == {FileArrival}:
        return _fault_of_file(change)
    is_commit = isinstance(change.get("table"), str) and isinstance(change.get("version"), int)
    if kinds == {TableUpdate} and not is_commit:
        return f"lacks a table or its version. Write it like {_COMMIT_EXAMPLE}."
    return None


def _fault_of_file(change: Mapping[str, Any]) -> str | None:
    path = change.get("path")
    if not isinstance(path, str) or not path.strip():
        return f"has no path. Write it like {_FILE_EXAMPLE}."
    if change.get("kind", "created") not in get_args(FileEvent):
        return f"has an unknown kind. Use one of: {', '.join(get_args(FileEvent))}."
    if not isinstance(change.get("size"), int | None):
        return "has a size that is not a whole number. Give it in bytes, or leave it out."
    return None
