"""Triggers. Airflow stores each one's module path, so a class here never moves."""

from typing import TYPE_CHECKING

from airflow_lakeflow_triggers._lazy import lazy_exports

if TYPE_CHECKING:
    from airflow_lakeflow_triggers.triggers.data import WatcherTrigger as WatcherTrigger
    from airflow_lakeflow_triggers.triggers.window import TumblingWindowTrigger as TumblingWindowTrigger

_MODULES = {
    "WatcherTrigger": ".data",
    "TumblingWindowTrigger": ".window",
}
__all__ = list(_MODULES)
__getattr__ = lazy_exports(__name__, _MODULES)
