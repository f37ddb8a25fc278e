"""A job, in the shape that bundles and the Jobs API give it. Fields that only Databricks needs pass through."""

from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MAX_TASKS = 1000

_TYPED_TASKS = (
    "notebook_task", "spark_python_task", "python_wheel_task", "sql_task", "dbt_task", "pipeline_task",
    "run_job_task", "condition_task", "for_each_task",
)  # fmt: skip
OTHER_TASKS = (
    "spark_jar_task", "spark_submit_task", "dashboard_task", "power_bi_task", "alert_task",
    "clean_rooms_notebook_task", "dbt_platform_task", "dbt_cloud_task", "gen_ai_compute_task",
    "ai_runtime_task", "ai_function_task", "python_operator_task",
)  # fmt: skip
ADF_PIPELINE = "adf_pipeline_task"
TASK_TYPES = frozenset((*_TYPED_TASKS, *OTHER_TASKS, ADF_PIPELINE))


def as_text(value: Any) -> Any:
    """Write a boolean or a number as the Databricks CLI does where a string is expected."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return f"{Decimal(repr(value)):f}".removesuffix(".0")
    return "" if value is None else value


Text = Annotated[str, BeforeValidator(as_text)]
Event = Literal["on_start", "on_success", "on_failure", "on_duration_warning_threshold_exceeded"]
RunIf = Literal[
    "ALL_SUCCESS", "AT_LEAST_ONE_SUCCESS", "NONE_FAILED", "ALL_DONE", "AT_LEAST_ONE_FAILED", "ALL_FAILED"
]
Operator = Literal[
    "EQUAL_TO", "NOT_EQUAL", "GREATER_THAN", "GREATER_THAN_OR_EQUAL", "LESS_THAN", "LESS_THAN_OR_EQUAL"
]
Seconds = Annotated[int, Field(ge=0, le=10**9)]


class JobPart(BaseModel):
    """A part of a job. ``passed`` names the fields that are known, and used only by Databricks."""

    model_config = ConfigDict(frozen=True, extra="allow", hide_input_in_errors=True, defer_build=True)
    passed: ClassVar[frozenset[str]] = frozenset()

    def unknown_fields(
        self, path: tuple[str | int, ...] = ()
    ) -> Iterator[tuple[tuple[str | int, ...], set[str]]]:
        """Yield the path of each field that nobody knows, with the names that would be known there."""
        for name in self.__pydantic_extra__ or ():
            if name not in self.passed:
                yield (*path, name), {*type(self).model_fields, *self.passed}
        for name in self.model_fields_set:
            value = self.__dict__.get(name)
            if isinstance(value, JobPart):
                yield from value.unknown_fields((*path, name))
            elif type(value) is tuple and value and isinstance(value[0], JobPart):
                for index, each in enumerate(value):
                    yield from each.unknown_fields((*path, name, index))

    def extra(self, name: str) -> Any:
        """Return a field that is only passed through, or ``None``."""
        return (self.__pydantic_extra__ or {}).get(name)


class NotebookTask(JobPart):
    """Runs a notebook."""

    passed = frozenset({"warehouse_id"})
    notebook_path: Text = Field(min_length=1)
    base_parameters: dict[str, Text] = {}
    source: str | None = None


class PythonTask(JobPart):
    """Runs a Python file."""

    python_file: Text = Field(min_length=1)
    parameters: tuple[Text, ...] = ()
    source: str | None = None


class WheelTask(JobPart):
    """Calls an entry point of an installed package."""

    package_name: Text
    entry_point: Text
    parameters: tuple[Text, ...] = ()
    named_parameters: dict[str, Text] = {}


class SqlFile(JobPart):
    """Where a SQL task's text is."""

    path: Text = Field(min_length=1)
    source: str | None = None


class SqlTask(JobPart):
    """Runs SQL."""

    passed = frozenset({"warehouse_id", "query", "alert", "dashboard"})
    file: SqlFile | None = None
    parameters: dict[str, Text] = {}


class DbtTask(JobPart):
    """Runs dbt commands."""

    passed = frozenset({"catalog", "schema", "warehouse_id"})
    commands: tuple[Text, ...] = Field(min_length=1)
    project_directory: Text = "."
    profiles_directory: Text | None = None
    source: str | None = None


class PipelineTask(JobPart):
    """Updates a Lakeflow pipeline."""

    passed = frozenset({
        "full_refresh_selection", "parameters", "refresh_flow_selection", "refresh_selection",
        "reset_checkpoint_selection",
    })  # fmt: skip
    pipeline_id: Text
    full_refresh: bool = False


class RunJobTask(JobPart):
    """Runs another job."""

    passed = frozenset({
        "dbt_commands", "jar_params", "notebook_params", "pipeline_params", "python_named_params",
        "python_params", "spark_submit_params", "sql_params",
    })  # fmt: skip
    job_id: Text
    job_parameters: dict[str, Text] = {}


class ConditionTask(JobPart):
    """Compares two values, for its children's ``outcome``."""

    op: Operator
    left: Text
    right: Text


class ForEachTask(JobPart):
    """Runs a task once for each input."""

    inputs: Text
    task: Task
    concurrency: int = Field(default=1, ge=1, le=100)


class AdfPipelineTask(JobPart):
    """Runs what an ADF trigger's pipeline is now. ``parameters`` are ADF bindings, and not references."""

    name: str
    parameters: dict[str, Any] = {}


class Dependency(JobPart):
    """An edge from an earlier task."""

    task_key: Text
    outcome: (
        Annotated[Literal["true", "false"], BeforeValidator(lambda each: str(as_text(each)).lower())] | None
    ) = None


class Webhook(JobPart):
    """A notification destination."""

    id: Text


