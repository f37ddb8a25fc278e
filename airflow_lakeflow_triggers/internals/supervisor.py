"""
Questions that a task or a trigger puts to its supervisor.

Airflow gives a deferred task's trigger no state store, and a watcher no way to count runs, though the
triggerer answers both. The public state accessor would also send values to ``[workers]
state_store_backend``, where the scheduler could neither read nor tidy them.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from http import HTTPStatus
from typing import Any

from airflow.sdk._shared.secrets_masker import _secrets_masker
from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time import comms, task_runner

from airflow_lakeflow_triggers.redaction import MASK, without_secrets


def _ask(message: Any) -> Any:
    return task_runner.SUPERVISOR_COMMS.send(message)


class AssetStore:
    """One asset's state in the metadata database."""

    def __init__(self, asset: str) -> None:
        self._asset = asset

    def get(self, key: str) -> Any:
        reply = _ask(comms.GetAssetStateStoreByName(name=self._asset, key=key))
        if not isinstance(reply, comms.ErrorResponse):
            return reply.value
        if reply.error != ErrorType.ASSET_STORE_NOT_FOUND:
            raise AirflowRuntimeError(reply)
        return None

    def set(self, key: str, value: Any) -> None:
        _ask(comms.SetAssetStateStoreByName(name=self._asset, key=key, value=value))

    def delete(self, key: str) -> None:
        _ask(comms.DeleteAssetStateStoreByName(name=self._asset, key=key))


def count_runs(
    dag_id: str,
    states: list[str] | None,
    logical_dates: Sequence[datetime] | None = None,
    run_id: str | None = None,
) -> int:
    """Count a DAG's runs. The dates travel in a URL, so give a few hundred at most."""
    if logical_dates is not None and not logical_dates:
        return 0  # Airflow would count every run.
    dates = None if logical_dates is None else list(logical_dates)
    run_ids = [run_id] if run_id else None
    return int(
        _ask(comms.GetDRCount(dag_id=dag_id, states=states, logical_dates=dates, run_ids=run_ids)).count
    )


def count_deferred(dag_id: str, task_id: str, run_ids: list[str] | None = None) -> int:
    """Count the deferred instances of one task."""
    if run_ids == []:
        return 0
    return int(
        _ask(comms.GetTICount(dag_id=dag_id, task_ids=[task_id], run_ids=run_ids, states=["deferred"])).count
    )


def redact(message: str) -> str:
    """Mask the secrets of every connection that this process has read, even in part or altered."""
    # Airflow's masker is told of each connection, and keeps its secrets escaped for a regular expression.
    escaped = _secrets_masker().patterns.copy()
    secrets = (re.sub(r"\\(.)", r"\1", each, flags=re.DOTALL) for each in escaped)
    return without_secrets(withhold_secrets(message, MASK), secrets)


def withhold_secrets(value: str, replacement: str) -> str:
    """Replace only whole secrets. This is for users' data, which a mere likeness must not change."""
    return str(_secrets_masker().redact(value, replacement=replacement))


def task_states(dag_id: str, run_id: str, task_ids: list[str] | None = None) -> dict[str, str | None]:
    """Return the state of a run's tasks. Each instance of a mapped one is named ``task_index``."""
    reply = _ask(comms.GetTaskStates(dag_id=dag_id, run_ids=[run_id], task_ids=task_ids))
    return dict(reply.task_states.get(run_id, {}))


def run_state(dag_id: str, run_id: str) -> str:
    """Return a run's state."""
    return str(_ask(comms.GetDagRunState(dag_id=dag_id, run_id=run_id)).state.value)


def start_run(dag_id: str, run_id: str, conf: dict[str, Any]) -> None:
    """Create a run, unless it exists. The public way ends the task, and fails a retry that finds its own run."""
    reply = _ask(comms.TriggerDagRun(dag_id=dag_id, run_id=run_id, conf=conf))
    if isinstance(reply, comms.ErrorResponse) and reply.error != ErrorType.DAGRUN_ALREADY_EXISTS:
        raise AirflowRuntimeError(reply)


def is_paused(dag_id: str) -> bool | None:
    """Return whether a DAG is paused, or ``None`` if there is no such DAG. Only a worker may ask."""
    try:
        return bool(_ask(comms.GetDag(dag_id=dag_id)).is_paused)
    except AirflowRuntimeError as error:
        if (error.error.detail or {}).get("status_code") != HTTPStatus.NOT_FOUND:
            raise
        return None


def read_xcom(dag_id: str, run_id: str, task_id: str, key: str) -> Any:
    """Return a plain XCom of any run, or ``None``."""
    return getattr(_ask(comms.GetXCom(dag_id=dag_id, run_id=run_id, task_id=task_id, key=key)), "value", None)
