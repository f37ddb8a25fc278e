"""``airflow lakeflow status``: why each job did or did not start."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import Any

from airflow.utils.session import create_session

from airflow_lakeflow_triggers.calendars.words import ago
from airflow_lakeflow_triggers.cli.output import command, print_json, print_table
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.overview import Overview, entries_of, overview
from airflow_lakeflow_triggers.internals.problems import BROKEN
from airflow_lakeflow_triggers.internals.window_overview import tally

_NAMES_SHOWN = 5


@command
def run(args: Namespace) -> None:
    """Show every watcher and window DAG, and exit 1 if one of them, or Airflow, is failing or stopped."""
    with create_session() as session:
        found = overview(session, [args.dag_id] if args.dag_id else None)
    entries = entries_of(found)
    if args.dag_id and not entries:
        raise DefinitionError(f'there is no DAG "{args.dag_id}" with a watcher or windows. Check the name.')
    if args.output:
        print_json(found)
    else:
        _print(found)
    if any(each["state"] in BROKEN for each in (*entries, *found["airflow"])):
        raise SystemExit(1)


def _print(found: Overview) -> None:
    if not entries_of(found):
        print("No DAG has a watcher or windows yet.")
    if found["watchers"]:
        print_table(
            ("DAG", "STATE", "LAST GOOD POLL", "HELD", "UNMATCHED", "LAST FIRED", "SOURCE"),
            map(_row, found["watchers"]),
        )
        print()
    if found["windows"]:
        print_table(
            ("DAG", "STATE", "WINDOWS"),
            ((each["dag_id"], each["state"], tally(each["counts"])) for each in found["windows"]),
        )
        print()
    notes = [("(Airflow)", _explain(each)) for each in found["airflow"]]
    notes += [(each["dag_id"], note) for each in entries_of(found) for note in _notes(each)]
    if notes:
        print_table(("DAG", "WHY"), dict.fromkeys(notes))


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


def _notes(entry: Mapping[str, Any]) -> Iterator[str]:
    yield from map(_explain, entry["problems"])
    doing = entry.get("doing") if entry["problems"] else entry["reason"]
    holds = entry.get("holds", ())
    if doing and not (holds and entry["state"] == "holding"):
        yield doing
    for hold in holds:
        until = f" until {hold['until']}" if hold["until"] else ""
        names = hold["names"][:_NAMES_SHOWN]
        more = ", ..." if hold["count"] > len(names) else ""
        yield f"{hold['count']:,} waiting for {hold['waiting_for']}{until}" + (
            f": {', '.join(names)}{more}" if names else "."
        )


def _explain(problem: Mapping[str, Any]) -> str:
    last_line = (problem["detail"] or "").rpartition("\n")[2]
    return " ".join(filter(None, [problem["text"], problem["remedy"], last_line]))