_UNSENT = frozenset({"on_streaming_backlog_exceeded", "on_maintenance_start", "on_maintenance_complete"})


class Emails(JobPart):
    """Who is mailed, and when."""

    passed = _UNSENT
    on_start: tuple[str, ...] = ()
    on_success: tuple[str, ...] = ()
    on_failure: tuple[str, ...] = ()
    on_duration_warning_threshold_exceeded: tuple[str, ...] = ()
    no_alert_for_skipped_runs: bool = False


class Webhooks(JobPart):
    """Which destinations are called, and when."""

    passed = _UNSENT
    on_start: tuple[Webhook, ...] = ()
    on_success: tuple[Webhook, ...] = ()
    on_failure: tuple[Webhook, ...] = ()
    on_duration_warning_threshold_exceeded: tuple[Webhook, ...] = ()


class NotificationSettings(JobPart):
    """Which notifications are held back."""

    passed = frozenset({"no_alert_for_canceled_runs"})
    alert_on_last_attempt: bool = False
    no_alert_for_skipped_runs: bool = False


class HealthRule(JobPart):
    """A threshold that sends a warning."""

    metric: str
    op: Literal["GREATER_THAN"] = "GREATER_THAN"
    value: Seconds


class HealthRules(JobPart):
    """A job's or a task's thresholds."""

    rules: tuple[HealthRule, ...] = ()


class Runnable(JobPart):
    """What jobs and tasks both have. On a job, the retry fields are defaults for its tasks."""

    description: Text = ""
    timeout_seconds: Seconds = 0
    max_retries: int | None = Field(default=None, ge=-1)
    min_retry_interval_millis: int | None = Field(default=None, ge=0, le=10**12)
    retry_on_timeout: bool | None = None
    health: HealthRules | None = None
    email_notifications: Emails | None = None
    webhook_notifications: Webhooks | None = None
    notification_settings: NotificationSettings | None = None

    def emails(self, event: Event) -> tuple[str, ...]:
        """Return who is mailed on an event."""
        return getattr(self.email_notifications, event, ())

    def webhooks(self, event: Event) -> list[str]:
        """Return the destinations that are called on an event."""
        return [each.id for each in getattr(self.webhook_notifications, event, ())]

    def notifies(self, event: Event) -> bool:
        """Return whether anyone is told of an event."""
        return bool(self.emails(event) or self.webhooks(event))

    @property
    def warn_after(self) -> int | None:
        """The seconds after which a run is reported as slow."""
        rules = self.health.rules if self.health else ()
        return min((rule.value for rule in rules if rule.metric == "RUN_DURATION_SECONDS"), default=None)


class Task(Runnable):
    """One task of a job."""

    passed = frozenset({
        *OTHER_TASKS, "existing_cluster_id", "new_cluster", "job_cluster_key", "compute", "environment_key",
        "environment_variables_key", "libraries", "disable_auto_optimization",
    })  # fmt: skip
    task_key: Text = Field(pattern=r"^[\w-]+$", max_length=100)
    depends_on: tuple[Dependency, ...] = ()
    run_if: RunIf = "ALL_SUCCESS"
    disabled: bool = False
    notebook_task: NotebookTask | None = None
    spark_python_task: PythonTask | None = None
    python_wheel_task: WheelTask | None = None
    sql_task: SqlTask | None = None
    dbt_task: DbtTask | None = None
    pipeline_task: PipelineTask | None = None
    run_job_task: RunJobTask | None = None
    condition_task: ConditionTask | None = None
    for_each_task: ForEachTask | None = None
    adf_pipeline_task: AdfPipelineTask | None = None

    @property
    def types(self) -> list[str]:
        """The task types that are set. A valid task has one."""
        return sorted(name for name in TASK_TYPES & self.model_fields_set if getattr(self, name) is not None)

    @cached_property
    def type(self) -> str:
        """The name of the field that says what the task does."""
        return self.types[0]

    @property
    def work(self) -> Task:
        """The task that does the work: the nested one of a for-each, or else this."""
        return self.for_each_task.task if self.for_each_task else self


class Parameter(JobPart):
    """A job parameter."""

    name: Text = Field(pattern=r"^[\w.-]+$")
    default: Text = ""


class QueueSettings(JobPart):
    """Whether runs beyond ``max_concurrent_runs`` wait, or are skipped."""

    enabled: bool


class Job(Runnable):
    """A job. Its triggers are read into specs, and are only passed through here."""

    passed = frozenset({
        "schedule", "trigger", "triggers", "continuous", "git_source", "run_as", "job_clusters",
        "environments", "environment_variables", "performance_target", "duration_target", "budget_policy_id",
        "usage_policy_id", "parent_path", "deployment", "edit_mode", "format", "permissions", "lifecycle",
        "access_control_list",
    })  # fmt: skip
    name: Text = ""
    tasks: tuple[Task, ...] = Field(min_length=1, max_length=MAX_TASKS)
    parameters: tuple[Parameter, ...] = ()
    max_concurrent_runs: int = Field(default=1, ge=0, le=1000)
    queue: QueueSettings = QueueSettings.model_construct(enabled=True)
    tags: dict[str, Text] = {}

    @cached_property
    def by_key(self) -> dict[str, Task]:
        """The tasks, by key."""
        return {task.task_key: task for task in self.tasks}

    @property
    def defaults(self) -> dict[str, str]:
        """Each parameter's default."""
        return {each.name: each.default for each in self.parameters}

    def takes_from_git(self, source: str | None) -> bool:
        """Return whether the code of a task with this ``source`` is in the job's repository."""
        return bool(self.extra("git_source")) and source != "WORKSPACE"
