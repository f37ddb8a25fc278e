"""
Has a triggerer try a DAG's sources, as one of Airflow's callbacks.

The API server may have another network, other mounts and other rights than a watcher has, and must run no
user's code. So a test there would prove nothing.
"""

import json
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from airflow.models.callback import TERMINAL_STATES, TriggererCallback
from airflow.models.dag import DagModel
from airflow.sdk.definitions.callback import AsyncCallback
from airflow.utils.state import CallbackState
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.replay import stored_specs

_FUNCTION = "airflow_lakeflow_triggers.triggers.trial.try_sources"


class Attempt(NamedTuple):
    """One look at what a trigger watches, and what went wrong."""

    source: str
    connections: list[str]
    error: str | None


class Trial(NamedTuple):
    """A test of a DAG's sources. It has attempts once it has ended."""

    asked_at: datetime
    attempts: list[Attempt] | None


def start_trial(session: Session, dag_id: str) -> UUID:
    """Queue a test, and return its id."""
    specs = [spec for its_specs in stored_specs(session, dag_id).values() for spec in its_specs]
    if not specs:
        raise DefinitionError(f'the DAG "{dag_id}" watches nothing, so there is nothing to test.')
    callback = TriggererCallback(AsyncCallback(_FUNCTION, kwargs={"specs": json.dumps(specs)}), dag_id=dag_id)
    callback.bundle_name = session.get_one(DagModel, dag_id).bundle_name  # It chooses the team's triggerer.
    callback.queue(session=session)
    session.add(callback)
    session.flush()
    return callback.id


def read_trial(session: Session, dag_id: str, trial_id: UUID) -> Trial | None:
    """Return one of a DAG's tests."""
    callback = session.get(TriggererCallback, trial_id)
    if callback is None or (callback.get_dag_id(), callback.data.get("path")) != (dag_id, _FUNCTION):
        return None
    if callback.state not in TERMINAL_STATES:
        return Trial(callback.created_at, None)
    if callback.state == CallbackState.FAILED:
        # Its output is a traceback, which nothing has redacted.
        return Trial(
            callback.created_at, [Attempt("The test", [], "It could not run. See the triggerer's log.")]
        )
    return Trial(callback.created_at, [Attempt(*each) for each in json.loads(callback.output or "[]")])
