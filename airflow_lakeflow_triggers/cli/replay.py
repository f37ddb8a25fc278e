"""``airflow lakeflow replay``: run a past range again, or only what was never run."""

from argparse import Namespace

from airflow.utils.session import create_session

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.calendars.words import counted
from airflow_lakeflow_triggers.calendars.zones import LAST_MOMENT
from airflow_lakeflow_triggers.cli.output import command, print_changes, print_json
from airflow_lakeflow_triggers.cli.windows import parse_range
from airflow_lakeflow_triggers.internals.database import read_connections_from_database
from airflow_lakeflow_triggers.internals.replay import DagReplay


@command
def run(args: Namespace) -> None:
    """Queue runs for the changes of a range, with today's filters and batch sizes."""
    read_connections_from_database()
    start, end = parse_range(args)
    assert start is not None
    with create_session(scoped=False) as session:
        replay = DagReplay(session, args.dag_id, Window(start, end or LAST_MOMENT), missed=args.missed)
    with create_session(scoped=False) as session:
        runs = replay.preview(session) if args.dry_run else list(replay.start(session).values())
    changes = [change for each in runs for change in each]
    if args.output:
        print_json({"dag_id": args.dag_id, "dry_run": args.dry_run, "runs": len(runs), "changes": changes})
        return
    if changes:
        print_changes(changes)
    verb = "Would queue" if args.dry_run else "Queued"
    print(f"{verb} {counted(len(runs), 'run')}, with {counted(len(changes), 'change')}.")
