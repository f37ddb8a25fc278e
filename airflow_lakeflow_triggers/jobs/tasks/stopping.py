"""How a run that a ``run_job_task`` started stops when that task is killed."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from airflow_lakeflow_triggers.internals.dag_runs import RUN_ID_PREFIX, stop_asked_at

_STOPPED = "The task that started this run was stopped."
_LOOK_EVERY_SECONDS = 3


def heed_caller(context: Context) -> str | None:
    """Fail if the run's caller has asked it to stop. Otherwise return the run's id, if it may yet ask."""
    run: Any = context["dag_run"]
    if not run.run_id.startswith(RUN_ID_PREFIX):
        return None
    asked_at = stop_asked_at(run.run_id)
    if asked_at is None:
        return str(run.run_id)
    if run.clear_number and run.start_date > asked_at:
        return None  # A person has since started the run again.
    raise AirflowFailException(_STOPPED)


@contextmanager
def stopped_with_caller(run_id: str | None) -> Iterator[None]:
    """Have the task killed, as Airflow would kill it, if the caller of this run asks during the block."""
    done, asked = Event(), Event()

    def watch(run_id: str) -> None:
        while not done.wait(_LOOK_EVERY_SECONDS):
            with suppress(Exception):  # An outage of the API server is no reason to stop looking.
                if stop_asked_at(run_id) and not done.is_set():
                    asked.set()
                    os.kill(os.getpid(), signal.SIGTERM)
                    return

    if run_id:
        Thread(target=watch, args=(run_id,), name="lakeflow-caller", daemon=True).start()
    try:
        yield
    except SystemExit:
        if asked.is_set():
            raise AirflowFailException(_STOPPED) from None
        raise
    finally:
        done.set()
