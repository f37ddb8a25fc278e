"""What ``check``, ``init`` and ``next`` share: a project, with the findings that depend on today and this machine."""

import os
from argparse import Namespace
from dataclasses import replace
from datetime import MAXYEAR, datetime
from itertools import islice, takewhile
from pathlib import Path

from airflow_lakeflow_triggers.calendars.quartz import parse_quartz
from airflow_lakeflow_triggers.calendars.zones import find_zone, utc_now
from airflow_lakeflow_triggers.cli.output import parse_pairs
from airflow_lakeflow_triggers.jobs.findings import Finding, Place
from airflow_lakeflow_triggers.jobs.plan import Entry, Project
from airflow_lakeflow_triggers.jobs.project import read_project
from airflow_lakeflow_triggers.jobs.reading.report import Report
from airflow_lakeflow_triggers.jobs.settings import LOCAL
from airflow_lakeflow_triggers.jobs.task_types import find_code
from airflow_lakeflow_triggers.specs.clock import ClockTrigger, Cron
from airflow_lakeflow_triggers.specs.windows import TumblingWindow


def open_project(args: Namespace) -> Project:
    """Read the project that the arguments name."""
    project = read_project(args.path, {"target": args.target, "variables": parse_pairs(args.var, "--var")})
    for entry in project.entries:
        _advise(entry, Report(entry.findings, entry.key))
    return project


def _advise(entry: Entry, report: Report) -> None:
    for spec in (each.spec for each in entry.triggers):
        if isinstance(spec, ClockTrigger) and spec.next_after(spec.backfill_from or utc_now()) is None:
            report.note(
                "warning", entry.place, "its schedule has no time to come. Check its days, and its end."
            )
        if isinstance(spec, Cron) and (
            lost := parse_quartz(spec.expression).first_skipped(utc_now(), find_zone(spec.timezone))
        ):
            message = (
                f"clocks skip {lost:%H:%M} on {lost:%Y-%m-%d}, so as in Databricks that run will not happen."
            )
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
    for key, step in entry.plan.steps.items() if entry.plan else ():
        if step.runner == LOCAL and step.target and not find_code(step.target, step.task.work.type):
            report.note(
                "warning",
                entry.place,
                f'the task "{key}" runs {step.target}, which is not here. It fails unless workers have it.',
            )


def next_starts(entry: Entry, after: datetime, count: int) -> list[datetime]:
    """Return when a job will next start by the clock."""
    times: set[datetime] = set()
    for spec in (each.spec for each in entry.triggers):
        if isinstance(spec, ClockTrigger):
            times.update(islice(spec.times_after(after), count))
        elif isinstance(spec, TumblingWindow):
            first = max(spec.grid.index_at(after - spec.delay), spec.grid.first)
            times.update(
                spec.due_at(spec.grid.window(n))
                for n in takewhile(spec.grid.exists, range(first, first + count))
            )
    return sorted(times)[:count]


def describe(entry: Entry) -> str:
    """Say in words what starts a job."""
    return "; ".join(each.spec.describe() for each in entry.triggers) or (
        "Manual" if entry.plan else "Not known yet"
    )


def from_here(finding: Finding) -> Finding:
    """Return a finding whose file is named from the current folder, if it lies below that."""
    file = finding.place.file
    shown = Path(os.path.relpath(file)) if file.is_relative_to(Path.cwd()) else file
    return replace(finding, place=Place(shown, finding.place.line))
