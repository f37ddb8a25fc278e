"""The arguments that sensors share, spelt out for type checkers and editors."""

from collections.abc import Callable, Collection, MutableMapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, Required, TypedDict

if TYPE_CHECKING:
    from airflow.sdk import DAG, Context, RetryPolicy, TaskGroup, XComArg
    from airflow.sdk.types import WeightRuleParam

    from airflow_lakeflow_triggers.specs.base import InstantLike
    from airflow_lakeflow_triggers.specs.lengths import DurationLike

    TaskCallbacks = Callable[[Context], None] | Collection[Callable[[Context], None]] | None


class TaskArguments(TypedDict, total=False):
    """Each is as :class:`airflow.sdk.BaseOperator` describes it."""

    task_id: Required[str]
    task_display_name: str | None
    dag: DAG | None
    task_group: TaskGroup | None
    default_args: dict[str, Any] | None
    params: MutableMapping[str, Any] | None
    owner: str
    email: str | Sequence[str] | None
    email_on_retry: bool
    email_on_failure: bool
    retries: int | None
    retry_delay: timedelta | float
    retry_exponential_backoff: float
    max_retry_delay: timedelta | float | None
    retry_policy: RetryPolicy | None
    execution_timeout: timedelta | None
    sla: timedelta | None
    start_date: datetime | None
    end_date: datetime | None
    trigger_rule: str
    depends_on_past: bool
    ignore_first_depends_on_past: bool
    wait_for_past_depends_before_skipping: bool
    wait_for_downstream: bool
    priority_weight: int
    weight_rule: WeightRuleParam
    queue: str
    pool: str | None
    pool_slots: int
    max_active_tis_per_dag: int | None
    max_active_tis_per_dagrun: int | None
    executor: str | None
    executor_config: dict[str, Any] | None
    resources: dict[str, Any] | None
    run_as_user: str | None
    on_execute_callback: TaskCallbacks
    on_failure_callback: TaskCallbacks
    on_success_callback: TaskCallbacks
    on_retry_callback: TaskCallbacks
    on_skipped_callback: TaskCallbacks
    pre_execute: Callable[[Context], None] | None
    post_execute: Callable[[Context, Any], None] | None
    do_xcom_push: bool
    multiple_outputs: bool
    inlets: Any
    outlets: Any
    map_index_template: str | None
    render_template_as_native_obj: bool | None
    allow_nested_operators: bool
    logger_name: str | None
    doc: str | None
    doc_md: str | None
    doc_json: str | None
    doc_yaml: str | None
    doc_rst: str | None


class SensorArguments(TaskArguments, total=False):
    """Each is as :class:`airflow.sdk.BaseSensorOperator` describes it, and ``deferrable`` is true by default."""

    deferrable: bool | None
    mode: Literal["poke", "reschedule"] | None
    poke_interval: timedelta | float
    timeout: timedelta | float | None
    exponential_backoff: bool
    max_wait: timedelta | float | None
    soft_fail: bool
    silent_fail: bool
    never_fail: bool


class DataSensorArguments(SensorArguments, total=False):
    """The options of a ``DataTrigger`` that its sensor has too."""

    conn_id: str | XComArg | None
    since: InstantLike | XComArg | None
    quiet_period: DurationLike
    poll_interval: DurationLike | None
    max_changes: int
    coalesce: bool
