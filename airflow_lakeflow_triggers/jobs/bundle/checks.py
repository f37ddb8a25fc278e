"""What a job must satisfy beyond the shape of its fields."""

import json
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import get_args

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.jobs.bundle.draft import Draft
from airflow_lakeflow_triggers.jobs.findings import FindingError
from airflow_lakeflow_triggers.jobs.model import ADF_PIPELINE, TASK_TYPES, Event, Job, Runnable, Task
from airflow_lakeflow_triggers.jobs.reading.tree import Keys, Map, strings
from airflow_lakeflow_triggers.jobs.references import Names, find_references
from airflow_lakeflow_triggers.jobs.settings import LOCAL, WHOLE_JOB
from airflow_lakeflow_triggers.specs.base import suggest
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.specs.windows import TumblingWindow

References = dict[int, list[tuple[Keys, Names]]]
"""The references in each task, by the task's position, with where each is."""


def check_graph(job: Job, node: Map) -> None:
    """Refuse tasks without one type, edges to nowhere, and cycles."""
    seen: set[str] = set()
    in_order = True
    for index, task in enumerate(job.tasks):
        at: Keys = ("tasks", index)
        if task.task_key in seen:
            raise FindingError(node.at(*at), f'two tasks have the key "{task.task_key}". Rename one.')
        _check_type(task, node, at)
        if task.for_each_task:
            _check_for_each(task, node, (*at, "for_each_task"))
        for number, edge in enumerate(task.depends_on):
            in_order = in_order and edge.task_key in seen
            if edge.task_key not in job.by_key:
                message = f'"{task.task_key}" depends on "{edge.task_key}", which is not a task.'
                raise FindingError(
                    node.at(*at, "depends_on", number), f"{message} {suggest(edge.task_key, job.by_key)}"
                )
            if edge.outcome and not job.by_key[edge.task_key].condition_task:
                message = (
                    f'"{edge.task_key}" is not a condition_task, so it has no outcome. Remove the outcome.'
                )
                raise FindingError(node.at(*at, "depends_on", number), message)
        seen.add(task.task_key)
    if not in_order:
        try:
            TopologicalSorter(
                {t.task_key: [edge.task_key for edge in t.depends_on] for t in job.tasks}
            ).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            place = node.at("tasks", list(job.by_key).index(cycle[0]), "depends_on")
            raise FindingError(
                place, f"tasks wait for each other: {' -> '.join(cycle)}. Remove one edge."
            ) from None


def _check_type(task: Task, node: Map, at: Keys) -> None:
    if len(types := task.types) > 1:
        raise FindingError(node.at(*at), f'the task "{task.task_key}" has {" and ".join(types)}. Keep one.')
    if not types or types == [ADF_PIPELINE]:
        guess = next((name for name in task.model_extra or () if name not in task.passed), "")
        remedy = suggest(guess, TASK_TYPES - {ADF_PIPELINE})
        raise FindingError(node.at(*at, guess), f'the task "{task.task_key}" has no known type. {remedy}')


def _check_for_each(task: Task, node: Map, at: Keys) -> None:
    assert task.for_each_task is not None
    _check_type(task.work, node, (*at, "task"))
    if task.work.for_each_task:
        raise FindingError(node.at(*at, "task"), "a for_each_task cannot hold another. Use a run_job_task.")
    inputs = task.for_each_task.inputs
    if "{{" not in inputs and "${" not in inputs:
        try:
            is_list = isinstance(json.loads(inputs), list)
        except ValueError, RecursionError:
            is_list = False
        if not is_list:
            raise FindingError(
                node.at(*at, "inputs"), 'inputs must be a JSON array in quotes, like \'["a", "b"]\'.'
            )


def templates_in(job: Map) -> Iterator[tuple[Keys, str]]:
    """Yield the texts of a job in which references are filled in. Its name and its prose are left as they are."""
    for keys, text in strings(job, "{{"):
        is_prose = keys[-1] == "description" and not any(str(key).endswith("parameters") for key in keys)
        if not is_prose and keys[0] not in ("name", "tags"):
            yield keys, text


