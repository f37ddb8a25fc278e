"""How many of a run's changes a job is told of, and how many fit into what Databricks is sent."""

import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.jobs.bundle.checks import templates_in
from airflow_lakeflow_triggers.jobs.bundle.draft import Draft
from airflow_lakeflow_triggers.jobs.model import Job
from airflow_lakeflow_triggers.jobs.plan import JobTrigger
from airflow_lakeflow_triggers.jobs.reading.tree import Map
from airflow_lakeflow_triggers.jobs.references import Names, find_references
from airflow_lakeflow_triggers.jobs.settings import EACH_TASK, WHOLE_JOB
from airflow_lakeflow_triggers.specs.data import DataTrigger

_LISTS = (("job", "trigger", "changes"), ("job", "trigger", "model", "updates"))

# Databricks allows a run's parameters this many characters, as JSON.
_LIMIT = 10_000
# The list is JSON inside a JSON string, so its quotes count twice. Other references grow too as they are filled in.
_USABLE_SHARE = 0.75
_SMALLEST = 100


def lists_changes(job: Map) -> bool:
    """Return whether a job refers to the list of its run's changes."""
    return _count((text for _, text in templates_in(job)), _LISTS) > 0


def fitted(trigger: JobTrigger, job: Job, draft: Draft) -> JobTrigger:
    """Return a trigger whose batches are small enough for Databricks to be given their list."""
    spec = trigger.spec
    if not isinstance(spec, DataTrigger) or spec.max_characters or not _may_reach_databricks(job, draft):
        return trigger
    parameters = {**job.defaults, **trigger.overrides}
    holders = [
        ("job", "parameters", *name.split(".")) for name, text in parameters.items() if _count([text], _LISTS)
    ]
    lists = (*_LISTS, *holders)
    shared = json.dumps(parameters)
    # A task is given the job's parameters beside its own, so each task's request must fit.
    rooms = []
    for task in job.tasks:
        own = json.dumps(task.work.model_dump(mode="json", include={task.work.type}, exclude_none=True))
        if copies := _count([shared, own], lists):
            rooms.append((_LIMIT - len(shared) - len(own)) * _USABLE_SHARE / copies)
    if not rooms:
        return trigger
    return replace(trigger, spec=spec.model_copy(update={"max_characters": max(int(min(rooms)), _SMALLEST)}))


def _may_reach_databricks(job: Job, draft: Draft) -> bool:
    settings, key = draft.settings, draft.entry.key
    runners = [
        settings.own_runner_of(key, task.task_key, task.work.type) or draft.runner for task in job.tasks
    ]
    if any(task.work.run_job_task for task in job.tasks):
        # The job that it runs is passed its parameters, and may have any of the project's runners.
        runners += [settings.runner, *settings.runners.values()]
        for other in settings.jobs.values():
            runners += [other.runner or settings.runner, *other.tasks.values()]
    return any(runner in (WHOLE_JOB, EACH_TASK) for runner in (draft.runner, *runners))


def _count(texts: Iterable[str], wanted: Collection[Names]) -> int:
    total = 0
    for text in texts:
        with suppress(DefinitionError):  # A wrong reference is reported with the others.
            total += sum(names in wanted for names in find_references(text))
    return total
