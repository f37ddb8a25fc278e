"""``airflow lakeflow history``: which run each change went to."""

from argparse import Namespace

from airflow.utils.session import create_session

from airflow_lakeflow_triggers.cli.output import command, print_json, print_table
from airflow_lakeflow_triggers.cli.windows import parse_range
from airflow_lakeflow_triggers.internals.ledger_runs import LedgerRun, ledger_runs

_CHANGES_SHOWN = 3


@command
def run(args: Namespace) -> None:
    """List the runs that data started, oldest first. With a glob, only the changes that it names."""
    with create_session() as session:
        runs = list(ledger_runs(session, args.dag_id, *parse_range(args), glob=args.path))
    if args.output:
        print_json(
            {"runs": [{"run_id": each.run_id, "state": each.state, "changes": each.changes} for each in runs]}
        )
    elif runs:
        print_table(
            ("RUN", "STATE", "CHANGES", "WHAT"),
            ((each.run_id, each.state, len(each.changes), _summary(each)) for each in runs),
        )
    elif args.path:
        print(f"No run that still exists was given {args.path}. airflow lakeflow status shows what is held.")
    else:
        print("Data has started no run that still exists.")


def _summary(each: LedgerRun) -> str:
    # A change's first field after its kind names it.
    names = [
        str(next((value for field, value in change.items() if field != "kind"), ""))
        for change in each.changes
    ]
    more = f" and {len(names) - _CHANGES_SHOWN:,} more" if len(names) > _CHANGES_SHOWN else ""
    return each.record.alarm or ", ".join(names[:_CHANGES_SHOWN]) + more
