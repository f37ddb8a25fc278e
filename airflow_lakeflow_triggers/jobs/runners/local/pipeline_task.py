"""Runs a ``pipeline_task`` on the worker."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from airflow_lakeflow_triggers.jobs.model import Task
from airflow_lakeflow_triggers.jobs.pipeline_definition import PipelineDefinition
from airflow_lakeflow_triggers.jobs.runners.call import TaskCall
from airflow_lakeflow_triggers.jobs.runners.local.notebooks import (
    cells_in_own_language,
    pip_lines,
    read_notebook,
)
from airflow_lakeflow_triggers.jobs.runners.local.python import run_python
from airflow_lakeflow_triggers.jobs.runtime.pipelines.request import Passage, UpdateRequest


def run_pipeline_task(call: TaskCall) -> None:
    """Update the task's pipeline, in a process of its own."""
    pipeline = call.pipeline
    request = update_request(call.task, pipeline, call.fill)
    folder = pipeline.root_path or pipeline.sources[0].parent
    run_python(
        call,
        "pipelines.update:run_pipeline",
        str(folder),
        pip_lines=pip_lines_of(pipeline),
        request=asdict(request),
    )


def pip_lines_of(pipeline: PipelineDefinition) -> list[str]:
    """Return what a pipeline's notebooks install with ``%pip``."""
    return pip_lines(cell for file in pipeline.sources for cell in read_notebook(file, lambda path: path))


def update_request(work: Task, pipeline: PipelineDefinition, fill: Callable[[Any], Any]) -> UpdateRequest:
    """Return what a task asks of its pipeline. ``fill`` fills in references."""
    task = work.pipeline_task
    assert task is not None
    assert pipeline.schema is not None
    return UpdateRequest(
        key=pipeline.key,
        catalog=pipeline.catalog,
        schema=pipeline.schema,
        configuration=fill(dict(pipeline.configuration)),
        passages=[
            Passage(str(file), *cell) for file in pipeline.sources for cell in cells_in_own_language(file)
        ],
        full_refresh=task.full_refresh,
        refresh_selection=fill(task.extra("refresh_selection") or []),
        full_refresh_selection=fill(task.extra("full_refresh_selection") or []),
    )
