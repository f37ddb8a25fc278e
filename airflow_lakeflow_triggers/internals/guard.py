"""
The one guard around all that this package runs inside the scheduler.

Airflow calls timetables and listeners in the middle of its own transaction, and an exception there stops
every DAG. The guard undoes what the failed call wrote, and leaves the fault in that DAG's audit log, where
``status`` finds it until the same call next succeeds.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from airflow.models.log import Log
from sqlalchemy import delete, event, select
from sqlalchemy.exc import DBAPIError, SQLAlchemyError
from sqlalchemy.orm import Session, SessionTransaction

from airflow_lakeflow_triggers.errors import LakeflowError

_EVENT = "lakeflow.fault"
_LONGEST_FAULT = 1000

log = logging.getLogger(__name__)


@dataclass
class Guarded:
    """Says, after a guarded block, whether what it wrote was kept."""

    succeeded: bool = False


@contextmanager
def guarded(session: Session, dag_id: str, purpose: str) -> Iterator[Guarded]:
    """
    Run a block in a savepoint, and carry on after it whatever it raises.

    There are two exceptions, both database errors: the block cannot begin, or the database has dropped the whole
    transaction, as MySQL does after a deadlock. Airflow logs those, or tries its transaction again.

    :param purpose: What the block does, in words that follow "The scheduler cannot".
    """
    prefix = f"The scheduler cannot {purpose}: "
    savepoint, outcome = _begin(session), Guarded()
    try:
        yield outcome
        _record(session, dag_id, prefix, None)
        savepoint.commit()
        outcome.succeeded = True
    except Exception as error:
        log.exception('DAG "%s": the scheduler cannot %s.', dag_id, purpose)
        _undo(session, savepoint)
        _leave_fault(session, dag_id, prefix, describe_fault(error))


def faults(session: Session) -> dict[str, str]:
    """Return what the scheduler cannot do now, by DAG."""
    rows = session.execute(select(Log.dag_id, Log.extra).where(Log.event == _EVENT).order_by(Log.id))
    return {dag_id: fault for dag_id, fault in rows if dag_id and fault}


def _begin(session: Session) -> SessionTransaction:
    connection = session.connection()
    driver: Any = connection.connection.dbapi_connection
    if connection.dialect.name == "sqlite" and not driver.in_transaction:
        # SQLite would take a savepoint for the whole transaction, and commit when it is released. A busy
        # database also refuses here, which is harmless, and not in a flush, which would end the transaction.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    try:
        session.flush()  # What Airflow has pending is its own, and must outlive a rollback of ours.
    except SQLAlchemyError as error:
        _abandon(session, error)
        raise
    return session.begin_nested()


def _undo(session: Session, savepoint: SessionTransaction) -> None:
    try:
        savepoint.rollback()
    except DBAPIError as error:
        _abandon(session, error)
        raise


def _abandon(session: Session, error: SQLAlchemyError) -> None:
    """
    Have the commit of a lost transaction raise the error that lost it, so that Airflow tries it again.

    Airflow ignores what a listener or a timetable raises. It would commit the rest of its work without the
    beginning, or stop on a session that awaits a rollback.
    """
    session.rollback()
    lost = session.begin()

    @event.listens_for(session, "before_commit")
    def refuse(_: Session) -> None:
        if session.get_transaction() is lost and not session.in_nested_transaction():
            raise error


def _leave_fault(session: Session, dag_id: str, prefix: str, fault: str) -> None:
    savepoint = _begin(session)
    try:
        _record(session, dag_id, prefix, fault)
        savepoint.commit()
    except DBAPIError:
        _undo(session, savepoint)


def _record(session: Session, dag_id: str, prefix: str, fault: str | None) -> None:
    query = select(Log.id, Log.extra).where(Log.event == _EVENT, Log.dag_id == dag_id)
    earlier = {extra: row for row, extra in session.execute(query) if extra and extra.startswith(prefix)}
    if fault and prefix + fault in earlier:
        return
    if earlier:
        session.execute(delete(Log).where(Log.id.in_(earlier.values())))
    if fault:
        session.add(Log(event=_EVENT, dag_id=dag_id, extra=prefix + fault))


def describe_fault(error: Exception) -> str:
    """Say what went wrong, in a line that is safe to show."""
    if isinstance(error, LakeflowError):
        return str(error)[:_LONGEST_FAULT]
    # A database error's own text repeats the statement and its values.
    cause = error.orig if isinstance(error, DBAPIError) else error
    return f"{type(cause).__name__}: {str(cause)[:_LONGEST_FAULT]}. See the scheduler's log."
