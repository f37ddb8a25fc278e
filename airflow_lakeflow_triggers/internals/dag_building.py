"""Steps in building a DAG that Airflow has no public call for."""

from collections.abc import Mapping
from typing import Any

from airflow.sdk import DAG, BaseOperator
from airflow.sdk import dag as airflow_dag
from airflow.sdk.definitions._internal.contextmanager import DagContext


def current_dag() -> DAG | None:
    """Return the DAG that is being defined."""
    return DagContext.get_current()


def dag_decorator(dag_class: type[DAG], dag_id: str, arguments: Mapping[str, Any]) -> Any:
    """Return Airflow's own ``@dag``, set to build a subclass."""
    decorate: Any = airflow_dag
    return decorate(dag_id, dag_class, **arguments)


def rename_task(dag: DAG, task: BaseOperator, task_id: str) -> None:
    """Give a top-level task another id, and keep its edges."""
    old = task.task_id
    root = dag.task_group
    groups = [root, *root.get_task_group_dict().values()]
    for ids in (root.used_group_ids, *(node.upstream_task_ids for node in (*dag.tasks, *groups))):
        if old in ids:
            ids.remove(old)
            ids.add(task_id)
    for upstream in task.upstream_list:
        upstream.downstream_task_ids = upstream.downstream_task_ids - {old} | {task_id}
    dag.task_dict[task_id] = dag.task_dict.pop(old)
    root.children[task_id] = root.children.pop(old)
    dag.edge_info = {task_id if key == old else key: labels for key, labels in dag.edge_info.items()}
    task.task_id = task_id
