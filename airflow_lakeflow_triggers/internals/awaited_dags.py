"""The DAGs that a ``JobCompletion`` waits for in vain. Its watcher cannot tell them from ones that have not run yet."""

from airflow.models.asset import AssetModel, TaskInletAssetReference
from airflow.models.dag import DagModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.internals.assets import GROUP
from airflow_lakeflow_triggers.internals.replay import stored_triggers
from airflow_lakeflow_triggers.stored import dag_of_asset


def missing_upstreams(session: Session) -> dict[str, str]:
    """Say what is wrong with each watcher that waits for a DAG that Airflow does not have, by its asset."""
    references = session.execute(
        select(AssetModel.name, TaskInletAssetReference.dag_id)
        .join(TaskInletAssetReference, TaskInletAssetReference.asset_id == AssetModel.id)
        .where(AssetModel.group == GROUP, AssetModel.name.endswith("/completions"))
    ).all()
    awaited = {dag_of_asset(journal) for journal, _ in references}
    present = set(
        session.scalars(select(DagModel.dag_id).where(DagModel.dag_id.in_(awaited), ~DagModel.is_stale))
    )
    faults = {}
    for journal, waiting_dag in references:
        upstream = dag_of_asset(journal)
        if upstream in present:
            continue
        for asset, specs in stored_triggers(session, waiting_dag).items():
            if any(journal in spec.reads_assets for spec in specs):
                faults[asset] = (
                    f'It waits for "{upstream}", which is not a DAG here. Check that id, and its import errors.'
                )
    return faults
