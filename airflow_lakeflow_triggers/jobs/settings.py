"""``lakeflow.yml``: what only Airflow needs, so that the original files stay valid for their own product."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Self
from unicodedata import normalize

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from airflow_lakeflow_triggers.jobs.model import Text
from airflow_lakeflow_triggers.specs.base import Instant, Spec, suggest
from airflow_lakeflow_triggers.specs.locations import ConnId, PlainName

LOCAL, WHOLE_JOB, EACH_TASK = "local", "databricks", "databricks-tasks"
AZURE_ACCOUNT = "abfs://"

_JOB_REFERENCE = re.compile(r"\$\{resources\.jobs\.([\w-]+)\.id\}")


def _check_runner(runner: object) -> object:
    if (
        isinstance(runner, str)
        and runner not in (LOCAL, WHOLE_JOB, EACH_TASK)
        and not re.fullmatch(r"[\w.]+:\w+", runner)
    ):
        raise ValueError(
            f'"{runner}" is not a runner. {suggest(runner, (LOCAL, WHOLE_JOB, EACH_TASK))} '
            'Name your own as "module:function".'
        )
    return runner


def _check_task_runner(runner: object) -> object:
    if runner == WHOLE_JOB:
        raise ValueError(f'"{WHOLE_JOB}" runs a whole job. For one task, use "{EACH_TASK}".')
    return runner


def _shorthand(field: str) -> BeforeValidator:
    return BeforeValidator(lambda value: value if isinstance(value, dict | Spec) else {field: str(value)})


Runner = Annotated[
    str | Callable[..., Any], AfterValidator(_check_runner), WithJsonSchema({"type": "string"})
]
TaskRunner = Annotated[Runner, AfterValidator(_check_task_runner)]


class Section(Spec):
    """A part of the settings."""

    model_config = Spec.model_config | {"use_attribute_docstrings": True}

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, data: Any) -> Any:
        # A heading whose entries are all commented out.
        return (
            {key: value for key, value in data.items() if value is not None}
            if isinstance(data, dict)
            else data
        )


class ConnectionIds(Section):
    """Ids of Airflow connections."""

    databricks: ConnId | None = None
    """The workspace. If set, names that are not mapped here are looked up in Unity Catalog."""
    storage: ConnId | None = None
    """Reaches locations and tables that name no connection of their own."""
    sql: ConnId | None = None
    """Runs sql_task locally, and the file of a sql_condition."""
    workspaces: dict[Text, ConnId] = {}
    """Other workspaces, by id, whose jobs a job_completion waits for."""
    smtp: ConnId = "smtp_default"
    """Sends mail."""
    mlflow: ConnId | None = None
    """The model registry. By default, the workspace's."""
    adf: ConnId = "azure_data_factory_default"
    """Runs pipelines that are still in Azure Data Factory."""


class Location(Section):
    """Where a path really is."""

    url: PlainName = AZURE_ACCOUNT
    """An fsspec URL, or a local folder. A storage account needs only its connection."""
    conn_id: ConnId | None = None
    """The connection that reaches it. By default, connections.storage."""
    queue: PlainName | None = None
    """The URL of an SQS or Azure Storage queue that receives this location's file events."""


class TableLocation(Section):
    """How to watch a table. Give one of url, catalog and sql_conn_id."""

    url: PlainName | None = None
    """Where a Delta table is stored."""
    conn_id: ConnId | None = None
    """The connection to its storage or its catalog."""
    catalog: PlainName | None = None
    """The name of a pyiceberg catalog."""
    identifier: PlainName | None = None
    """The table's name in that catalog or database, if it differs."""
    sql_conn_id: ConnId | None = None
    """A SQL connection that answers DESCRIBE HISTORY."""


class Pipeline(Section):
    """What an ADF pipeline is now. Give one of these."""

    adf: bool = False
    """It is still in the factory."""
    dag: str | None = None
    """The id of the Airflow DAG that replaces it."""
    job: str | None = None
    """The key of the job of this project that replaces it."""

    @model_validator(mode="after")
    def _one(self) -> Self:
        if [self.adf, bool(self.dag), bool(self.job)].count(True) != 1:
            raise ValueError('write "adf", {dag: DAG_ID} or {job: JOB_KEY}.')
        return self


class Factory(Section):
    """The factory that runs pipelines, where its connection does not say."""

    name: str | None = None
    """The factory's name."""
    resource_group: str | None = None
    """The Azure resource group that holds it."""


class Git(Section):
    """What ${bundle.git} gives, where the bundle is not deployed as a checkout."""

    branch: Text | None = None
    """The value of ${bundle.git.branch}."""
    commit: Text | None = None
    """The value of ${bundle.git.commit}."""
    origin_url: str | None = None
    """The value of ${bundle.git.origin_url}."""
    bundle_root_path: str | None = None
    """The bundle's folder within the repository."""


class Spark(Section):
    """Where local tasks get their Spark session. With neither warehouse nor conn_id, it is the worker's PySpark."""

    warehouse: PlainName | None = None
    """The folder or bucket URL that keeps tables, each at catalog/schema/table."""
    conn_id: ConnId | None = None
    """A Spark Connect server, in place of the engine that each task embeds."""
    catalog: str = "main"
    """The catalog in which a task starts."""


