"""A Databricks workspace, through the Databricks provider's connection."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow_lakeflow_triggers.errors import LakeflowError, import_extra
from airflow_lakeflow_triggers.hooks.remote import RefusedError, Remote, Status, failure
from airflow_lakeflow_triggers.internals.databricks import api_get

_ENDED = ("TERMINATED", "SKIPPED", "INTERNAL_ERROR")
_SUCCEEDED = ("SUCCESS", "SUCCESS_WITH_FAILURES")

log = logging.getLogger(__name__)


def databricks_hook(conn_id: str, **options: Any) -> Any:
    """Return the provider's hook."""
    module = import_extra("airflow.providers.databricks.hooks.databricks", "databricks")
    return module.DatabricksHook(conn_id, **options)


class DatabricksRuns(Remote):
    """Runs of deployed jobs, and runs that are submitted whole."""

    def __init__(self, conn_id: str) -> None:
        # Each request is tried once. The hook's own retries ignore Retry-After, and give up within seconds.
        self._hook = databricks_hook(conn_id, retry_args={"stop": lambda _: True, "reraise": True})
        self._name = f'Databricks (connection "{conn_id}")'

    def submit(self, request: dict[str, Any], token: str) -> str:
        request = {**request, "idempotency_token": token}
        with self._explaining():
            if "tasks" in request:
                return str(self._hook.submit_run(request))
            name = request.pop("job_name", None)
            job_id = request.get("job_id") or self._hook.find_job_id_by_name(name)
            if not job_id:
                raise RefusedError(
                    f'{self._name} has no job named "{name}". Deploy it, or give its id under ids.'
                )
            self._warn_if_live(int(job_id))
            return str(self._hook.run_now({**request, "job_id": int(job_id)}))

    def _warn_if_live(self, job_id: int) -> None:
        settings = api_get(self._hook, "2.2/jobs/get", {"job_id": job_id}).get("settings", {})
        triggers = [settings.get(name) for name in ("schedule", "trigger", "continuous")]
        triggers += settings.get("triggers", [])
        if any(each and each.get("pause_status") != "PAUSED" for each in triggers):
            log.warning(
                "Job %s still has a live trigger in Databricks, so it may run twice. Pause it there.", job_id
            )

    def status(self, run_id: str) -> Status:
        with self._explaining():
            run = self._hook.get_run(int(run_id))
        state, url = run.get("state", {}), run.get("run_page_url")
        if state.get("life_cycle_state") not in _ENDED:
            return Status(None, str(state.get("life_cycle_state")), url)
        result = state.get("result_state") or state["life_cycle_state"]
        return Status(result in _SUCCEEDED, f"{result} {state.get('state_message', '')}".strip(), url)

    def cancel(self, run_id: str) -> None:
        with self._explaining():
            self._hook.cancel_run(int(run_id))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from requests import RequestException

        try:
            yield
        except LakeflowError:
            raise
        except Exception as error:
            # The hook wraps what requests raised, and only that has the reply.
            cause = error.__cause__ or error.__context__ or error
            if not isinstance(cause, RequestException):
                raise RefusedError(f"{self._name} cannot be used: {error}") from None
            reply = cause.response
            if reply is None:
                raise failure(self._name, str(cause), None, {}) from None
            raise failure(self._name, reply.text, reply.status_code, reply.headers) from None
