"""``airflow lakeflow rerun``: run a range of windows again."""

from argparse import Namespace

from airflow.utils.session import create_session

from airflow_lakeflow_triggers.calendars.words import counted
from airflow_lakeflow_triggers.cli.output import command, print_json, print_table
from airflow_lakeflow_triggers.cli.windows import parse_range
from airflow_lakeflow_triggers.internals.window_runs import WindowRuns


@command
def run(args: Namespace) -> None:
    """Queue the finished windows and the gaps of a range at once. Their gates then keep them in order."""
    wanted = ("failed",) if args.failed else ("failed", "success", "gap")
    with create_session() as session:
        runs = WindowRuns(session, args.dag_id)
        rows = [row for row in runs.between(*parse_range(args)) if row.state in wanted]
        if not args.dry_run:
            runs.rerun(rows)
    if args.output:
        print_json(
            {"dag_id": args.dag_id, "dry_run": args.dry_run, "windows": [row.to_json() for row in rows]}
        )
        return
    if rows:
        print_table(("WINDOW", "WAS"), ((row.window, row.state) for row in rows))
    print(f"{'Would queue' if args.dry_run else 'Queued'} {counted(len(rows), 'window')}.")
