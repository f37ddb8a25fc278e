"""The commands and their arguments. Airflow loads this for every command, so the work is imported on use."""

from airflow.cli.cli_config import ActionCommand, Arg, CLICommand, GroupCommand, lazy_load_command

# Airflow sends its own log lines to standard error when a command has an argument named "output".
JSON = Arg(("--json",), dest="output", action="store_true", help="print one JSON document instead of text")
PATH = Arg(("path",), help="a bundle, a factory, or one definition file")
TARGET = Arg(("--target", "-t"), help="the bundle target")
VARIABLES = Arg(("--var",), action="append", default=[], metavar="K=V", help="set a variable; repeatable")
PROJECT = (PATH, TARGET, VARIABLES, JSON)
DAG_ID = Arg(("dag_id",), metavar="DAG", help="the id of a tumbling window DAG")
DATA_DAG_ID = Arg(("dag_id",), metavar="DAG", help="the id of a DAG that data starts")


def _command(name: str, summary: str, *args: Arg) -> ActionCommand:
    run = lazy_load_command(f"airflow_lakeflow_triggers.cli.{name}.run")
    return ActionCommand(name=name, help=summary, func=run, args=args)


def _range(*, required: bool) -> tuple[Arg, Arg]:
    return (
        Arg(("--from",), dest="start", required=required, metavar="TIME", help="the start of the range"),
        Arg(("--to",), dest="end", required=required, metavar="TIME", help="the end of the range"),
    )


def get_cli_commands() -> list[CLICommand]:
    """Return the ``airflow lakeflow`` group."""
    commands = (
        _command("check", "Check definition files, and say what they still need", *PROJECT),
        _command("init", "Write a lakeflow.yml that lists what the definitions still need", *PROJECT),
        _command(
            "next",
            "Show when each job will next start",
            *PROJECT,
            Arg(("--job",), help="show only this job or trigger"),
            Arg(("--count", "-n"), type=int, default=5, help="how many times to show"),
            Arg(("--after",), metavar="TIME", help="start from this time, not from now"),
        ),
        _command(
            "probe",
            "Look at a location once, as a watcher would, and list what changed",
            Arg(("url",), help="a folder, a table, a model or a query"),
            Arg(("--table",), action="store_true", help="list a table's commits, not files"),
            Arg(("--model",), action="store_true", help="list a model's versions"),
            Arg(
                ("--sql",),
                action="store_true",
                help="read a query's value, or with -O column=C a table's watermark",
            ),
            Arg(("--conn-id",), help="the Airflow connection to use"),
            Arg(("--since",), metavar="TIME", help="list only what changed after this time"),
            Arg(("--option", "-O"), action="append", default=[], metavar="K=V", help="set a trigger option"),
            JSON,
        ),
        _command(
            "status",
            "Show how each watcher and window DAG stands, and exit 1 if one is broken",
            Arg(("dag_id",), nargs="?", metavar="DAG", help="show only this DAG"),
            JSON,
        ),
        _command(
            "history",
            "Show the runs that data started, with their changes",
            DATA_DAG_ID,
            Arg(("--path",), metavar="GLOB", help="only the files, tables or models with this name"),
            *_range(required=False),
            JSON,
        ),
        _command(
            "replay",
            "Run the changes of a past range again, or those that were never run",
            DATA_DAG_ID,
            _range(required=True)[0],
            _range(required=False)[1],
            Arg(("--missed",), action="store_true", help="only the changes that no run was given"),
            Arg(("--dry-run",), action="store_true", help="list the changes, and change nothing"),
            JSON,
        ),
        _command(
            "windows", "Show each window's state, gaps and blockers", DAG_ID, *_range(required=False), JSON
        ),
        _command(
            "rerun",
            "Run a range of windows again, in dependency order",
            DAG_ID,
            *_range(required=True),
            Arg(("--failed",), action="store_true", help="only the windows that failed"),
            Arg(("--dry-run",), action="store_true", help="list the windows, and change nothing"),
            JSON,
        ),
    )
    return [GroupCommand(name="lakeflow", help="Check and inspect Lakeflow triggers", subcommands=commands)]
