"""
State that the scheduler keeps for a DAG which declares no asset.

Airflow deletes the state of an asset that nothing refers to. A timetable cannot declare one, and a task's inlets
are its author's. An alias counts as a reference, so each of these assets has an alias of its own name.
"""

from airflow.models.asset import AssetActive, AssetAliasModel, AssetModel
from airflow.models.dag import DagModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.internals.assets import asset_uri
from airflow_lakeflow_triggers.stored import dag_of_asset

_GROUP = "lakeflow"


def kept_state(session: Session, name: str) -> SessionStore:
    """Return an asset's state, and keep it for as long as its DAG exists. The caller holds that DAG's lock."""
    alias = session.scalar(select(AssetAliasModel).filter_by(name=name))
    if alias and alias.assets:
        return SessionStore(session, alias.assets[0].id)
    _release_those_of_deleted_dags(session)
    asset = session.scalar(select(AssetModel).filter_by(name=name))
    asset = asset or AssetModel(name=name, uri=asset_uri(name), group=_GROUP)
    alias = alias or AssetAliasModel(name=name, group=_GROUP)
    alias.assets.append(asset)
    session.add(alias)
    if asset.active is None:
        # The scheduler would get round to this, but would first delete the state.
        session.add(AssetActive.for_asset(asset))
    session.flush()
    return SessionStore(session, asset.id)


def _release_those_of_deleted_dags(session: Session) -> None:
    dag_ids = set(session.scalars(select(DagModel.dag_id)))
    for alias in session.scalars(select(AssetAliasModel).filter_by(group=_GROUP)).all():
        if dag_of_asset(alias.name) not in dag_ids:
            session.delete(alias)
