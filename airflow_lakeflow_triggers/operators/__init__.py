"""Operators."""

from typing import TYPE_CHECKING

from airflow_lakeflow_triggers._lazy import lazy_exports

if TYPE_CHECKING:
    from airflow_lakeflow_triggers.jobs.tasks.job import LakeflowJobOperator as LakeflowJobOperator
    from airflow_lakeflow_triggers.jobs.tasks.task import LakeflowTaskOperator as LakeflowTaskOperator
    from airflow_lakeflow_triggers.operators.delta_changes import DeltaChangesOperator as DeltaChangesOperator

_MODULES = {
    "DeltaChangesOperator": ".delta_changes",
    "LakeflowJobOperator": "..jobs.tasks.job",
    "LakeflowTaskOperator": "..jobs.tasks.task",
}
__all__ = list(_MODULES)
__getattr__ = lazy_exports(__name__, _MODULES)
