"""The spec for changes in a model registry."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from airflow_lakeflow_triggers.calendars import words
from airflow_lakeflow_triggers.specs.base import OneOrMore, OneOrMoreLike
from airflow_lakeflow_triggers.specs.data import DataTrigger, WatchedPlace
from airflow_lakeflow_triggers.specs.locations import (
    ConnId,
    PlainName,
)
from airflow_lakeflow_triggers.specs.options import Option, option


class ModelUpdate(DataTrigger):
    """
    Starts a run when an MLflow registry changes. It has every option of :class:`DataTrigger`.

    :param model: A model's name, a ``catalog.schema`` for the models in it, or nothing for all.
    :param condition: ``MODEL_CREATED``, ``MODEL_VERSION_READY`` or ``MODEL_ALIAS_SET``.
    :param aliases: For the last, the aliases that fire. By default, any.
    :param conn_id: An HTTP connection to an MLflow server, or a Databricks connection for Unity Catalog.
    """

    source: ClassVar[str] = "airflow_lakeflow_triggers.sources.models:open_source"

    model: PlainName = Field(default="", kw_only=False)
    condition: Literal["MODEL_CREATED", "MODEL_VERSION_READY", "MODEL_ALIAS_SET"] = Field(
        default="MODEL_VERSION_READY", kw_only=False
    )
    aliases: Option[OneOrMore[str], OneOrMoreLike[str]] = option(default=())
    conn_id: ConnId = "mlflow_default"

    @model_validator(mode="after")
    def _check_aliases(self) -> Self:
        if self.aliases and self.condition != "MODEL_ALIAS_SET":
            raise ValueError('aliases need condition="MODEL_ALIAS_SET".')
        return self

    @property
    def identity(self) -> str:
        return f"{self.condition} {self.model}"

    @property
    def places(self) -> Sequence[WatchedPlace]:
        return [WatchedPlace(self.conn_id, self.identity, self.model or "the registry")]

    @property
    def timeless(self) -> str | None:
        return "an alias move" if self.condition == "MODEL_ALIAS_SET" else None

    def describe(self) -> str:
        what = {
            "MODEL_CREATED": "a model is created",
            "MODEL_VERSION_READY": "a model version is ready",
            "MODEL_ALIAS_SET": f"an alias ({words.listing(self.aliases)}) is set"
            if self.aliases
            else "an alias is set",
        }
        return f"When {what[self.condition]} in {self.model or 'the registry'}"
