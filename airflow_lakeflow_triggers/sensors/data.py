"""Sensors that wait for new data, and return it."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NoReturn, Unpack

from airflow.sdk import Context, PokeReturnValue, XComArg
from airflow.sdk.exceptions import AirflowFailException

from airflow_lakeflow_triggers.errors import DefinitionError, SourceError
from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
from airflow_lakeflow_triggers.internals.assets import private_asset
from airflow_lakeflow_triggers.internals.supervisor import AssetStore
from airflow_lakeflow_triggers.internals.templated import LocationsOperator, is_template
from airflow_lakeflow_triggers.sensors.arguments import DataSensorArguments
from airflow_lakeflow_triggers.sensors.base import DeferrableSensor
from airflow_lakeflow_triggers.specs.base import OneOrMoreLike
from airflow_lakeflow_triggers.specs.completions import CompletionStatus, JobCompletion
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.specs.files import FileArrival, FileEvent
from airflow_lakeflow_triggers.specs.functions import KeyEvent, Watch
from airflow_lakeflow_triggers.specs.lengths import DurationLike
from airflow_lakeflow_triggers.specs.locations import LocationLike
from airflow_lakeflow_triggers.specs.models import ModelUpdate
from airflow_lakeflow_triggers.specs.sql import SqlChange
from airflow_lakeflow_triggers.specs.sql_condition import SqlCondition, TriggerMode
from airflow_lakeflow_triggers.specs.tables import Table, TableUpdate
from airflow_lakeflow_triggers.stored import asset_name
from airflow_lakeflow_triggers.triggers.sensing import ChangeWaitTrigger
from airflow_lakeflow_triggers.watching.sensing import Sensing

# These are about starting runs, or about file events. On a task, queue is Airflow's own argument.
_TRIGGERS_ONLY = frozenset(
    {"cooldown", "expect", "max_characters", "per_file", "queue", "reconcile_interval"}
)
_DEFAULT_INTERVAL = timedelta(seconds=5)


class DataSensor(DeferrableSensor, LocationsOperator):
    """
    Waits for changes that no earlier run of this task has had, and returns them.

    A subclass names its ``spec_type``, and then takes that spec's options as arguments of its own. Without
    ``max_changes``, it returns all that there are.

    :param conn_id: The Airflow connection that reaches the data.
    :param since: Return what changed after this time instead, and remember nothing between runs.
    :param poke_interval: How often to look. By default 5 s, stretching to 60 s when deferred, and 60 s when
        rescheduled. ``poll_interval`` is another name for it.
    """

    spec_type: ClassVar[type[DataTrigger]]
    template_fields: Sequence[str] = ("conn_id", "since")
    location_fields = ("url", "tables", "table", "model", "queue")

    since: object

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "spec_type" in vars(cls) and "__init__" not in vars(cls):
            cls.__init__ = _constructor_of(cls)  # type: ignore[method-assign]

    def __init__(
        self, *, poke_interval: timedelta | float | None = None, mode: str | None = None, **kwargs: Any
    ) -> None:
        own = self.spec_type.model_fields.keys() - _TRIGGERS_ONLY
        self.options = {name: kwargs.pop(name) for name in own & kwargs.keys()}
        for name in self.template_fields:
            if name in self.spec_type.model_fields:
                setattr(self, name, self.options.pop(name, None))
        self._remembers = self.since is None
        self._refuse_unsafe_arguments(kwargs)
        if self._remembers:
            # Runs take changes one at a time, and so never the same ones.
            kwargs["max_active_tis_per_dag"] = 1
        interval = self._settle_interval(poke_interval, kwargs["default_args"])
        if interval is not None or mode != "reschedule":
            kwargs["poke_interval"] = _DEFAULT_INTERVAL if interval is None else interval
        super().__init__(mode=mode, **kwargs)

        self._asset: str | None = None
        # A mapped task is built anew on the worker, when the DAG already has its id.
        if self._remembers and self.has_dag() and self.dag.task_dict.get(self.task_id) is self:
            self._asset = asset_name(self.dag_id, "sensor", self.task_id)
            self.add_inlets([private_asset(self._asset)])
        self.add_inlets([private_asset(name) for name in self._shared_assets()])
        if not any(is_template(getattr(self, name)) for name in self.template_fields):
            self._build_spec()

    def _shared_assets(self) -> Sequence[str]:
        """Name the assets whose state its source reads, before any template is rendered."""
        return ()

    def _refuse_unsafe_arguments(self, arguments: Mapping[str, Any]) -> None:
        if "://" in str(arguments.get("queue")):
            raise DefinitionError("A sensor cannot read file events. Give the DAG a trigger instead.")
        if refused := sorted(_TRIGGERS_ONLY.intersection(arguments) - {"queue"}):
            raise DefinitionError(f"{refused[0]} is about starting runs. Give the DAG a trigger instead.")
        if not self._remembers and "max_changes" in self.options:
            raise DefinitionError(
                "With since, changes beyond max_changes would be lost. Remove one of the two."
            )
        if self._remembers and (arguments.get("max_active_tis_per_dag") or 1) != 1:
            raise DefinitionError(
                "Overlapping runs could get the same change. Remove max_active_tis_per_dag."
            )

    def _settle_interval(
        self, poke_interval: timedelta | float | None, default_args: Mapping[str, Any]
    ) -> timedelta | float | None:
        """Return the one interval that both names stand for. The task's own beats one from default_args."""
        poll_interval = self.options.get("poll_interval")
        if poll_interval is not None and poke_interval in (None, default_args.get("poke_interval")):
            return DataTrigger(poll_interval=poll_interval).poll_interval
        if poke_interval is not None:
            self.options["poll_interval"] = poke_interval or None
        return poke_interval

    def _build_spec(self) -> DataTrigger:
        given = {
            name: getattr(self, name) for name in self.template_fields if name in self.spec_type.model_fields
        }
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
            raise SourceError(f"Cannot look at {error}") from None
        if not found:
            sensing.pass_over()
            return PokeReturnValue(False)
        return PokeReturnValue(True, sensing.take(run_id, self.options.get("max_changes")))

    def wake_up_trigger(self, context: Context) -> ChangeWaitTrigger:
        stored = self._spec.dump()
        return ChangeWaitTrigger(stored["kind"], json.dumps(stored["spec"]), self._asset)


