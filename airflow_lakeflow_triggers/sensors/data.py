"""Sensors that wait for new data, and return it."""

import json
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar

from airflow.sdk import Context, PokeReturnValue
from airflow.sdk.exceptions import AirflowFailException

from airflow_lakeflow_triggers.errors import DefinitionError, SourceError
from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
from airflow_lakeflow_triggers.internals.assets import private_asset
from airflow_lakeflow_triggers.internals.supervisor import AssetStore, redact
from airflow_lakeflow_triggers.sensors.base import DeferrableSensor
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.specs.files import FileArrival
from airflow_lakeflow_triggers.specs.models import ModelUpdate
from airflow_lakeflow_triggers.specs.sql import SqlChange
from airflow_lakeflow_triggers.specs.tables import TableUpdate
from airflow_lakeflow_triggers.stored import asset_name
from airflow_lakeflow_triggers.triggers.sensing import ChangeWaitTrigger
from airflow_lakeflow_triggers.watching.sensing import Sensing

_WATCHERS_ONLY = ("cooldown", "per_file")


class DataSensor(DeferrableSensor):
    """
    Waits for changes that no earlier run of this task has had, and returns them.

    It also takes the options of its spec. Without ``max_changes``, it returns all that there are.

    :param conn_id: The Airflow connection that reaches the data.
    :param since: Return what changed after this time instead, and remember nothing between runs.
    :param poke_interval: How often to look. By default 5 s, stretching to 60 s when deferred, and 60 s when
        rescheduled.
    """

    spec_type: ClassVar[type[DataTrigger]]
    template_fields: Sequence[str] = ("conn_id", "since")

    def __init__(
        self, *, conn_id: str | None = None, since: datetime | str | None = None, **kwargs: Any
    ) -> None:
        self.conn_id = conn_id
        self.since = since
        # On a task, queue is Airflow's own argument.
        own = [name for name in self.spec_type.model_fields if name in kwargs and name != "queue"]
        self.options = {name: kwargs.pop(name) for name in own}
        if "://" in str(kwargs.get("queue")):
            raise DefinitionError("A sensor cannot read file events. Give the DAG a trigger instead.")
        if "poke_interval" in kwargs:
            self.options.setdefault("poll_interval", kwargs["poke_interval"] or None)
        elif kwargs.get("mode") != "reschedule":
            kwargs["poke_interval"] = self.options.get("poll_interval") or 5
        if refused := [name for name in _WATCHERS_ONLY if name in self.options]:
            raise DefinitionError(f"{refused[0]} is about starting runs. Give the DAG a trigger instead.")
        if since is not None and "max_changes" in self.options:
            raise DefinitionError(
                "With since, changes beyond max_changes would be lost. Remove one of the two."
            )
        # Runs take changes one at a time, and so never the same ones.
        if since is None and (kwargs.get("max_active_tis_per_dag") or 1) != 1:
            raise DefinitionError(
                "Overlapping runs could get the same change. Remove max_active_tis_per_dag."
            )
        super().__init__(**{**kwargs, "max_active_tis_per_dag": 1} if since is None else kwargs)
        self._asset: str | None = None
        if since is None and not kwargs.get("_airflow_from_mapped") and self.has_dag():
            self._asset = asset_name(self.dag_id, "sensor", self.task_id)
            self.add_inlets([private_asset(self._asset)])
        if not any(_is_template(getattr(self, name)) for name in self.template_fields):
            self._build_spec()

    def _build_spec(self) -> DataTrigger:
        given = {name: getattr(self, name) for name in self.template_fields}
        spec = self.spec_type(
            **{name: value for name, value in given.items() if value is not None}, **self.options
        )
        if spec.since and (timeless := spec.timeless):
            raise DefinitionError(
                f"With since, a sensor remembers nothing, so it cannot see {timeless}. Remove since."
            )
        return spec

    @cached_property
    def _spec(self) -> DataTrigger:
        if self.since is None and self._asset is None:
            raise AirflowFailException(
                "This sensor has nowhere to keep its place, as it is mapped or was made outside its DAG. "
                "Give it since, or create it inside the DAG."
            )
        try:
            return self._build_spec()
        except DefinitionError as error:
            raise AirflowFailException(str(error)) from None

    def poke(self, context: Context) -> PokeReturnValue:
        spec, run_id = self._spec, context["run_id"]
        sensing = Sensing(spec, AirflowConnections(), AssetStore(self._asset) if self._asset else None)
        if (earlier := sensing.recall(run_id)) is not None:
            return PokeReturnValue(True, earlier)
        try:
            found = sensing.look_fully()
        except SourceError as error:
            raise SourceError(f"Cannot look at {redact(str(error))}") from None
        if not found:
            sensing.pass_over()
            return PokeReturnValue(False)
        return PokeReturnValue(True, sensing.take(run_id, self.options.get("max_changes")))

    def wake_up_trigger(self, context: Context) -> ChangeWaitTrigger:
        return ChangeWaitTrigger(self.spec_type.__name__, json.dumps(self._spec.to_json()), self._asset)


def _is_template(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_template, value))
    return (hasattr(value, "resolve") and hasattr(value, "iter_references")) or "{" in str(value)


class FileArrivalSensor(DataSensor):
    """
    Waits for new files. It has the options of :class:`DataSensor` and ``FileArrival``.

    :param url: The folder.
    :param pattern: Globs, one of which a file must match.
    :param prefix: What a file's relative path must begin with.
    :param suffix: What it must end with.
    :param marker: A glob for the flag file that releases the others.
    """

    spec_type = FileArrival
    template_fields = ("url", "pattern", "prefix", "suffix", "marker", *DataSensor.template_fields)

    def __init__(
        self,
        *,
        url: str,
        pattern: str | Sequence[str] | None = None,
        prefix: str | None = None,
        suffix: str | None = None,
        marker: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.url = url
        self.pattern = pattern
        self.prefix = prefix
        self.suffix = suffix
        self.marker = marker
        super().__init__(**kwargs)


class TableUpdateSensor(DataSensor):
    """
    Waits for commits that change data. It has the options of :class:`DataSensor` and ``TableUpdate``.

    :param tables: One table or several.
    """

    spec_type = TableUpdate
    template_fields = ("tables", *DataSensor.template_fields)

    def __init__(self, *, tables: Any, **kwargs: Any) -> None:
        self.tables = tables
        super().__init__(**kwargs)


class ModelUpdateSensor(DataSensor):
    """
    Waits for a model registry to change. It has the options of :class:`DataSensor` and ``ModelUpdate``.

    :param model: A model's name, a schema, or nothing for all.
    """

    spec_type = ModelUpdate
    template_fields = ("model", *DataSensor.template_fields)

    def __init__(self, *, model: str = "", **kwargs: Any) -> None:
        self.model = model
        super().__init__(**kwargs)


class SqlChangeSensor(DataSensor):
    """
    Waits for a database to change. It has the options of :class:`DataSensor` and ``SqlChange``.

    :param table: The table to watch.
    :param query: Or else a query that returns one value.
    """

    spec_type = SqlChange
    template_fields = ("table", "query", *DataSensor.template_fields)

    def __init__(self, *, table: str | None = None, query: str | None = None, **kwargs: Any) -> None:
        self.table = table
        self.query = query
        super().__init__(**kwargs)
