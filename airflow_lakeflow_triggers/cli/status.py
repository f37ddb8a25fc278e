"""``airflow lakeflow status``: why each job did or did not start."""

from argparse import Namespace
from typing import Any

from airflow.utils.session import create_session

from airflow_lakeflow_triggers.calendars.words import ago
from airflow_lakeflow_triggers.cli.output import command, print_json, print_table
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.overview import BROKEN, overview
from airflow_lakeflow_triggers.internals.window_overview import tally


@command
def run(args: Namespace) -> None:
    """Show every watcher and window DAG, and exit 1 if one is failing or stopped."""
    with create_session() as session:
        found = overview(session, [args.dag_id] if args.dag_id else None)
    watchers, windows = found["watchers"], found["windows"]
    everything = [each for kind in found.values() for each in kind]
    if args.dag_id and not everything:
        raise DefinitionError(f'there is no DAG "{args.dag_id}" with a watcher or windows. Check the name.')
    if args.output:
        print_json(found)
    elif not everything:
        print("No DAG has a watcher or windows yet.")
    else:
        if watchers:
            print_table(
                ("DAG", "STATE", "LAST GOOD POLL", "HELD", "UNMATCHED", "LAST FIRED", "SOURCE"),
                map(_row, watchers),
            )
            print()
        if windows:
            print_table(
                ("DAG", "STATE", "WINDOWS"),
                ((each["dag_id"], each["state"], tally(each["counts"])) for each in windows),
            )
            print()
        if notes := [(each["dag_id"], each["reason"]) for each in everything if each["reason"]]:
            print_table(("DAG", "WHY"), notes)
    if any(each["state"] in BROKEN for each in everything):
        raise SystemExit(1)


def _row(watcher: dict[str, Any]) -> tuple[object, ...]:
    fired = next((f"{ago(run['at'])}, {run['state']}" for run in watcher["firings"]), "never")
    return (
        watcher["dag_id"],
        watcher["state"],
        ago(watcher["last_good_poll"]),
        watcher["held"],
        watcher["unmatched"],
        fired,
        watcher["source"],
    )
