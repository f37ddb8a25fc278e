"""``airflow lakeflow next``: when each job will next start."""

from argparse import Namespace

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.cli.output import command, parse_time, print_json, print_table
from airflow_lakeflow_triggers.cli.projects import describe, from_here, next_starts, open_project
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.specs.base import suggest

_MOST = 10_000


@command
def run(args: Namespace) -> None:
    """List the times, in UTC. A job that only data starts has none."""
    if not 1 <= args.count <= _MOST:
        raise DefinitionError(f"--count must be from 1 to {_MOST:,}.")
    project, after = open_project(args), parse_time(args.after, "--after") if args.after else utc_now()
    entries = [entry for entry in project.entries if args.job in (None, entry.key, entry.dag_id)]
    stopping = [each for each in project.findings if each.kind != "warning"] + project.emptiness("invalid")
    stopping += [each for entry in entries for each in entry.findings if each.kind == "invalid"]
    if args.job and not entries and not stopping:
        raise DefinitionError(
            f'there is no job "{args.job}". {suggest(args.job, [each.key for each in project.entries])}'
        )
    found = [
        (entry, [time.isoformat() for time in next_starts(entry, after, args.count)])
        for entry in entries
        if not entry.invalid
    ]
    if args.output:
        jobs = [
            {"name": entry.key, "dag_id": entry.dag_id, "trigger": describe(entry), "next": times}
            for entry, times in found
        ]
        print_json({"jobs": jobs})
    elif found:
        rows = (
            ("", time, "") if index else (entry.key, time, describe(entry))
            for entry, times in found
            for index, time in enumerate(times or ["-"])
        )
        print_table(("JOB", "NEXT", "TRIGGER"), rows)
    if stopping:
        raise DefinitionError("\n".join(str(from_here(each)) for each in stopping))