def check_references(job: Job, draft: Draft) -> References:
    """Refuse references that can have no value."""
    found: References = defaultdict(list)
    for keys, text in templates_in(draft.node):
        index = int(keys[1]) if keys[0] == "tasks" else None
        try:
            for names in find_references(text):
                _check_reference(names, job, None if index is None else job.tasks[index], keys, draft)
                if index is not None:
                    found[index].append((keys, names))
        except DefinitionError as error:
            draft.report.note("invalid", draft.node.at(*keys), str(error))
    return found


def _check_reference(names: Names, job: Job, task: Task | None, keys: Keys, draft: Draft) -> None:
    written = "{{" + ".".join(names) + "}}"
    if names[:2] == ("job", "parameters") and ".".join(names[2:]) not in job.defaults:
        # Not invalid: a run may be given parameters that the job does not declare.
        remedy = suggest(names[2], job.defaults) if job.defaults else "Declare it under parameters."
        draft.report.note(
            "warning",
            draft.node.at(*keys),
            f"{written} is not a parameter, so each run must pass it. {remedy}",
        )
    is_unknown = names[0] == "tasks" and names[1] not in job.by_key
    if is_unknown and task and all(each.work.task_key != names[1] for each in job.tasks):
        raise DefinitionError(f"{written} names no task. {suggest(names[1], job.by_key)}")
    if names[0] == "input" and "for_each_task" not in keys:
        raise DefinitionError(f"{written} has a value only inside a for_each_task.")
    if names[0] == "secrets" and keys[2:] == ("for_each_task", "inputs") and draft.runner == LOCAL:
        message = "a secret among the inputs arrives as the reference's text. Give it to the nested task."
        draft.report.note("warning", draft.node.at(*keys), message)
    others = [each for each in draft.entry.triggers if not isinstance(each.spec, TumblingWindow)]
    if others and names[:3] == ("job", "trigger", "tumbling_window"):
        raise DefinitionError(f"{written} has a value only in a job with a tumbling_window trigger.")
    if task and draft.runner == WHOLE_JOB and (names[0] == "backfill" or names[:2] == ("job", "trigger")):
        message = f"Databricks cannot fill in {written} when Airflow starts the run. Make it a job parameter's default."
        draft.report.note("setting", draft.node.at(*keys), message)
        draft.report.blocked = True


def check_notifications(job: Job, draft: Draft) -> None:
    """Report notifications and limits that would not take effect."""
    report, node = draft.report, draft.node
    if not job.queue.enabled and any(isinstance(each.spec, DataTrigger) for each in draft.entry.triggers):
        report.note(
            "warning",
            node.at("queue"),
            "runs that data starts are never skipped: their changes wait instead.",
        )
    if draft.runner == WHOLE_JOB:
        if job.max_retries:
            message = "Databricks runs this job, and ignores a job's max_retries. Put it on the tasks."
            report.note("warning", node.at("max_retries"), message)
        return  # Databricks sends them.
    owners: list[tuple[Keys, Runnable]] = [
        ((), job),
        *((("tasks", n), task) for n, task in enumerate(job.tasks)),
    ]
    for at, owner in owners:
        if isinstance(owner, Task) and owner.for_each_task:
            nested = (*at, "for_each_task", "task")
            owners.append((nested, owner.work))
            if owner.work.warn_after is not None:
                message = (
                    "a nested task's duration is not checked. Move the rule to the for_each_task or the job."
                )
                report.note("warning", node.at(*nested, "health"), message)
            if owner.notifies("on_success"):
                message = "a for_each_task sends no on_success. Move it to the nested task or the job."
                report.note("warning", node.at(*at), message)
        for event in get_args(Event) if owner.webhook_notifications else ():
            for destination in owner.webhooks(event):
                if destination not in draft.settings.webhooks:
                    message = (
                        f'the destination "{destination}" is not called. '
                        "Give it a connection under webhooks in lakeflow.yml."
                    )
                    report.note(
                        "setting",
                        node.at(*at, "webhook_notifications", event),
                        message,
                        "webhooks",
                        destination,
                        "http_default",
                    )
        for rule in owner.health.rules if owner.health else ():
            if rule.metric != "RUN_DURATION_SECONDS":
                report.note(
                    "warning",
                    node.at(*at, "health"),
                    f"only Databricks can measure {rule.metric}. It is not checked.",
                )
