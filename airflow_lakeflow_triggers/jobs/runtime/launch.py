"""The life of a task's process: fetch the work, set up its surroundings, run it, and say why it failed."""

import pkgutil
import sys
import traceback
from contextlib import closing, suppress

from airflow_lakeflow_triggers.jobs.runtime.channel import Channel
from airflow_lakeflow_triggers.jobs.runtime.dbutils import NotebookExit
from airflow_lakeflow_triggers.jobs.runtime.runtime import Runtime
from airflow_lakeflow_triggers.jobs.runtime.stand_ins import install_stand_ins

_LONGEST_REASON = 1000


def launch() -> None:
    """Run the function that the work names as ``main``, with the task's :class:`Runtime`."""
    channel = Channel()
    runtime = Runtime(channel.ask, channel.ask("work"))
    main = pkgutil.resolve_name(runtime.work["main"])
    install_stand_ins(runtime)
    sys.path[:0], sys.argv = runtime.work["path"], runtime.work["argv"]
    try:
        with closing(runtime.sessions):
            try:
                with suppress(NotebookExit):
                    main(runtime)
            except SystemExit as stop:
                if stop.code:
                    raise
            runtime.sessions.await_streams()
    except Exception as error:
        traceback.print_exc()
        channel.ask("failure", _reason(error))
        raise SystemExit(1) from None


def _reason(error: Exception) -> str:
    """Return an error's type and message. Spark's go on for pages, with the cause at the top."""
    return f"{type(error).__name__}: {str(error).strip()}"[:_LONGEST_REASON]
