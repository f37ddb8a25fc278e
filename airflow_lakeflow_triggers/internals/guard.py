"""
The one guard around all that this package runs inside the scheduler.

Airflow calls timetables and listeners in the middle of its own transaction, and an exception there stops
every DAG. The guard undoes what the failed call wrote, and leaves the fault in that DAG's audit log, where
``status`` finds it until the same call next succeeds.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from airflow.models.log import Log
from sqlalchemy import delete, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.errors import LakeflowError

_EVENT = "lakeflow.fault"
_LONGEST_FAULT = 1000

log = logging.getLogger(__name__)


@contextmanager
def guarded(session: Session, dag_id: str, purpose: str) -> Iterator[None]:
    """
    Run a block in a savepoint, and carry on after it whatever it raises.

    :param purpose: What the block does, in words that follow "The scheduler cannot".
    """
    session.flush()  # What Airflow has pending is its own, and must outlive a rollback of ours.
    prefix = f"The scheduler cannot {purpose}: "
    try:
        with _savepoint(session):
            yield
            _record(session, dag_id, prefix, None)
    except _TransactionLostError as lost:
        # As after a deadlock on MySQL. Airflow's own writes are gone too, so it must retry them.
        raise lost.cause from None
    except Exception as error:
        log.exception('DAG "%s": %s', dag_id, prefix)
        with suppress(DBAPIError), _savepoint(session):
            _record(session, dag_id, prefix, _describe(error))


def faults(session: Session) -> dict[str, str]:
    """Return what the scheduler cannot do now, by DAG."""
    rows = session.execute(select(Log.dag_id, Log.extra).where(Log.event == _EVENT).order_by(Log.id))
    return {dag_id: fault for dag_id, fault in rows if dag_id and fault}


class _TransactionLostError(Exception):
    def __init__(self, cause: Exception) -> None:
        self.cause = cause


@contextmanager
def _savepoint(session: Session) -> Iterator[None]:
    connection = session.connection()
    driver: Any = connection.connection.dbapi_connection
    if connection.dialect.name == "sqlite" and not driver.in_transaction:
        # SQLite would take a savepoint for the whole transaction, and commit when it is released.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    savepoint = session.begin_nested()
    try:
        yield
        savepoint.commit()
    except Exception as error:
        try:
            savepoint.rollback()
        except DBAPIError:
            raise _TransactionLostError(error) from None
        raise


def _record(session: Session, dag_id: str, prefix: str, fault: str | None) -> None:
    query = select(Log.id, Log.extra).where(Log.event == _EVENT, Log.dag_id == dag_id)
    earlier = {extra: row for row, extra in session.execute(query) if extra and extra.startswith(prefix)}
    if fault and prefix + fault in earlier:
        return
    if earlier:
        session.execute(delete(Log).where(Log.id.in_(earlier.values())))
    if fault:
        session.add(Log(event=_EVENT, dag_id=dag_id, extra=prefix + fault))


def _describe(error: Exception) -> str:
    if isinstance(error, LakeflowError):
        return str(error)[:_LONGEST_FAULT]
    # A database error's own text repeats the statement and its values.
    cause = error.orig if isinstance(error, DBAPIError) else error
    return f"{type(cause).__name__}: {str(cause)[:_LONGEST_FAULT]}. See the scheduler's log."
