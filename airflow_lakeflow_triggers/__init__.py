"""Start Airflow DAGs when files arrive, tables commit or time windows close."""

from typing import TYPE_CHECKING

from airflow_lakeflow_triggers._lazy import lazy_exports

if TYPE_CHECKING:
    from airflow_lakeflow_triggers.dags.lakeflow_dag import LakeflowDag as LakeflowDag
    from airflow_lakeflow_triggers.jobs.loading import load_factory as load_factory
    from airflow_lakeflow_triggers.jobs.loading import load_jobs as load_jobs
    from airflow_lakeflow_triggers.specs.clock import Continuous as Continuous
    from airflow_lakeflow_triggers.specs.clock import Cron as Cron
    from airflow_lakeflow_triggers.specs.clock import Periodic as Periodic
    from airflow_lakeflow_triggers.specs.clock import Recurrence as Recurrence
    from airflow_lakeflow_triggers.specs.files import FileArrival as FileArrival
    from airflow_lakeflow_triggers.specs.models import ModelUpdate as ModelUpdate
    from airflow_lakeflow_triggers.specs.sql import SqlChange as SqlChange
    from airflow_lakeflow_triggers.specs.tables import Table as Table
    from airflow_lakeflow_triggers.specs.tables import TableUpdate as TableUpdate
    from airflow_lakeflow_triggers.specs.windows import TumblingWindow as TumblingWindow
    from airflow_lakeflow_triggers.specs.windows import WindowDependency as WindowDependency

_MODULES = {
    "Continuous": ".specs.clock",
    "Cron": ".specs.clock",
    "FileArrival": ".specs.files",
    "LakeflowDag": ".dags.lakeflow_dag",
    "ModelUpdate": ".specs.models",
    "Periodic": ".specs.clock",
    "Recurrence": ".specs.clock",
    "SqlChange": ".specs.sql",
    "Table": ".specs.tables",
    "TableUpdate": ".specs.tables",
    "TumblingWindow": ".specs.windows",
    "WindowDependency": ".specs.windows",
    "load_factory": ".jobs.loading",
    "load_jobs": ".jobs.loading",
}
__all__ = list(_MODULES)
__getattr__ = lazy_exports(__name__, _MODULES)
