"""
What the ``databricks-tasks`` runner submits for a task: the task as the Databricks CLI would deploy it.

The ``{{...}}`` references are left for the run to fill in.
"""

import json
import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from airflow_lakeflow_triggers.jobs.bundle.clusters import deployed_cluster
from airflow_lakeflow_triggers.jobs.bundle.draft import Draft
from airflow_lakeflow_triggers.jobs.findings import FindingError, Place
from airflow_lakeflow_triggers.jobs.model import Job, Task
from airflow_lakeflow_triggers.jobs.reading.tree import Keys, Map, strings
from airflow_lakeflow_triggers.jobs.settings import WHOLE_JOB
from airflow_lakeflow_triggers.jobs.task_types import CODE_FIELDS

# Airflow does these itself.
_NOT_SUBMITTED = {
    "depends_on", "run_if", "disabled", "max_retries", "min_retry_interval_millis", "retry_on_timeout", "health",
    "email_notifications", "webhook_notifications", "notification_settings", "description",
}  # fmt: skip
_FROM_THE_JOB = ("git_source", "performance_target", "duration_target", "budget_policy_id", "usage_policy_id")
# Lists of the job from which a task names one entry, and the field that names it.
_NAMED_BY_TASKS = {"environments": "environment_key", "environment_variables": "environment_variables_key"}
_COMPUTE = ("new_cluster", "existing_cluster_id", "job_cluster_key", "environment_key")
_PRINCIPALS = ("user_name", "service_principal_name", "group_name")
_JOB_LEVELS = {"CAN_RUN": "CAN_MANAGE_RUN"}

# Fields beside a task's code that name a file of the bundle, without their positions in lists.
_FILE_FIELDS = {
    ("libraries", "requirements"),
    ("alert_task", "workspace_path"),
    ("ai_runtime_task", "deployments", "command_path"),
    ("spec", "files"),
    ("spec", "project_environment"),
}
# Those that name a file which a deployment builds, or uploads to a place of its own.
_ARTIFACT_FIELDS = {("libraries", "whl"), ("libraries", "jar")}
# The workspace drops it.
_NOTEBOOK_EXTENSION = re.compile(r"\.(?:py|ipynb|sql|scala|r)$", re.IGNORECASE)
_LOCAL_DEPENDENCY = re.compile(r"^\.|^-[er] \.|\.(?:whl|txt|zip|gz)$")


