"""
Runs a SQL file in one session, and cancels it with its task.

Ending a process would leave its statement running in the database, and a driver that waits in C hears no
signal. So the statements run on a thread, and the task's own stays free to cancel them.
"""

import threading
from concurrent.futures import Future, wait
from contextlib import closing
from pathlib import Path
from typing import Any

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.hooks.sql import SqlDatabase, name_values
from airflow_lakeflow_triggers.jobs.runners.call import TaskCall
from airflow_lakeflow_triggers.jobs.runners.local.statements import bind_parameters, split_statements

MOST_ROWS = 1000

# Within the five seconds that Airflow gives a task to stop.
_CANCEL_TRIES, _SECONDS_PER_TRY = 3, 1


def run_sql(call: TaskCall) -> dict[str, Any]:
    """Run a ``sql_task``, and return the rows of its last statement."""
    assert call.task.sql_task is not None
    database = SqlDatabase(call.plan.settings.connections.sql or "")
    dialect, placeholder = database.dialect, database.placeholder
    parameters = call.parameters(call.task.sql_task.parameters)
    text = Path(call.code).read_text(encoding="utf-8-sig")
    statements = [
        bind_parameters(each, parameters, placeholder, dialect) for each in split_statements(text, dialect)
    ]
    if not statements:
        raise LakeflowError(f"{call.code} holds no SQL.")
    rows = _Script(database, statements, call).run()
    if len(rows) > MOST_ROWS:
        call.log.warning("Only the first %d rows are kept for later tasks.", MOST_ROWS)
    return {"rows": rows[:MOST_ROWS], "first_row": rows[0] if rows else {}}


class _Script:
    def __init__(
        self, database: SqlDatabase, statements: list[tuple[str, list[str]]], call: TaskCall
    ) -> None:
        self._database = database
        self._statements = statements
        self._log = call.log
        self._rows: Future[list[dict[str, Any]]] = Future()
        self._opened: tuple[Any, ...] = ()
        self._cancelled = False

    def run(self) -> list[dict[str, Any]]:
        threading.Thread(target=self._work, daemon=True).start()
        try:
            return self._rows.result()
        finally:
            if not self._rows.done():
                self._cancel()

    def _work(self) -> None:
        try:
            with closing(self._database.connect()) as session, closing(session.cursor()) as cursor:
                self._opened = (cursor, session)
                for statement, values in self._statements:
                    self._log.info("Running: %s", statement)
                    self._require_wanted()
                    cursor.execute(statement, values) if values else cursor.execute(statement)
                columns = [column[0] for column in cursor.description or ()]
                rows = cursor.fetchmany(MOST_ROWS + 1) if columns else []
                self._require_wanted()
                session.commit()
            self._rows.set_result([name_values(columns, row) for row in rows])
        except BaseException as error:
            self._rows.set_exception(error)

    def _require_wanted(self) -> None:
        if self._cancelled:
            raise LakeflowError("The task was stopped.")

    def _cancel(self) -> None:
        self._cancelled = True
        # The DB-API has no such call. Drivers put one on the cursor or the connection, under either name.
        ways = [getattr(each, name, None) for each in self._opened for name in ("cancel", "interrupt")]
        cancel = next(filter(None, ways), lambda: None)
        # More than once, as a statement that is only being sent cannot be cancelled yet.
        for _ in range(_CANCEL_TRIES):
            try:
                cancel()
            except Exception as error:
                self._log.warning("Cannot cancel the statement: %s", error)
            if wait([self._rows], _SECONDS_PER_TRY).done:
                return
        self._log.warning("The statement may still be running. End it in the database.")
