"""One attempt at one task: its parameters, and the value of each reference."""

import json
import logging
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from typing import Any

from airflow.sdk import Connection, Context, Variable
from airflow.sdk.log import mask_secret

from airflow_lakeflow_triggers.calendars.zones import plain
from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.internals.supervisor import task_states
from airflow_lakeflow_triggers.jobs.model import Task
from airflow_lakeflow_triggers.jobs.pipeline_definition import PipelineDefinition
from airflow_lakeflow_triggers.jobs.plan import Plan, Step
from airflow_lakeflow_triggers.jobs.references import TIME_PARTS, Names, substitute, to_text
from airflow_lakeflow_triggers.jobs.runners.cause import Cause
from airflow_lakeflow_triggers.jobs.task_types import find_code
from airflow_lakeflow_triggers.operators.chosen import CONF_KEY, has_chosen_changes

VALUES_KEY, OUTPUT_KEY, TRIES_KEY = "values", "return_value", "execution_count"

WITHHELD = "[secret withheld]"
"""What stands for a secret in a stored output or task value."""

_RESULT_STATES = {"skipped": "excluded", "removed": "excluded"}


class TaskCall:
    """
    What a runner is given. A runner of your own is a function of this, whose result is the task's output.

    :ivar task: The task, as its job defines it.
    :ivar context: Airflow's task context.
    :ivar values: Task values to leave for later tasks. Add to it.
    """

    def __init__(self, plan: Plan, step: Step | None, context: Context, item: Any = None) -> None:
        self.plan = plan
        self.context = context
        self.values: dict[str, Any] = {}
        self.log = logging.getLogger("airflow.task")
        self._step = step
        self._item = item
        self._ti: Any = context["ti"]
        self._run: Any = context["dag_run"]

    @property
    def step(self) -> Step:
        """How the task is run."""
        assert self._step is not None
        return self._step

    @property
    def task(self) -> Task:
        return self.step.task.work

    @property
    def target(self) -> str:
        """The path of the task's code, as its file gives it."""
        return (self._step and self._step.target) or ""

    @property
    def request(self) -> Mapping[str, Any]:
        """What ``databricks-tasks`` submits, before its references are filled in."""
        return (self._step and self._step.request) or {}

    @property
    def code(self) -> str:
        """The task's file or folder on this machine."""
        if not (found := find_code(self.target, self.task.type)):
            raise LakeflowError(
                f"{self.target} does not exist on this worker. Deploy it with the job's files."
            )
        return str(found)

    @property
    def pipeline(self) -> PipelineDefinition:
        """The pipeline of a ``pipeline_task``, as its bundle defines it."""
        if not (self._step and self._step.pipeline):
            raise LakeflowError(
                "The bundle defines no pipeline for this task. If pipeline_id is that of a deployed one, "
                'give it under ids in lakeflow.yml, as "pipelines.KEY".'
            )
        return self._step.pipeline

    @cached_property
    def cause(self) -> Cause:
        """What started the run."""
        return Cause(self.plan, self.context)

    @cached_property
    def _conf(self) -> dict[str, Any]:
        """The parameters that the run was given."""
        conf = dict(self._run.conf or {})
        if has_chosen_changes(self.context):
            del conf[CONF_KEY]
        return conf

    @cached_property
    def templates(self) -> dict[str, str]:
        """The job parameters that the run did not set itself, before their references are filled in."""
        conf, defaults = self._conf, self.plan.job.defaults
        written = {**defaults, **(self.cause.trigger.overrides if self.cause.trigger else {})}
        # The trigger form sends every default back as if it had been typed.
        return {
            name: text
            for name, text in written.items()
            if conf.get(name, defaults.get(name)) == defaults.get(name)
        }

    def job_parameters(self, *, secrets: bool = True) -> dict[str, str]:
        """Return the job's parameters. What a run was given is data, and is never searched for references."""
        return {name: self.parameter(name, secrets=secrets) for name in self.parameter_names}

    @property
    def parameter_names(self) -> list[str]:
        """The names of the job's parameters, the run's own included."""
        return list({**self.plan.job.defaults, **self.templates, **self._conf})

    def parameter(self, name: str, *, secrets: bool = True) -> str:
        """Return one of the job's parameters."""
        return self._parameter(name, secrets, ())

    def parameters(self, own: Mapping[str, str], *, secrets: bool = True) -> dict[str, str]:
        """Return a task's key-value parameters, where the job's beat its own."""
        pushed = self.job_parameters(secrets=secrets)
        return {
            **self.fill({key: each for key, each in own.items() if key not in pushed}, secrets=secrets),
            **pushed,
        }

    def fill(self, value: Any, *, secrets: bool = True) -> Any:
        """Return a value with its references filled in. Without ``secrets``, those are left for Databricks."""
        return substitute(value, lambda names: self._resolve(names, secrets, ()))

    def secret(self, scope: str, key: str) -> str:
        """Return the Airflow variable ``scope__key``, masked in logs."""
        value = Variable.get(f"{scope}__{key}", default=None)
        if value is None:
            raise LakeflowError(
                f'The secret {scope}/{key} is not set. Add the Airflow variable "{scope}__{key}".'
            )
        mask_secret(value)
        return str(value)

    def task_values(self, task_key: str) -> dict[str, Any]:
        """Return the values that an earlier task set. After a for-each, each is a list."""
        task = self._task(task_key)
        found = self._ti.xcom_pull(task_ids=task.task_key, key=VALUES_KEY)
        if not task.for_each_task:
            return dict(found or {})
        each = [found] if isinstance(found, dict) else list(found or ())
        return {
            name: [values.get(name) for values in each]
            for name in {name for values in each for name in values}
        }

    def task_value(self, task_key: str, key: str, default: Any = None) -> Any:
        """Return one value that an earlier task set, or else ``default`` if there is one."""
        found = self.task_values(task_key)
        if key not in found and default is not None:
            return default
        return _descend(found, [key], f'The values of "{task_key}"')

    def _task(self, key: str) -> Task:
        found = self.plan.job.by_key.get(key) or next(
            (t for t in self.plan.job.tasks if t.work.task_key == key), None
        )
        if found is None:
            raise LakeflowError(f'The job has no task "{key}".')
        return found

    def _parameter(self, name: str, secrets: bool, trail: tuple[str, ...]) -> str:
        if name in trail:
            raise LakeflowError(f"Job parameters refer to each other: {' -> '.join((*trail, name))}.")
        if name in self.templates:
            return str(
                substitute(self.templates[name], lambda names: self._resolve(names, secrets, (*trail, name)))
            )
        if name not in self._conf:
            raise LakeflowError(f'The job has no parameter "{name}". Declare it, or pass it to the run.')
        return to_text(self._conf[name])

    def _resolve(self, names: Names, secrets: bool, trail: tuple[str, ...]) -> object:
        match names:
            case ("secrets", scope, key):
                return self.secret(scope, key) if secrets else ...
            case ("task", *_) if self._step is None:
                return ...  # Databricks runs the job as a whole, and knows its tasks.
            case ("job", "parameters", *name):
                return self._parameter(".".join(name), secrets, trail)
            case ("job", "trigger", *rest):
                return self.cause.resolve(rest)
            case ("backfill", part):
                return TIME_PARTS[part](self.cause.logical_time)
            case ("job" | "task" as owner, "start_time", part):
                started: datetime = (self._run if owner == "job" else self._ti).start_date
                return TIME_PARTS[part](plain(started or self._run.run_after))
            case ("input", *path):
                return _descend(self._item, path, "The input")
            case ("tasks", key, *rest):
                return self._of_task(self._task(key), rest)
            case ("workspace", part):
                connection = Connection.get(self.plan.databricks_conn_id)
                if part == "url":
                    return connection.host
                return _descend(connection.extra_dejson, ["workspace_id"], "The connection")
        return {
            ("job", "id"): self.plan.dag_id,
            ("job", "name"): self.plan.job.name or self.plan.key,
            ("job", "run_id"): self._run.run_id,
            ("job", "repair_count"): self._run.clear_number,
            ("task", "name"): self._step and self.task.task_key,
            ("task", "run_id"): str(self._ti.id),
            ("task", "execution_count"): self._ti.try_number,
            ("task", "retry_count"): self._ti.try_number - 1,
            ("task", "notebook_path"): self.target,
        }[names[0], names[1]]

    def _of_task(self, task: Task, names: list[str]) -> object:
        key = task.task_key
        match names:
            case ["values", *path]:
                return _descend(self.task_values(key), path, f'The values of "{key}"')
            case ["output", *path]:
                return _descend(
                    self._ti.xcom_pull(task_ids=key, key=OUTPUT_KEY), path, f'The output of "{key}"'
                )
            case ["notebook_path"]:
                return self.plan.steps[key].target or ""
            case ["run_id"]:
                return f"{self._run.run_id}/{key}"
            case ["execution_count"]:
                return self._ti.xcom_pull(task_ids=key, key=TRIES_KEY) or 1
        states = set(task_states(self._run.dag_id, self._run.run_id, [key]).values())
        # The instances of a for-each may differ, and then the worst one speaks for it.
        ranked = [each for each in ("failed", "upstream_failed", "success") if each in states]
        state = ranked[0] if ranked else str(next(iter(states), ""))
        if names == ["error_code"]:
            return "RunExecutionError" if state == "failed" else ""
        return _RESULT_STATES.get(state, state)


def _descend(value: Any, path: list[str], what: str) -> Any:
    for name in path:
        if not isinstance(value, Mapping) or name not in value:
            known = f" There are: {', '.join(value)}." if isinstance(value, Mapping) and value else ""
            raise LakeflowError(f'{what}: "{name}" was not set.{known}')
        value = value[name]
    if WITHHELD in json.dumps(value):
        raise LakeflowError(
            f'{what}: "{".".join(path)}" held a secret, which is not stored. Read the secret in the task that '
            "needs it. If the match is by chance, that text is too plain to be a secret: make it a parameter."
        )
    return value


def as_json(value: Any) -> Any:
    """Return a value as plain JSON, with what JSON lacks written as text."""
    return json.loads(json.dumps(value, default=str), parse_constant=str)
