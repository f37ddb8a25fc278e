"""``airflow lakeflow windows``: each window's state, gaps and blockers."""

from argparse import Namespace
from collections import Counter
from datetime import datetime
from itertools import groupby
from typing import Any

from airflow.utils.session import create_session

from airflow_lakeflow_triggers.cli.output import command, parse_time, print_json, print_table
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.window_overview import describe_wait, tally
from airflow_lakeflow_triggers.internals.window_runs import WindowRuns


def parse_range(args: Namespace) -> tuple[datetime | None, datetime | None]:
    """Read ``--from`` and ``--to``."""
    start = None if args.start is None else parse_time(args.start, "--from")
    end = None if args.end is None else parse_time(args.end, "--to")
    if start and end and start >= end:
        raise DefinitionError("--to must be later than --from. The range leaves out its end.")
    return start, end


@command
def run(args: Namespace) -> None:
    """Show the windows. For people, neighbours in the same state share a line."""
    with create_session() as session:
        runs = WindowRuns(session, args.dag_id)
        problem = runs.problem
        windows = list(map(runs.describe, runs.between(*parse_range(args))))
    if args.output:
        print_json({"dag_id": args.dag_id, "problem": problem, "windows": windows})
    else:
        _print_windows(runs.spec.describe(), windows)
    if problem:
        raise DefinitionError(problem)


def _print_windows(title: str, windows: list[dict[str, Any]]) -> None:
    lines = []
    for (state, wait), group in groupby(windows, key=lambda each: (each["state"], describe_wait(each))):
        same = list(group)
        lines.append((same[0]["start"], same[-1]["end"], len(same), state, wait))
    print(title)
    print_table(("FROM", "TO", "WINDOWS", "STATE", "WAITING FOR"), lines)
    print(tally(Counter(each["state"] for each in windows)))
