"""Another DAG, as a service that runs work for a task."""

import logging
from typing import Any

from airflow.sdk.execution_time.xcom import XCom

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.hooks.remote import Status
from airflow_lakeflow_triggers.internals import supervisor

START_TASK = "lakeflow.start"
SKIPPED_KEY = "skipped"
RUN_ID_PREFIX = "run_job__"

log = logging.getLogger(__name__)


def xcom_for_link(ti_key: Any, key: str) -> Any:
    """Return an XCom, as an operator's link must read it: through the configured backend."""
    return XCom.get_value(key=key, ti_key=ti_key)


class DagRuns:
    """Runs of one DAG."""

    def __init__(self, dag_id: str) -> None:
        self._dag_id = dag_id

    def submit(self, request: dict[str, Any], token: str) -> str:
        paused = supervisor.is_paused(self._dag_id)
        if paused is None:
            raise LakeflowError(
                f'There is no DAG "{self._dag_id}" to run. Check its name, and its import errors.'
            )
        if paused:
            raise LakeflowError(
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
        log.warning('A task cannot stop another DAG\'s run. %s of "%s" goes on.', run_id, self._dag_id)