class OneTimeRuns:
    """Words the request for each of one job's tasks."""

    def __init__(self, job: Job, draft: Draft) -> None:
        self._job, self._draft = job, draft
        self._interpolator = draft.config.interpolator()

    def request(self, work: Task, at: Keys) -> dict[str, Any]:
        """
        Return the body of ``runs/submit``, or raise why there can be none.

        :param at: The keys that lead to the task.
        """
        job = self._job
        task = self._with_compute(_written_fields(work), at)
        self._place_files(task, at)
        self._place_code(task, work, at)
        request = {
            "run_name": f"{job.name or self._draft.entry.key}: {work.task_key}",
            "tasks": [task],
            "run_as": self._run_as,
            "access_control_list": self._access,
            **{name: job.extra(name) for name in _FROM_THE_JOB},
            **{name: self._named(name, key, task, at) for name, key in _NAMED_BY_TASKS.items()},
        }
        request = {name: value for name, value in request.items() if value}
        self._refuse_gaps(request, at)
        return request

    def _refuse_gaps(self, request: dict[str, Any], at: Keys) -> None:
        """Refuse a request that holds a reference without a value."""
        sent = json.dumps({**request, "run_name": ""}, ensure_ascii=False)
        self._draft.config.budget.spend(self._draft.node.at(*at), 0, len(sent))
        near = [gap for gap in self._draft.gaps if gap.keys[0] != "tasks" or gap.keys[:2] == at[:2]]
        needed = {gap.reference: gap for gap in (*near, *self._interpolator.gaps) if gap.reference in sent}
        self._draft.report.raise_all([gap.error for gap in needed.values()])

    def _of_the_bundle(self, key: str) -> list[Map]:
        """Return what each of the bundle's layers says under a key, resolved, as a mapping of that key."""
        found = []
        for layer in [] if self._draft.exported else self._draft.config.layers:
            if key in layer:
                resolved = Map(layer.at(key))
                resolved.put(key, self._interpolator.resolve(layer[key], resolved.place))
                found.append(resolved)
        return found

    @cached_property
    def _run_as(self) -> Any:
        """The job's own identity, or else the target's, or else the bundle's. They are never merged."""
        holders = [each for each in (*self._of_the_bundle("run_as"), self._draft.node) if "run_as" in each]
        if not holders:
            return None
        written = holders[-1]["run_as"]
        if isinstance(written, str) and "${" in written:
            return written  # Reported with the other references that have no value.
        identity = _principal(holders[-1].section("run_as"))
        if len(identity) != 1:
            raise FindingError(
                holders[-1].at("run_as"), f"run_as needs exactly one of {', '.join(_PRINCIPALS)}."
            )
        return identity

    @cached_property
    def _access(self) -> list[dict[str, Any]]:
        """The job's own permissions, and then the bundle's for those whom the job does not name."""
        node = self._draft.node
        own = [*node.sections("permissions"), *node.sections("access_control_list")]
        shared = [
            each for layer in self._of_the_bundle("permissions") for each in layer.sections("permissions")
        ]
        named = list(map(_principal, own))
        access = []
        for grant in (*own, *(each for each in shared if _principal(each) not in named)):
            level = str(grant.get("level") or grant.get("permission_level") or "")
            if not level or len(_principal(grant)) != 1:
                raise FindingError(
                    grant.place, f"a permission needs a level, and one of {', '.join(_PRINCIPALS)}."
                )
            access.append({**_principal(grant), "permission_level": _JOB_LEVELS.get(level, level)})
        return access

    @cached_property
    def _cluster_override(self) -> Any:
        written = None if self._draft.exported else self._draft.config.cluster_id
        return written and self._interpolator.resolve(*written)

    def _with_compute(self, task: dict[str, Any], at: Keys) -> dict[str, Any]:
        """Return a task with the cluster that it runs on written out. A one-time run has no shared ones."""
        if self._cluster_override and task.keys() & _COMPUTE:
            others = {name: value for name, value in task.items() if name not in _COMPUTE}
            return {**others, "existing_cluster_id": str(self._cluster_override)}
        if "job_cluster_key" in task:
            _, shared = self._entry("job_clusters", "job_cluster_key", task.pop("job_cluster_key"), at)
            if not shared.get("new_cluster"):
                kind = next((name for name in shared if name != "job_cluster_key"), "no new_cluster")
                message = f"a task that is submitted by itself cannot use a job cluster with {kind}."
                raise self._needs_whole_job(shared.at(kind), message)
            task["new_cluster"] = shared["new_cluster"]
        if isinstance(task.get("new_cluster"), dict):
            task["new_cluster"] = deployed_cluster(task["new_cluster"], self._job.tags)
        return task

    def _entry(self, section: str, key: str, wanted: object, at: Keys) -> tuple[int, Map]:
        """Return the entry of one of the job's lists that a task names, and its position."""
        for gap in self._draft.gaps:
            if gap.keys in ((section,), (*at, key)):
                raise gap.error
        for index, entry in enumerate(self._draft.node.sections(section)):
            if str(entry.get(key)) == str(wanted):
                return index, entry
        raise FindingError(
            self._draft.node.at(*at, key), f'"{wanted}" is not among the job\'s {section}. Add it.'
        )

    def _named(self, section: str, key: str, task: dict[str, Any], at: Keys) -> list[dict[str, Any]]:
        if key not in task:
            return []
        index, written = self._entry(section, key, task[key], at)
        entry = json.loads(json.dumps(written))  # A plain copy, as other tasks share it.
        self._place_files(entry, (section, index))
        return [entry]

    def _place_files(self, part: dict[str, Any], at: Keys) -> None:
        """Name each of the bundle's files in a task or an environment as the workspace has it."""
        for keys, text in list(strings(part, "")):
            field = tuple(key for key in keys if isinstance(key, str))
            is_dependency = field == ("spec", "dependencies") and _LOCAL_DEPENDENCY.search(text)
            if field in _FILE_FIELDS and self._is_in_bundle(text):
                _holder(part, keys)[keys[-1]] = self._deployed(text, self._draft.node.at(*at, *keys))
            elif (field in _ARTIFACT_FIELDS or is_dependency) and self._is_in_bundle(text.rpartition(" ")[2]):
                place = self._draft.node.at(*at, *keys)
                raise self._needs_whole_job(
                    place, f"only a deployment knows where {text} goes.", "a workspace path"
                )

    def _place_code(self, task: dict[str, Any], work: Task, at: Keys) -> None:
        if work.type not in CODE_FIELDS or (work.sql_task and not work.sql_task.file):
            return
        keys = (work.type, *CODE_FIELDS[work.type])
        holder = _holder(task, keys)
        path = holder.get(keys[-1], ".")
        if self._job.takes_from_git(holder.get("source")):
            holder["source"] = "GIT"  # The API would look for a Python file in the workspace.
        elif self._is_in_bundle(path):
            deployed = self._deployed(path, self._draft.node.at(*at, *keys))
            holder[keys[-1]] = _NOTEBOOK_EXTENSION.sub("", deployed) if work.notebook_task else deployed

    def _is_in_bundle(self, path: str) -> bool:
        is_relative = not path.startswith(("/", "${", "{{")) and ":" not in path
        return is_relative or f"{path}/".startswith(f"{self._draft.config.sync_root}/")

    def _deployed(self, path: str, place: Place) -> str:
        config = self._draft.config
        if config.experimental.get("immutable_folder"):
            raise self._needs_whole_job(
                place, "with immutable_folder, only a deployment knows where this file is."
            )
        local = Path(os.path.normpath(place.file.parent / path))
        if not local.is_relative_to(config.sync_root):
            message = "this file is outside the bundle, so it is not deployed. Add its folder to sync.paths."
            raise FindingError(place, message, "setting")
        base = self._interpolator.resolve("${workspace.file_path}", place)
        return f"{base}/{local.relative_to(config.sync_root).as_posix()}".removesuffix("/.")

    def _needs_whole_job(self, place: Place, problem: str, alternative: str = "") -> FindingError:
        remedy = f"Use the {WHOLE_JOB} runner" + (f", or {alternative}" if alternative else "")
        return FindingError(
            place, f"{problem} {remedy}.", "setting", ("jobs", self._draft.entry.key, "runner", WHOLE_JOB)
        )


def submitted_code(request: dict[str, Any], work: Task) -> str | None:
    """Return the path of a task's code, as a request names it."""
    value = request["tasks"][0][work.type]
    for key in CODE_FIELDS.get(work.type, ()):
        value = value.get(key, {})
    return value if isinstance(value, str) else None


def _written_fields(task: Task) -> dict[str, Any]:
    """Return what was written for Databricks, less the blank and the unknown fields, which the CLI drops too."""
    fields = task.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    for keys, _ in task.unknown_fields():
        _holder(fields, keys).pop(keys[-1], None)
    return {name: value for name, value in fields.items() if name not in _NOT_SUBMITTED and value != ""}


def _holder(value: Any, keys: Keys) -> Any:
    """Return what holds the last of some keys."""
    for key in keys[:-1]:
        value = value[key]
    return value


def _principal(grant: Map) -> dict[str, Any]:
    return {name: grant[name] for name in _PRINCIPALS if grant.get(name)}