def _constructor_of(sensor: type[DataSensor]) -> Callable[..., None]:
    """Return an ``__init__`` that names each option, as ``default_args`` and ``.partial()`` need it to."""
    names = sensor.spec_type.model_fields.keys() - _TRIGGERS_ONLY
    presets = {name: value for name, value in sensor.spec_type.own_defaults.items() if name in names}

    def construct(self: DataSensor, **kwargs: Any) -> None:
        super(sensor, self).__init__(**{**presets, **kwargs})

    own, others = signature(construct).parameters.values()
    options = [
        option.replace(kind=Parameter.KEYWORD_ONLY)
        for option in signature(sensor.spec_type).parameters.values()
        if option.name in names
    ]
    construct.__signature__ = Signature([own, *options, others])  # type: ignore[attr-defined]
    return construct


class FileArrivalSensor(DataSensor):
    """Waits for new files. It has the options of :class:`DataSensor` and ``FileArrival``."""

    spec_type = FileArrival
    template_fields = ("url", "pattern", "prefix", "suffix", "marker", *DataSensor.template_fields)

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            url: LocationLike | XComArg = ...,
            pattern: OneOrMoreLike[str] | XComArg | None = ...,
            prefix: str | XComArg | None = ...,
            suffix: str | XComArg | None = ...,
            marker: str | XComArg | None = ...,
            case_sensitive: bool = ...,
            recursive: bool = ...,
            ignore: OneOrMoreLike[str] = ...,
            events: OneOrMoreLike[FileEvent] = ...,
            ignore_empty: bool = ...,
            settle: DurationLike | None = ...,
            min_count: int = ...,
            storage_conn_id: str | None = ...,
            **kwargs: Unpack[DataSensorArguments],
        ) -> None: ...


