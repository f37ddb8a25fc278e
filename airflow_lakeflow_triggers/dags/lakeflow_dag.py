"""The DAG that this package's triggers start."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any, ClassVar, Unpack
from weakref import WeakValueDictionary

from airflow.sdk import DAG, BaseOperator, TriggerRule, XComArg

from airflow_lakeflow_triggers.dags.arguments import DagArguments
from airflow_lakeflow_triggers.dags.schedules import AirflowSchedule
from airflow_lakeflow_triggers.dags.scheduling import plan_scheduling
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.assets import AnyAsset
from airflow_lakeflow_triggers.internals.dag_building import rename_task
from airflow_lakeflow_triggers.operators.changes import ChangesOperator
from airflow_lakeflow_triggers.specs.base import TriggerSpec
from airflow_lakeflow_triggers.specs.conditions import Combinable
from airflow_lakeflow_triggers.specs.windows import TumblingWindow, find_cycle

_Trigger = Combinable | AnyAsset | AirflowSchedule
Triggers = _Trigger | Sequence[_Trigger] | None
"""What may start the runs of a DAG."""

_PREFIX = "lakeflow_"
_ALERTING = ("on_failure_callback", "email", "email_on_failure")
_RULES_THAT_STOP = (
    TriggerRule.ALL_SUCCESS,
    TriggerRule.ONE_SUCCESS,
    TriggerRule.NONE_FAILED,
    TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS,
)

# The window DAGs of the file that is being parsed, so that a cycle among them is refused at once.
_window_dags: WeakValueDictionary[str, LakeflowDag] = WeakValueDictionary()


class LakeflowDag(DAG):
    """
    A DAG that runs when files arrive, tables commit, windows close or the clock says so.

    Ahead of its root tasks it puts ``changes`` if data starts it, or ``gate`` if its windows have
    dependencies. If a task of yours has that name, this one is prefixed with ``lakeflow_``.

    :param dag_id: The DAG's id.
    :param trigger: A trigger spec or an asset, a condition made of them with ``&`` and ``|``, or a list, any
        of which starts a run. The list may also hold one of Airflow's own schedules.
    :param dag_kwargs: Any other arguments of :class:`airflow.sdk.DAG`. A ``schedule`` starts runs as well.
    """

    looks_back: ClassVar[bool] = True
    """Whether data counts from five minutes before Airflow first saw its trigger, or else from when that runs."""

    def __init__(self, dag_id: str, trigger: Triggers = None, **dag_kwargs: Unpack[DagArguments]) -> None:
        try:
            scheduling = plan_scheduling(dag_id, trigger, dag_kwargs, looks_back=self.looks_back)
        except DefinitionError as error:
            raise DefinitionError(f'DAG "{dag_id}": {error}') from None
        super().__init__(dag_id, **scheduling.settings)
        self.triggers: tuple[TriggerSpec, ...] = tuple(scheduling.triggers)
        self.window = next((each for each in self.triggers if isinstance(each, TumblingWindow)), None)
        self._state_assets = scheduling.assets
        self._has_ledger = scheduling.has_ledger
        self._leading: dict[str, BaseOperator] = {}
        if self.window:
            _window_dags[dag_id] = self

    @property
    def changes(self) -> XComArg:
        """The changes that started the run, as a list that tasks can take or be mapped over."""
        if self.window:
            raise DefinitionError(f'DAG "{self.dag_id}": a window has no changes. Use its data interval.')
        # An alarm is this task's failure, so it must reach whoever hears of the others'.
        alerting = {name: self.default_args[name] for name in _ALERTING if name in self.default_args}
        retrying = {"retries": 2, "retry_delay": timedelta(seconds=10), "email_on_retry": False}
        return self._lead_with("changes", ChangesOperator, **retrying, **alerting).output

    @property
    def first_task_id(self) -> str | None:
        """The id of the task that this DAG has put ahead of the roots, if any."""
        return next((leader.task_id for leader in self._leading.values()), None)

    def validate(self) -> None:
        """Put this DAG's own first task ahead of the roots. Airflow calls this once the DAG is complete."""
        if self.window and self.window.depends_on:
            from airflow_lakeflow_triggers.operators.gate import GateOperator

            if cycle := find_cycle(self.dag_id, _upstreams_of):
                raise DefinitionError(f'DAG "{self.dag_id}": {cycle}')
            self._lead_with("gate", GateOperator, window=self.window, retries=0)
        elif self._has_ledger:
            _ = self.changes
        if "changes" in self._leading:
            self._refuse_changes_in_text()
        for name, leader in self._leading.items():
            if name not in self.task_group.used_group_ids:
                rename_task(self, leader, name)
            self._put_first(leader)
        super().validate()

    def _lead_with(self, name: str, operator: type[BaseOperator], **arguments: Any) -> BaseOperator:
        if name not in self._leading:
            # Retries, pools and depends_on_past in default_args are meant for the user's tasks.
            default_args, self.default_args = self.default_args, {}
            try:
                self._leading[name] = operator(
                    task_id=_PREFIX + name,
                    dag=self,
                    task_group=self.task_group,
                    inlets=self._state_assets,
                    **arguments,
                )
            finally:
                self.default_args = default_args
        return self._leading[name]

    def _refuse_changes_in_text(self) -> None:
        # In an f-string, dag.changes turns into a template that would paste files' names into a command.
        template = str(self.changes)
        for task in self.tasks:
            given = getattr(task, "partial_kwargs", None) or vars(task)
            for field in task.template_fields:
                if any(template in text for text in _texts_in(given.get(field))):
                    raise DefinitionError(
                        f'DAG "{self.dag_id}": the task "{task.task_id}" has the changes within the text of '
                        f"{field}, where a file's name could be run as code. Give changes_as_json() as a whole "
                        "value instead, such as a variable in env or a query's parameter."
                    )

    def _put_first(self, leader: BaseOperator) -> None:
        ahead = leader.get_flat_relative_ids(upstream=True) | {leader.task_id}
        for task in self.tasks:
            if task.task_id in ahead or task.upstream_task_ids - {leader.task_id}:
                continue
            if task.trigger_rule not in _RULES_THAT_STOP:
                raise DefinitionError(
                    f'DAG "{self.dag_id}": the root task "{task.task_id}" has the trigger rule '
                    f'{task.trigger_rule.value}, so it would not be held by a failed "{leader.task_id}". '
                    "Give it all_success, or put another task ahead of it."
                )
            if not task.upstream_task_ids:
                leader.set_downstream(task)


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)


def _upstreams_of(dag_id: str) -> list[str]:
    dag = _window_dags.get(dag_id)
    return dag.window.upstream_ids if dag and dag.window else []
