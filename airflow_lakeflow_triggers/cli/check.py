"""``airflow lakeflow check``: what each job or trigger will do, and what it still needs."""

from argparse import Namespace
from collections import Counter
from itertools import islice, takewhile
from typing import Any

from airflow_lakeflow_triggers.calendars.words import counted
from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.cli.output import command, print_json, printable
from airflow_lakeflow_triggers.cli.projects import (
    describe,
    from_here,
    inspect_local_tasks,
    next_starts,
    open_project,
)
from airflow_lakeflow_triggers.jobs.findings import Finding, FindingError
from airflow_lakeflow_triggers.jobs.loading import dag_of
from airflow_lakeflow_triggers.jobs.plan import ProjectEntry
from airflow_lakeflow_triggers.specs.clock import ClockTrigger
from airflow_lakeflow_triggers.specs.files import FileArrival
from airflow_lakeflow_triggers.specs.windows import TumblingWindow

_MOST_COUNTED = 100_000
_TASKS_SHOWN = 8


@command
def run(args: Namespace) -> None:
    """Report on a project, and exit 1 unless it is ready."""
    project = open_project(args)
    inspect_local_tasks(project)
    for entry in project.entries:
        try:
            if entry.plan:
                dag_of(entry)
        except FindingError as error:
            entry.findings.append(error.finding)
    project.findings += project.emptiness("invalid")
    findings = list(map(from_here, project.all_findings))
    sound = [entry for entry in project.entries if not entry.invalid]
    if args.output:
        print_json({"jobs": list(map(_job, sound)), "findings": list(map(_finding, findings))})
    else:
        for entry in project.entries:
            _print_entry(entry)
        for finding in map(from_here, project.findings):
            print(printable(f"{finding.kind}: {finding}"))
        kinds = Counter(finding.kind for finding in findings)
        ready = sum(1 for entry in sound if entry.plan and not entry.error)
        print(
            f"{ready} of {len(project.entries)} ready; {kinds['invalid']} invalid, "
            f"{counted(kinds['setting'], 'setting')} needed, {counted(kinds['warning'], 'warning')}."
        )
        if any(finding.needs for finding in findings):
            print(f"To list the settings in a file, run: airflow lakeflow init {args.path}")
    if any(finding.kind != "warning" for finding in findings):
        raise SystemExit(1)


def _job(entry: ProjectEntry) -> dict[str, Any]:
    return {"name": entry.key, "dag_id": entry.dag_id, "trigger": describe(entry), "tasks": entry.tasks}


def _finding(finding: Finding) -> dict[str, Any]:
    file, line = finding.place
    return {
        "kind": finding.kind,
        "job": finding.job,
        "file": str(file),
        "line": line,
        "message": finding.message,
    }


def _print_entry(entry: ProjectEntry) -> None:
    lines = []
    if not entry.invalid:
        lines.append(("starts", describe(entry) + (" (paused)" if entry.plan and entry.plan.paused else "")))
    if times := next_starts(entry, utc_now(), 3):
        lines.append(("next", ", ".join(f"{time:%Y-%m-%d %H:%M:%S}" for time in times) + " UTC"))
    if entry.plan and (backlog := _backlog(entry)):
        more = " or more" if backlog == _MOST_COUNTED else ""
        lines.append(("backlog", f"unpausing starts {counted(backlog, 'run')}{more}"))
    if entry.tasks:
        more = f" and {len(entry.tasks) - _TASKS_SHOWN} more" if len(entry.tasks) > _TASKS_SHOWN else ""
        lines.append(("tasks", ", ".join(entry.tasks[:_TASKS_SHOWN]) + more))
    lines += [("differs", text) for text in _differences(entry)]
    for finding in map(from_here, entry.findings):
        lines.append((finding.kind, f"{finding.place.file}:{finding.place.line}: {finding.message}"))
    print(printable(entry.key) + (f" (DAG {entry.dag_id})" if entry.dag_id != entry.key else ""))
    for label, text in lines:
        print(f"  {label:<8} {printable(text)}")
    print()


def _backlog(entry: ProjectEntry) -> int:
    now, total = utc_now(), 0
    for spec in (each.spec for each in entry.triggers):
        if isinstance(spec, TumblingWindow):
            total += len(spec.due_by(now))
        elif isinstance(spec, ClockTrigger) and spec.backfill_from:
            times = spec.times_after(spec.backfill_from - now.resolution)
            total += sum(1 for _ in islice(takewhile(now.__ge__, times), _MOST_COUNTED))
    return total


def _differences(entry: ProjectEntry) -> list[str]:
    """Say how a trigger behaves otherwise than where it came from."""
    from_adf = entry.from_adf
    found = []
    for spec in (each.spec for each in entry.triggers):
        if isinstance(spec, FileArrival) and from_adf:
            found.append(
                "blobs are found by listing, so one that is replaced twice between two looks runs once"
            )
        elif isinstance(spec, FileArrival) and "modified" in spec.events:
            found.append("an overwritten file fires too; for new names only, add events: [created]")
        elif isinstance(spec, TumblingWindow) and from_adf and spec.depends_on:
            found.append("windows that wait for others do not count towards maxConcurrency")
        elif isinstance(spec, ClockTrigger) and from_adf:
            found.append("at most 16 runs overlap; a time that finds no room waits")
    return found
