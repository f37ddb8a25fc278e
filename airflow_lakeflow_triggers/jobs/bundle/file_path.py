"""What ``${workspace.file_path}`` is in each field of a job: the bundle's own folder, or the deployed one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from airflow_lakeflow_triggers.jobs.bundle.config import Config
from airflow_lakeflow_triggers.jobs.model import TASK_TYPES, as_text
from airflow_lakeflow_triggers.jobs.reading.report import Report
from airflow_lakeflow_triggers.jobs.reading.tree import Keys, Map
from airflow_lakeflow_triggers.jobs.settings import LOCAL, WHOLE_JOB, Settings
from airflow_lakeflow_triggers.jobs.task_types import CODE_FIELDS

_GIVEN_TO_TASKS = {"parameters", "job_parameters", "environment_variables", "spark_env_vars"}
_GIVEN_NOTHING = ("condition_task", "pipeline_task")


@dataclass
class LocalFiles:
    """Gives the bundle's folder for a field that is used on the worker, and else ``None``."""

    key: str
    written: Map
    config: Config
    settings: Settings
    report: Report

    def __call__(self, keys: Keys) -> str | None:
        return str(self.config.sync_root) if self._is_local(keys) else None

    def _is_local(self, keys: Keys) -> bool:
        runner = self.settings.runner_of(self.key)
        by_job = runner == LOCAL
        if runner == WHOLE_JOB or not (self.settings.runners or self.settings.of_job(self.key).tasks):
            return by_job
        if keys[0] == "tasks" and keys[1:] and keys[1] in self._tasks:
            kind, is_local = self._tasks[keys[1]]
            code = (kind, *CODE_FIELDS.get(kind, ()))
            # Code in the bundle is found here first, and then named as its runner reaches it.
            return is_local or (by_job and keys[-len(code) :] == code)
        if _GIVEN_TO_TASKS.isdisjoint(keys):
            return by_job and keys[0] not in ("job_clusters", "environments")
        sides = {is_local for kind, is_local in self._tasks.values() if kind not in _GIVEN_NOTHING}
        if len(sides) > 1:
            message = (
                f"${{workspace.file_path}} is the {'local' if by_job else 'deployed'} folder here, "
                "but only some tasks run locally. Move it to each task that needs it."
            )
            self.report.note("warning", self.written.at(*keys), message)
        return sides.pop() if len(sides) == 1 else by_job

    @cached_property
    def _tasks(self) -> dict[str | int, tuple[str, bool]]:
        """Each task's type and whether it runs locally, by position. A variable may hold any part of a task."""
        tasks = self.config.interpolator().resolve(self.written.get("tasks"), self.written.at("tasks"))
        found: dict[str | int, tuple[str, bool]] = {}
        for index, task in enumerate(tasks if isinstance(tasks, list) else ()):
            if kind := _type_of(task):
                own = self.settings.own_runner_of(self.key, str(as_text(task.get("task_key"))), kind)
                found[index] = kind, (own or self.settings.runner_of(self.key)) == LOCAL
        return found


def _type_of(task: Any) -> str | None:
    if not isinstance(task, dict):
        return None
    nested = task.get("for_each_task")
    return (
        _type_of(nested.get("task"))
        if isinstance(nested, dict)
        else min(TASK_TYPES & task.keys(), default=None)
    )
