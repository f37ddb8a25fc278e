"""The names of the assets that hold watchers' state. State is found by them, so they never change."""

from collections.abc import Iterable
from hashlib import sha256

from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.stored import asset_name


def watcher_asset(dag_id: str, spec: DataTrigger) -> str:
    """Name a data trigger's asset. No timer or filter is part of the name, nor its place in a list."""
    digest = sha256(spec.identity.encode(errors="surrogateescape")).hexdigest()[:12]
    return asset_name(dag_id, f"{spec.kind().__name__}-{digest}")


def watcher_assets(dag_id: str, triggers: Iterable[object]) -> dict[str, list[DataTrigger]]:
    """Return the data triggers that share each watcher, by the name of its asset."""
    named: dict[str, list[DataTrigger]] = {}
    for spec in triggers:
        if isinstance(spec, DataTrigger):
            named.setdefault(watcher_asset(dag_id, spec), []).append(spec)
    return named
