"""Start Airflow DAGs when files arrive, tables commit or time windows close."""

from typing import TYPE_CHECKING

from airflow_lakeflow_triggers._lazy import lazy_exports

if TYPE_CHECKING:
    from airflow_lakeflow_triggers.dags.decorator import lakeflow_dag as lakeflow_dag
    from airflow_lakeflow_triggers.dags.handover import change_as_env as change_as_env
    from airflow_lakeflow_triggers.dags.handover import changed_paths as changed_paths
    from airflow_lakeflow_triggers.dags.handover import changes_as_json as changes_as_json
    from airflow_lakeflow_triggers.dags.handover import dag_changes as dag_changes
    from airflow_lakeflow_triggers.dags.lakeflow_dag import LakeflowDag as LakeflowDag
    from airflow_lakeflow_triggers.jobs.loading import load_factory as load_factory
    from airflow_lakeflow_triggers.jobs.loading import load_jobs as load_jobs
    from airflow_lakeflow_triggers.specs.clock import Continuous as Continuous
    from airflow_lakeflow_triggers.specs.clock import Cron as Cron
    from airflow_lakeflow_triggers.specs.clock import Periodic as Periodic
    from airflow_lakeflow_triggers.specs.clock import Recurrence as Recurrence
    from airflow_lakeflow_triggers.specs.completions import JobCompletion as JobCompletion
    from airflow_lakeflow_triggers.specs.files import FileArrival as FileArrival
    from airflow_lakeflow_triggers.specs.functions import Watch as Watch
    from airflow_lakeflow_triggers.specs.models import ModelUpdate as ModelUpdate
    from airflow_lakeflow_triggers.specs.sql import SqlChange as SqlChange
    from airflow_lakeflow_triggers.specs.sql_condition import SqlCondition as SqlCondition
    from airflow_lakeflow_triggers.specs.tables import Table as Table
    from airflow_lakeflow_triggers.specs.tables import TableUpdate as TableUpdate
    from airflow_lakeflow_triggers.specs.windows import TumblingWindow as TumblingWindow
    from airflow_lakeflow_triggers.specs.windows import WindowDependency as WindowDependency

_MODULES = {
    "Continuous": ".specs.clock",
    "Cron": ".specs.clock",
    "FileArrival": ".specs.files",
    "JobCompletion": ".specs.completions",
    "LakeflowDag": ".dags.lakeflow_dag",
    "ModelUpdate": ".specs.models",
    "Periodic": ".specs.clock",
    "Recurrence": ".specs.clock",
    "SqlChange": ".specs.sql",
    "SqlCondition": ".specs.sql_condition",
    "Table": ".specs.tables",
    "TableUpdate": ".specs.tables",
    "TumblingWindow": ".specs.windows",
    "Watch": ".specs.functions",
    "WindowDependency": ".specs.windows",
    "change_as_env": ".dags.handover",
    "changed_paths": ".dags.handover",
    "changes_as_json": ".dags.handover",
    "dag_changes": ".dags.handover",
    "lakeflow_dag": ".dags.decorator",
    "load_factory": ".jobs.loading",
    "load_jobs": ".jobs.loading",
}
__all__ = list(_MODULES)
__getattr__ = lazy_exports(__name__, _MODULES)
