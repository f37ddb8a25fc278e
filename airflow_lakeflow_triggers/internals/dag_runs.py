"""Another DAG, as a service that runs work for a task."""

from datetime import datetime
from typing import Any

from airflow.sdk import Asset
from airflow.sdk.exceptions import AirflowRuntimeError
from airflow.sdk.execution_time.xcom import XCom

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.hooks.remote import RefusedError, Remote, Status
from airflow_lakeflow_triggers.internals import supervisor

HELPER_PREFIX = "lakeflow."
START_TASK = f"{HELPER_PREFIX}start"
SKIPPED_KEY = "skipped"
UNMET_KEY = "condition_unmet"
RUN_ID_PREFIX = "run_job__"

STOPS_ASSET = "lakeflow.stopped_runs"
"""Its state has an entry for each run whose caller was killed. Nothing but a run's own tasks can end it."""

_MOST_STOPS = 1000


def xcom_for_link(ti_key: Any, key: str) -> Any:
    """Return an XCom, as an operator's link must read it: through the configured backend."""
    return XCom.get_value(key=key, ti_key=ti_key)


def stops_asset() -> Asset:
    """Declare the asset that a task which runs another DAG must list in its ``inlets``."""
    return Asset(name=STOPS_ASSET, uri="x-lakeflow://stopped-runs", group="lakeflow")


def stop_asked_at(run_id: str) -> datetime | None:
    """Return when the task that started a run asked it to stop, if it has."""
    try:
        entry = supervisor.AssetStore(STOPS_ASSET).get(run_id)
    except AirflowRuntimeError:
        return None  # No DAG runs another any more, so the asset is gone.
    return datetime.fromisoformat(entry["at"]) if entry else None


class DagRuns(Remote):
    """Runs of one DAG."""

    def __init__(self, dag_id: str) -> None:
        self._dag_id = dag_id

    def submit(self, request: dict[str, Any], token: str) -> str:
        paused = supervisor.is_paused(self._dag_id)
        if paused is None:
            raise RefusedError(
                f'There is no DAG "{self._dag_id}" to run. Check its name, and its import errors.'
            )
        if paused:
            raise RefusedError(
                f'The DAG "{self._dag_id}" is paused, so its run would never start. Unpause it. '
                "To keep its own triggers off, set manual for that job in lakeflow.yml."
            )
        run_id = RUN_ID_PREFIX + token
        supervisor.start_run(self._dag_id, run_id, request)
        return run_id

    def status(self, run_id: str) -> Status:
        state = supervisor.run_state(self._dag_id, run_id)
        if state == "success" and supervisor.read_xcom(self._dag_id, run_id, START_TASK, SKIPPED_KEY):
            return Status(False, f'"{self._dag_id}" skipped {run_id}: it was at max_concurrent_runs')
        return Status({"success": True, "failed": False}.get(state), f'{run_id} of "{self._dag_id}": {state}')

    def cancel(self, run_id: str) -> None:
        """Ask the run to stop. A job's tasks look for this, and those of any other DAG do not."""
        store = supervisor.AssetStore(STOPS_ASSET)
        store.set(run_id, {"version": 1, "at": utc_now().isoformat()})
        recent = [*(store.get("recent") or {}).get("runs", []), run_id]
        for old in recent[:-_MOST_STOPS]:
            store.delete(old)
        store.set("recent", {"version": 1, "runs": recent[-_MOST_STOPS:]})
