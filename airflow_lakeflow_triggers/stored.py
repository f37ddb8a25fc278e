"""What all stored state shares: where it is kept, the names that find it, and a version."""

from typing import Any, Literal, Protocol, Self
from urllib.parse import quote, unquote

from pydantic import BaseModel, ConfigDict, ValidationError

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


class Transaction(StateStore, Protocol):
    """State that nobody else commits to meanwhile, and whose writes land together or not at all."""

    def keys(self, prefix: str) -> list[str]:
        """List the keys that begin with a prefix, in order."""


class Stored(BaseModel):
    """A value that outlives this release. Any change to its fields needs a new version and a migration."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    version: Literal[1] = 1


class Format2(BaseModel):
    """A :class:`Stored` value that is at version 2."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    version: Literal[2] = 2

    @classmethod
    def parse(cls, stored: Any) -> Self:
        """Read a stored value, or say why that cannot be done."""
        try:
            return cls.model_validate(stored)
        except ValidationError:
            raise StateError(
                f"The stored {cls.__name__} is damaged, or a newer release wrote it. Upgrade "
                "airflow-lakeflow-triggers, or clear the asset's state to start afresh."
            ) from None

    def to_json(self) -> dict[str, Any]:
        """Return the value as plain JSON."""
        return self.model_dump(mode="json")


def asset_name(dag_id: str, *parts: str) -> str:
    """Name one of a DAG's assets."""
    return "/".join(map(quote, ("lakeflow", dag_id, *parts)))


def dag_of_asset(name: str) -> str:
    """Return the id of the DAG that an asset is named for."""
    return unquote(name.removeprefix("lakeflow/").partition("/")[0])


def ledger_asset(dag_id: str) -> str:
    """Name the asset whose state holds the changes of a DAG's runs."""
    return asset_name(dag_id, "ledger")


def completions_asset(dag_id: str) -> str:
    """Name the asset whose state is the journal of a DAG's finished runs."""
    return asset_name(dag_id, "completions")


def windows_asset(dag_id: str) -> str:
    """Name the asset whose state describes a DAG's windows."""
    return asset_name(dag_id, "windows")


def twin_assets(asset: str, triggers: int) -> list[str]:
    """Name the assets in which format 1 kept the state of a watcher's triggers after the first."""
    return [f"{asset}-{number}" for number in range(2, triggers + 1)]
