"""Airflow's audit log, for what people do from the page."""

import json
from typing import Any

from airflow.models.dag import DagModel
from airflow.models.log import Log
from sqlalchemy import select, update
from sqlalchemy.orm import Session


def log_once(
    session: Session, dag_id: str, action: str, user: str, request: str, details: dict[str, Any]
) -> bool:
    """
    Lock a DAG and log an action, in the transaction that does it. Return ``False`` if this request has been done.

    :param request: A random id, so that a form which is sent twice acts once.
    """
    lock_dag(session, dag_id)
    event = f"lakeflow.{action}"
    earlier = select(Log.id).where(Log.event == event, Log.dag_id == dag_id, Log.extra.contains(request))
    if session.scalar(earlier.limit(1)):
        return False
    extra = json.dumps({**details, "request": request})
    session.add(Log(event=event, dag_id=dag_id, owner=user, owner_display_name=user, extra=extra))
    return True


def lock_dag(session: Session, dag_id: str) -> None:
    """Take a DAG's row lock, as the scheduler does."""
    # An update, since SQLite has no lock for a row that is only read.
    session.execute(update(DagModel).where(DagModel.dag_id == dag_id).values(is_paused=DagModel.is_paused))
