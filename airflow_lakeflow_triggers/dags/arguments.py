"""The arguments of Airflow's ``DAG``, spelt out for type checkers and editors."""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    import jinja2
    from airflow.sdk import Context, DeadlineAlert, TaskGroup
    from airflow.sdk.definitions.dag import ScheduleArg

    Callbacks = Callable[[Context], None] | list[Callable[[Context], None]] | None


class DagArguments(TypedDict, total=False):
    """Each is as :class:`airflow.sdk.DAG` describes it."""

    description: str | None
    schedule: ScheduleArg
    start_date: datetime | None
    end_date: datetime | None
    catchup: bool
    default_args: dict[str, Any] | None
    params: Mapping[str, Any] | None
    max_active_tasks: int | None
    max_active_runs: int
    max_consecutive_failed_dag_runs: int | None
    dagrun_timeout: timedelta | None
    deadline: list[DeadlineAlert] | DeadlineAlert | None
    fail_fast: bool
    allowed_run_types: str | Collection[str] | None
    on_success_callback: Callbacks
    on_failure_callback: Callbacks
    sla_miss_callback: None
    template_searchpath: str | Iterable[str] | None
    template_undefined: type[jinja2.StrictUndefined]
    user_defined_macros: dict[str, Any] | None
    user_defined_filters: dict[str, Any] | None
    jinja_environment_kwargs: dict[str, Any] | None
    render_template_as_native_obj: bool
    dag_display_name: str
    doc_md: str | None
    tags: Collection[str] | None
    owner_links: dict[str, str]
    access_control: Mapping[str, Any] | None
    is_paused_upon_creation: bool | None
    auto_register: bool
    disable_bundle_versioning: bool
    rerun_with_latest_version: bool | None
    task_group: TaskGroup
