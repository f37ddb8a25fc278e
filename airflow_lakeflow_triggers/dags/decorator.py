"""``LakeflowDag`` for DAGs that are written as functions."""

from collections.abc import Callable
from typing import Unpack, cast

from airflow_lakeflow_triggers.dags.arguments import DagArguments
from airflow_lakeflow_triggers.dags.lakeflow_dag import LakeflowDag, Triggers
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.dag_building import dag_decorator


def lakeflow_dag(
    dag_id: str = "", *, trigger: Triggers = None, **dag_kwargs: Unpack[DagArguments]
) -> Callable[[Callable[..., object]], Callable[..., LakeflowDag]]:
    """
    Do what Airflow's ``@dag`` does, but build a :class:`LakeflowDag`. In the function, call ``dag_changes()``.

    :param dag_id: The DAG's id. By default, the function's name.
    :param trigger: What starts a run, as for :class:`LakeflowDag`.
    :param dag_kwargs: Any other arguments of ``@dag``.
    """
    if not isinstance(dag_id, str):
        raise DefinitionError(
            '@lakeflow_dag needs its trigger by name, as in trigger=FileArrival("/data/in").'
        )
    decorator = dag_decorator(LakeflowDag, dag_id, {"trigger": trigger, **dag_kwargs})
    return cast("Callable[[Callable[..., object]], Callable[..., LakeflowDag]]", decorator)
