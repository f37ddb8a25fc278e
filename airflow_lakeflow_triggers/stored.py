"""What all stored state shares: where it is kept, the names that find it, and a version."""

from typing import Any, Literal, Protocol
from urllib.parse import quote, unquote

from pydantic import BaseModel, ConfigDict

from airflow_lakeflow_triggers.errors import LakeflowError


class StateStore(Protocol):
    """Plain JSON by key. There is no listing and no compare-and-set."""

    def get(self, key: str) -> Any:
        """Return the value, or ``None``."""

    def set(self, key: str, value: Any) -> None:
        """Store the value."""

    def delete(self, key: str) -> None:
        """Remove the value."""


class StateError(LakeflowError):
    """Stored state cannot be read."""


class Stored(BaseModel):
    """A value that outlives this release. Any change to its fields needs a new version and a migration."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    version: Literal[1] = 1


def asset_name(dag_id: str, *parts: str) -> str:
    """Name one of a DAG's assets."""
    return "/".join(map(quote, ("lakeflow", dag_id, *parts)))


def dag_of_asset(name: str) -> str:
    """Return the id of the DAG that an asset is named for."""
    return unquote(name.removeprefix("lakeflow/").partition("/")[0])


def windows_asset(dag_id: str) -> str:
    """Name the asset whose state describes a DAG's windows."""
    return asset_name(dag_id, "windows")
