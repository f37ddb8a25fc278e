"""What ``check``, ``init`` and ``next`` share: a project, with the findings that depend on today and this machine."""

import os
from argparse import Namespace
from dataclasses import replace
from datetime import MAXYEAR, datetime
from itertools import islice, takewhile
from pathlib import Path

from airflow.sdk import Connection

from airflow_lakeflow_triggers.calendars.quartz import parse_quartz
from airflow_lakeflow_triggers.calendars.zones import find_zone, utc_now
from airflow_lakeflow_triggers.cli.output import parse_pairs
from airflow_lakeflow_triggers.hooks.adf import settings_of
from airflow_lakeflow_triggers.jobs.findings import Finding, Place
from airflow_lakeflow_triggers.jobs.plan import Plan, Project, ProjectEntry
from airflow_lakeflow_triggers.jobs.project import read_project
from airflow_lakeflow_triggers.jobs.reading.report import Report
from airflow_lakeflow_triggers.jobs.runners.local.obstacles import find_local_obstacles
from airflow_lakeflow_triggers.jobs.settings import LOCAL
from airflow_lakeflow_triggers.jobs.task_types import ADF
from airflow_lakeflow_triggers.specs.base import TriggerSpec
from airflow_lakeflow_triggers.specs.clock import ClockTrigger, Cron
from airflow_lakeflow_triggers.specs.windows import TumblingWindow


def open_project(args: Namespace) -> Project:
    """Read the project that the arguments name."""
    project = read_project(args.path, {"target": args.target, "variables": parse_pairs(args.var, "--var")})
    for entry in project.entries:
        report = Report(entry.findings, entry.key)
        if entry.plan:
            _check_it_can_fire(entry, entry.plan, report)
            _check_factory(entry, entry.plan, report)
        _advise(entry, report)
    return project


def inspect_local_tasks(project: Project) -> None:
    """Add the findings that take reading each local task's source."""
    for entry in project.entries:
        if entry.plan is None:
            continue
        report = Report(entry.findings, entry.key)
        for step in entry.plan.steps.values():
            if step.runner == LOCAL and not step.problem and not step.task.disabled:
                for finding in find_local_obstacles(entry.plan, step, entry.place):
                    report.add(finding)


def _check_it_can_fire(entry: ProjectEntry, plan: Plan, report: Report) -> None:
    now = utc_now()
    reasons = [_why_never(each.spec, now) for each in plan.triggers]
    if plan.triggers and not plan.job.max_concurrent_runs:
        reasons.append("max_concurrent_runs is 0, so every run is skipped. Raise it")
    for reason in filter(None, reasons):
        message = f"{reason}, or set manual for the job in lakeflow.yml."
        report.note("setting", entry.place, message, "jobs", entry.key, "manual", "true")


def _why_never(spec: TriggerSpec, now: datetime) -> str | None:
    if isinstance(spec, ClockTrigger) and spec.next_after(_floor(spec, now)) is None:
        return "its schedule has no time to come. Check its days and its end"
    if isinstance(spec, TumblingWindow) and not spec.grid.exists(spec.grid.first):
        return "it has no window left to run. Check its end and the cutover"
    return None


def _floor(spec: ClockTrigger, now: datetime) -> datetime:
    """Return the moment after which a schedule's times are run."""
    return spec.backfill_from - now.resolution if spec.backfill_from else now


def _check_factory(entry: ProjectEntry, plan: Plan, report: Report) -> None:
    """Ask for the factory unless the settings, or a connection in the environment, can be seen to name one."""
    settings = plan.settings
    names = settings.factory.name, settings.factory.resource_group
    if all(names) or not any(step.runner == ADF and not step.problem for step in plan.steps.values()):
        return
    # Only the environment is asked, as this command needs no database.
    stored = os.environ.get(f"AIRFLOW_CONN_{settings.connections.adf.upper()}")
    if stored:
        parse = Connection.from_json if stored.lstrip().startswith("{") else Connection.from_uri
        try:
            extra = settings_of(parse(stored, conn_id=settings.connections.adf))
        except ValueError:
            extra = {}
        if (names[0] or "factory_name" in extra) and (names[1] or "resource_group_name" in extra):
            return
    elif "adf" in settings.connections.model_fields_set:
        return
    message = "which factory runs its pipelines is not known. In lakeflow.yml, set factory"
    message += "." if stored else ", or connections.adf to a connection that names it."
    report.note("setting", entry.place, message, "factory", "{name: FACTORY, resource_group: GROUP}")


def _advise(entry: ProjectEntry, report: Report) -> None:
    for spec in (each.spec for each in entry.triggers):
        if isinstance(spec, Cron):
            lost = parse_quartz(spec.expression).first_skipped(utc_now(), find_zone(spec.timezone))
            if lost:
                message = f"clocks skip {lost:%H:%M} on {lost:%Y-%m-%d}, so as in Databricks that run will not happen."
                report.note("warning", entry.place, f"{message} To avoid that, use UTC or another hour.")
        # An end in the calendar's last year means "never", and the window around it may not fit the calendar.
        if isinstance(spec, TumblingWindow) and spec.end and spec.end.year < MAXYEAR:
            partial = spec.grid.window(spec.grid.index_at(spec.end))
            if partial.start < spec.end:
                message = (
                    f"the partial last window, {partial}, will not run. "
                    f"To run it, end at {partial.end:%Y-%m-%dT%H:%M:%SZ}."
                )
                report.note("warning", entry.place, message)


def next_starts(entry: ProjectEntry, after: datetime, count: int) -> list[datetime]:
    """Return when a job will next start by the clock."""
    times: set[datetime] = set()
    for spec in (each.spec for each in entry.triggers):
        if isinstance(spec, ClockTrigger):
            times.update(islice(spec.times_after(max(after, _floor(spec, after))), count))
        elif isinstance(spec, TumblingWindow):
            first = max(spec.grid.index_at(after - spec.delay), spec.grid.first)
            times.update(
                spec.due_at(spec.grid.window(n))
                for n in takewhile(spec.grid.exists, range(first, first + count))
            )
    return sorted(times)[:count]


def describe(entry: ProjectEntry) -> str:
    """Say in words what starts a job."""
    return "; ".join(each.describe() for each in entry.triggers) or (
        "Manual" if entry.plan else "Not known yet"
    )


def from_here(finding: Finding) -> Finding:
    """Return a finding whose file is named from the current folder, if it lies below that."""
    file = finding.place.file
    shown = Path(os.path.relpath(file)) if file.is_relative_to(Path.cwd()) else file
    return replace(finding, place=Place(shown, finding.place.line))
