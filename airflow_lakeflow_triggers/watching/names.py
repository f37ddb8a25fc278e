"""The names of the assets that hold state. State is found by them, so they never change."""

from collections import Counter
from collections.abc import Sequence
from hashlib import sha256

from airflow_lakeflow_triggers.specs.base import TriggerSpec
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.stored import asset_name


def watcher_assets(dag_id: str, triggers: Sequence[TriggerSpec]) -> dict[str, DataTrigger]:
    """Name each data trigger's asset. Its state lives under that name, so no timer or filter is part of it."""
    seen: Counter[str] = Counter()
    named = {}
    for spec in triggers:
        if isinstance(spec, DataTrigger):
            digest = sha256(spec.identity.encode(errors="surrogateescape")).hexdigest()[:12]
            name = asset_name(dag_id, f"{spec.kind().__name__}-{digest}")
            seen[name] += 1
            named[name if seen[name] == 1 else f"{name}-{seen[name]}"] = spec
    return named
