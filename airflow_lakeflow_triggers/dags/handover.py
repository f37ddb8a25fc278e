"""
Ways to give a run's changes to its tasks.

Whoever can write to a watched folder chooses its files' names. So each of these reaches an operator as a
finished value, which Airflow never reads as a template.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from airflow.sdk import Context, XComArg

from airflow_lakeflow_triggers.dags.lakeflow_dag import LakeflowDag
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.dag_building import current_dag


def dag_changes() -> XComArg:
    """Return ``dag.changes`` of the DAG that is being defined."""
    dag = current_dag()
    if not isinstance(dag, LakeflowDag):
        raise DefinitionError(
            "Only a DAG with a trigger has changes. Ask for them inside a @lakeflow_dag function, "
            'or a "with LakeflowDag(...)" block.'
        )
    return dag.changes


class _FromChanges:
    """A value for a templated field, which is made from the run's changes when the task starts."""

    def __init__(self, name: str, convert: Callable[[list[dict[str, Any]]], object]) -> None:
        self._name = name
        self._convert = convert
        self._changes = dag_changes()

    def resolve(self, context: Context) -> object:
        return self._convert(self._changes.resolve(context))

    def __repr__(self) -> str:
        return f"{self._name}()"

    def __format__(self, _: str) -> str:
        raise DefinitionError(
            f"{self!r} cannot be a part of a text, where a file's name could be run as code. Give it to the "
            "operator as a whole value, such as a variable in env or a query's parameter."
        )


def changes_as_json() -> Any:
    """Stand for the run's changes as JSON text, in any templated field of an operator."""
    return _FromChanges("changes_as_json", json.dumps)


def changed_paths() -> Any:
    """Stand for the list of the run's changed files, in any templated field of an operator."""
    return _FromChanges("changed_paths", lambda changes: [each["path"] for each in changes if "path" in each])


def change_as_env(change: Mapping[str, Any]) -> dict[str, str]:
    """Return a change's fields as environment variables, such as ``CHANGE_PATH``. Use it with ``.map()``."""
    return {
        "CHANGE_" + re.sub(r"\W", "_", name).upper(): value if isinstance(value, str) else json.dumps(value)
        for name, value in change.items()
        if value is not None
    }