class TableUpdateSensor(DataSensor):
    """Waits for commits that change data. It has the options of :class:`DataSensor` and ``TableUpdate``."""

    spec_type = TableUpdate
    template_fields = ("tables", *DataSensor.template_fields)

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            tables: OneOrMoreLike[Table | LocationLike | XComArg] = ...,
            condition: Literal["ANY_UPDATED", "ALL_UPDATED"] = ...,
            storage_conn_id: str | None = ...,
            **kwargs: Unpack[DataSensorArguments],
        ) -> None: ...


class ModelUpdateSensor(DataSensor):
    """Waits for a model registry to change. It has the options of :class:`DataSensor` and ``ModelUpdate``."""

    spec_type = ModelUpdate
    template_fields = ("model", *DataSensor.template_fields)

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            model: str | XComArg = ...,
            condition: Literal["MODEL_CREATED", "MODEL_VERSION_READY", "MODEL_ALIAS_SET"] = ...,
            aliases: OneOrMoreLike[str] = ...,
            **kwargs: Unpack[DataSensorArguments],
        ) -> None: ...


class SqlChangeSensor(DataSensor):
    """Waits for a database to change. It has the options of :class:`DataSensor` and ``SqlChange``."""

    spec_type = SqlChange
    template_fields = ("table", "query", *DataSensor.template_fields)

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            table: str | XComArg | None = ...,
            column: str | None = ...,
            query: str | XComArg | None = ...,
            look_back: DurationLike = ...,
            **kwargs: Unpack[DataSensorArguments],
        ) -> None: ...


class SqlConditionSensor(DataSensor):
    """Waits until a query returns rows. It has the options of :class:`DataSensor` and ``SqlCondition``."""

    spec_type = SqlCondition
    template_fields = ("query", *DataSensor.template_fields)

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            query: str | XComArg | None = ...,
            trigger_mode: TriggerMode = ...,
            query_id: str | None = ...,
            workspace_file: str | None = ...,
            warehouse_id: str | None = ...,
            **kwargs: Unpack[DataSensorArguments],
        ) -> None: ...


class WatchSensor(DataSensor):
    """Waits for what a function returns to change. It has the options of :class:`DataSensor` and ``Watch``."""

    spec_type = Watch
    template_fields = ("arguments", *DataSensor.template_fields)

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            function: str | Callable[..., Any] = ...,
            arguments: Mapping[str, Any] | XComArg = ...,
            events: OneOrMoreLike[KeyEvent] = ...,
            **kwargs: Unpack[DataSensorArguments],
        ) -> None: ...


class JobCompletionSensor(DataSensor):
    """Waits for other DAGs and jobs to complete. It has the options of :class:`DataSensor` and ``JobCompletion``."""

    spec_type = JobCompletion

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            dag_ids: OneOrMoreLike[str] = ...,
            status: CompletionStatus = ...,
            job_ids: OneOrMoreLike[int] = ...,
            job_conn_ids: dict[int, str] = ...,
            **kwargs: Unpack[DataSensorArguments],
        ) -> None: ...

    @classmethod
    def partial(cls, **kwargs: Any) -> NoReturn:
        """Refuse to be mapped: a DAG's runs are recorded only for those who name it when they are parsed."""
        raise DefinitionError("JobCompletionSensor cannot be mapped. List the DAGs in dag_ids.")

    def _shared_assets(self) -> Sequence[str]:
        dag_ids = self.options.get("dag_ids")
        return JobCompletion(dag_ids).reads_assets if dag_ids else ()
