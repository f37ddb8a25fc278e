"""The private assets whose state this package uses, and the one setting that they need."""

from pkgutil import resolve_name
from typing import Any
from urllib.parse import quote

from airflow.sdk import Asset, AssetWatcher
from airflow.sdk.configuration import conf
from airflow.sdk.definitions.asset import BaseAsset

from airflow_lakeflow_triggers.errors import DefinitionError

GROUP = "lakeflow"

AnyAsset = BaseAsset
"""An asset, an alias, a reference or a condition on those. Their common base is not public."""

_METASTORE = "airflow.state.metastore.MetastoreBackend"


def private_asset(
    name: str, watcher: AssetWatcher | None = None, about: dict[str, Any] | None = None
) -> Asset:
    """
    Declare an asset that exists to hold state.

    List it in a task's ``inlets``: Airflow deletes the state of an asset that only a schedule refers to
    as soon as the DAG's file has an import error.

    :param about: What Airflow's page of the asset says of it.
    """
    backend = conf.get("state_store", "backend", fallback=_METASTORE)
    if backend != _METASTORE and not issubclass(resolve_name(backend), resolve_name(_METASTORE)):
        raise DefinitionError(
            f"[state_store] backend is {backend}, but this trigger's state must change in the same transaction "
            f"as its runs. Set it to {_METASTORE}."
        )
    return Asset(
        name=name, uri=asset_uri(name), group=GROUP, extra=about, watchers=[watcher] if watcher else []
    )


def asset_uri(name: str) -> str:
    """Return the URI of a private asset."""
    return f"x-lakeflow://{quote(name.removeprefix('lakeflow/'))}"


def is_asset(value: object) -> bool:
    """Return whether a value is an asset, an alias or a reference."""
    return isinstance(value, BaseAsset)