class JobSettings(Section):
    """Settings for one job, or one ADF trigger."""

    dag_id: str | None = Field(default=None, pattern=r"^[\w.-]+$", max_length=250)
    """The id of its DAG. By default, dag_id_prefix and the job's key."""
    skip: bool = False
    """Make no DAG for it."""
    manual: bool = False
    """Ignore its triggers, so that it can be unpaused for other jobs to run."""
    runner: Runner | None = None
    """Overrides the project's runner."""
    tasks: dict[str, TaskRunner] = {}
    """Runners, by task key."""
    cutover: Instant | None = None
    """Overrides the project's cutover."""
    dag: dict[str, Any] = {}
    """Further arguments for the DAG, such as default_args."""


class Settings(Section):
    """Settings for airflow-lakeflow-triggers. Relative paths start from this file's folder."""

    target: Text | None = None
    """The bundle target."""
    variables: dict[str, Any] = {}
    """Bundle variables, as with --var, and the results of lookups. For an ARM export, its parameters."""
    user: str | None = None
    """The user name behind ${workspace.current_user}."""
    git: Git = Git.model_construct()
    ids: dict[str, Text] = {}
    """Ids of deployed resources, by names like pipelines.bronze."""
    files: tuple[str, ...] = ()
    """Globs for loose job files, Jobs API exports and ADF files."""
    dag_id_prefix: str = Field(default="", pattern=r"^[\w.-]*$", max_length=100)
    """Goes before each job's key to make its DAG's id."""
    runner: Runner = LOCAL
    """local, databricks, databricks-tasks, or module:function."""
    runners: dict[str, TaskRunner] = {}
    """Runners, by task type."""
    python: str | None = None
    """The interpreter for local tasks, which may be as old as Python 3.11. By default, Airflow's."""
    install_libraries: bool = False
    """Install the libraries of local tasks into cached environments, instead of only checking for them."""
    spark: Spark = Spark.model_construct()
    git_root: str | None = None
    """The checkout that stands for a job's git_source. By default, the one that holds the job."""
    connections: ConnectionIds = ConnectionIds.model_construct()
    locations: dict[str, Annotated[Location, _shorthand("url")]] = {}
    """Where paths are, by /Volumes prefix, URL prefix or Azure storage account."""
    tables: dict[str, Annotated[TableLocation, _shorthand("url")]] = {}
    """How to watch tables, by three-part name."""
    workspace_paths: dict[str, str] = {}
    """Local folders, by workspace path prefix."""
    webhooks: dict[Text, ConnId] = {}
    """HTTP connections, by notification destination id."""
    pipelines: dict[
        str, Annotated[Pipeline, BeforeValidator(lambda each: {"adf": True} if each == "adf" else each)]
    ] = {}
    """What each ADF pipeline is now. "*" stands for the rest."""
    parameter_file: str | None = None
    """An ARM export's parameter file, where several lie beside it."""
    factory: Factory = Factory.model_construct()
    cutover: Instant | None = None
    """When Airflow takes over. The old product has handled the windows, times and changes up to it."""
    jobs: dict[str, Annotated[JobSettings, BeforeValidator(lambda each: each or {})]] = {}
    """Settings for single jobs or ADF triggers, by key."""

    def of_job(self, key: str) -> JobSettings:
        """Return one job's settings."""
        return self.jobs.get(key, _NO_JOB_SETTINGS)

    def runner_of(self, key: str) -> Runner:
        """Return a job's runner: its own, or else the project's."""
        return self.of_job(key).runner or self.runner

    def own_runner_of(self, key: str, task_key: str, task_type: str) -> Runner | None:
        """Return the runner that is set for a task or for its type, in place of its job's."""
        return self.of_job(key).tasks.get(task_key) or self.runners.get(task_type)

    def cutover_of(self, key: str) -> datetime | None:
        """Return when Airflow takes a job over: the job's own time, or else the project's."""
        return self.of_job(key).cutover or self.cutover

    def key_of(self, job_id: str) -> str | None:
        """Return the key of the job that an id stands for: a ``${...}`` reference to it, or its id under ``ids``."""
        names = [name for name, each in self.ids.items() if each == job_id and name.startswith("jobs.")]
        keys = _JOB_REFERENCE.findall(job_id) or [name.removeprefix("jobs.") for name in names]
        return keys[0] if keys else None

    def dag_id(self, key: str) -> str:
        """Return the id of a job's DAG."""
        return self.of_job(key).dag_id or self.dag_id_prefix + slug(key)


_NO_JOB_SETTINGS = JobSettings.model_construct()


def slug(name: str) -> str:
    """Return a name with only the characters that Airflow allows in an id."""
    return re.sub(r"[^\w.-]+|\.{2,}", "_", normalize("NFC", name.strip()))[:150]


def longest_prefix(path: str, prefixes: dict[str, Any]) -> tuple[str, str] | None:
    """Return the longest of the prefixes that is the path or a folder above it, and the rest of the path."""
    for prefix in sorted(prefixes, key=len, reverse=True):
        if f"{path}/".startswith(stem := prefix.rstrip("/") + "/"):
            return prefix, path[len(stem) :].strip("/")
    return None
