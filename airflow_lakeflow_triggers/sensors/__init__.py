"""Sensors, deferrable by default."""

from typing import TYPE_CHECKING

from airflow_lakeflow_triggers._lazy import lazy_exports

if TYPE_CHECKING:
    from airflow_lakeflow_triggers.sensors.data import FileArrivalSensor as FileArrivalSensor
    from airflow_lakeflow_triggers.sensors.data import JobCompletionSensor as JobCompletionSensor
    from airflow_lakeflow_triggers.sensors.data import ModelUpdateSensor as ModelUpdateSensor
    from airflow_lakeflow_triggers.sensors.data import SqlChangeSensor as SqlChangeSensor
    from airflow_lakeflow_triggers.sensors.data import SqlConditionSensor as SqlConditionSensor
    from airflow_lakeflow_triggers.sensors.data import TableUpdateSensor as TableUpdateSensor
    from airflow_lakeflow_triggers.sensors.data import WatchSensor as WatchSensor
    from airflow_lakeflow_triggers.sensors.window import TumblingWindowSensor as TumblingWindowSensor

_MODULES = {
    "FileArrivalSensor": ".data",
    "JobCompletionSensor": ".data",
    "ModelUpdateSensor": ".data",
    "SqlChangeSensor": ".data",
    "SqlConditionSensor": ".data",
    "TableUpdateSensor": ".data",
    "TumblingWindowSensor": ".window",
    "WatchSensor": ".data",
}
__all__ = list(_MODULES)
__getattr__ = lazy_exports(__name__, _MODULES)
