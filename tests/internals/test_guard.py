import sqlite3
from contextlib import closing, suppress

import pytest
from airflow.models.log import Log
from sqlalchemy import select, text
from sqlalchemy.exc import DBAPIError

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.internals.guard import faults, guarded


def stored(metadata):
    with metadata.session() as session:
        events = session.scalars(select(Log.event).where(Log.dag_id.is_(None)).order_by(Log.id)).all()
        return events, faults(session)


def raise_a_bug(session):
    raise KeyError("bug")


def run_bad_sql(session):
    session.execute(text("SELECT * FROM nowhere WHERE a = :secret"), {"secret": "hunter2"})


def flush_a_bad_row(session):
    session.add(Log(event=None))


@pytest.mark.parametrize("fail", [raise_a_bug, run_bad_sql, flush_a_bad_row])
def test_fault_undoes_only_the_block_and_is_shown(any_metadata, fail):
    with any_metadata.session() as session:
        session.add(Log(event="before"))
        with guarded(session, "orders", "count"):
            session.add(Log(event="inside"))
            session.flush()
            fail(session)
        session.add(Log(event="after"))
    events, shown = stored(any_metadata)
    assert events == ["before", "after"]
    assert shown["orders"].startswith("The scheduler cannot count: ")
    assert "hunter2" not in shown["orders"]


def test_fault_is_stored_once_and_stays_until_the_same_call_succeeds(metadata):
    def call(purpose, error=None):
        with metadata.session() as session, guarded(session, "orders", purpose):
            if error:
                raise error

    call("count", LakeflowError("no."))
    call("count", LakeflowError("no."))
    call("sort")
    with metadata.session() as session:
        assert session.scalars(select(Log.extra)).all() == ["The scheduler cannot count: no."]
    call("count")
    assert stored(metadata) == ([], {})


def test_block_commits_nothing_by_itself(any_metadata):
    with any_metadata.session() as session:
        with guarded(session, "orders", "count"):
            session.add(Log(event="inside"))
        session.rollback()
    assert stored(any_metadata) == ([], {})


def test_busy_sqlite_leaves_airflows_transaction_whole(metadata):
    with metadata.session() as session:
        session.execute(text("PRAGMA busy_timeout = 0"))
        session.add(Log(event="before"))
        with closing(sqlite3.connect(session.bind.url.database)) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(DBAPIError, match="locked"), guarded(session, "orders", "count"):
                session.add(Log(event="inside"))
    assert stored(metadata) == (["before"], {})


def lose_the_transaction(session):
    session.execute(text("ROLLBACK"))
    raise KeyError


@pytest.mark.parametrize(("ahead", "inside"), [(flush_a_bad_row, None), (None, lose_the_transaction)])
def test_lost_transaction_is_never_half_committed_and_can_be_tried_again(any_metadata, ahead, inside):
    with any_metadata.session() as session:
        session.add(Log(event="before"))
        if ahead:
            ahead(session)
        with suppress(Exception), guarded(session, "orders", "count"):  # As Airflow calls a listener.
            inside(session)
        with guarded(session, "other", "count"):
            session.add(Log(event="after"))
        with pytest.raises(DBAPIError):
            session.commit()
        session.rollback()
        session.add(Log(event="again"))
    assert stored(any_metadata) == (["again"], {})
