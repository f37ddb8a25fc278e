"""What must hold where a task starts another job of its project."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from airflow_lakeflow_triggers.jobs.findings import Finding
from airflow_lakeflow_triggers.jobs.plan import Plan, ProjectEntry, Step
from airflow_lakeflow_triggers.jobs.reading.report import Report
from airflow_lakeflow_triggers.jobs.reading.tree import Map
from airflow_lakeflow_triggers.jobs.references import Names, substitute
from airflow_lakeflow_triggers.jobs.settings import EACH_TASK, Settings
from airflow_lakeflow_triggers.jobs.task_types import DAG
from airflow_lakeflow_triggers.specs.base import suggest
from airflow_lakeflow_triggers.specs.completions import JobCompletion

_SECRET = re.compile(r"\{\{ *secrets/")


def check_pipeline_jobs(entries: list[ProjectEntry], settings: Settings, written: Map) -> None:
    """Report each trigger whose pipeline is said to be a job that is not loaded."""
    keys = {entry.key for entry in entries}
    for entry in entries:
        for task in entry.plan.job.tasks if entry.plan else ():
            if not (pipeline := task.adf_pipeline_task):
                break
            name = pipeline.name if pipeline.name in settings.pipelines else "*"
            job = settings.pipelines[name].job if name in settings.pipelines else None
            if job and job not in keys:
                others = keys - {entry.key}
                remedy = suggest(job, others) if others else "Add its file, or name a DAG with {dag: ID}."
                message = f'the pipeline "{pipeline.name}" is the job "{job}", which is not loaded. {remedy}'
                Report(entry.findings, entry.key).note("setting", written.at("pipelines", name), message)


def check_awaited_jobs(entry: ProjectEntry, by_dag: Mapping[str, ProjectEntry]) -> None:
    """Report each job that a ``job_completion`` looks for in the wrong place, where it would never complete."""
    report = Report(entry.findings, entry.key)
    for spec in (each.spec for each in entry.triggers if isinstance(each.spec, JobCompletion)):
        exported = {
            each.plan.deployed_id: each.key for each in by_dag.values() if each.plan and each.plan.steps
        }
        for dag_id in (each for each in spec.dag_ids if each not in by_dag):
            message = f'it waits for "{dag_id}", which is not in this project. It never runs unless that DAG exists.'
            report.note("warning", entry.place, message)
        for job_id in (str(each) for each in spec.job_ids if str(each) in exported):
            message = (
                f'it waits for the job {job_id} in Databricks, but that is "{exported[job_id]}", which now runs '
                "here. Give its id under ids in lakeflow.yml."
            )
            report.note("setting", entry.place, message, "ids", f"jobs.{exported[job_id]}", job_id)


def check_passed_secrets(entry: ProjectEntry, by_dag: Mapping[str, ProjectEntry]) -> None:
    """Report the secrets that a job passes to another DAG, which never searches a run's values for references."""
    for step, name, text in passed_secrets(entry):
        called = by_dag.get(str(step.target))
        child = called.plan if called else None
        if called and (child is None or all(each.runner == EACH_TASK for each in child.steps.values())):
            continue  # It does not run, or Databricks is given the reference.
        if child and text == child.job.defaults.get(name):
            continue  # A value that equals the default counts as not given.
        key, call = step.task.task_key, step.task.work.run_job_task
        is_wanted = child and call and (name in child.job.defaults or name in call.job_parameters)
        message = (
            f'the task "{key}" passes a secret in "{name}", and "{step.target}" would get only '
            "the reference's text. Make the reference that parameter's default in that job."
        )
        finding = Finding("setting" if is_wanted else "warning", entry.place, message)
        Report(entry.findings, entry.key).add(finding)
        if is_wanted and (plan := entry.plan):
            entry.plan = replace(plan, steps={**plan.steps, key: replace(step, problem=str(finding))})


def passed_secrets(entry: ProjectEntry) -> Iterator[tuple[Step, str, str]]:
    """Yield each step that passes a secret's reference to a DAG, with the parameter's name and text."""
    if (plan := entry.plan) is None:
        return
    for step in plan.steps.values():
        if step.runner == DAG and (call := step.task.work.run_job_task):
            passed = _passed(plan, call.job_parameters)
            yield from ((step, name, text) for name, text in passed if _SECRET.search(text))


def _passed(plan: Plan, own: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield the parameters that a task may pass on, with each trigger's overrides and with none."""
    for overrides in ({}, *(each.overrides for each in plan.triggers)):
        written = {**plan.job.defaults, **overrides}
        pushed = _filled(written, written)
        yield from {**_filled(own, pushed), **pushed}.items()


def _filled(texts: Mapping[str, str], parameters: Mapping[str, str]) -> dict[str, str]:
    def resolve(names: Names) -> object:
        if names[:2] == ("job", "parameters"):
            return parameters.get(".".join(names[2:]), "")
        return ... if names[0] == "secrets" else "?"

    return dict(substitute(texts, resolve))
