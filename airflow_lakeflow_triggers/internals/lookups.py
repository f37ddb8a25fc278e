"""What the page must know of DAGs and assets in order to ask who may see them."""

from airflow.models.asset import AssetModel
from airflow.models.dag import DagModel
from airflow.models.dagbundle import DagBundleModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.internals.assets import GROUP
from airflow_lakeflow_triggers.stored import dag_of_asset


def all_dag_ids(session: Session) -> set[str]:
    """Return the id of every DAG."""
    return set(session.scalars(select(DagModel.dag_id)))


def team_of_dag(session: Session, dag_id: str) -> str | None:
    """Return the team that a DAG belongs to."""
    return DagModel.get_team_name(dag_id, session=session)


def team_of_bundle(session: Session, bundle: str | None) -> str | None:
    """Return the team that a DAG bundle belongs to."""
    return DagBundleModel.get_team_name(bundle, session=session) if bundle else None


def owner_of_asset(session: Session, asset_id: int) -> str | None:
    """Return the id of the DAG whose state an asset holds, if it is one of this package's."""
    name = session.scalar(select(AssetModel.name).filter_by(id=asset_id, group=GROUP))
    return name and dag_of_asset(name)
