"""``airflow lakeflow probe``: look at a location once, as a watcher would."""

import os
import sys
import time
from argparse import Namespace
from typing import Any

from airflow_lakeflow_triggers.cli.output import command, parse_pairs, parse_time, print_changes, print_json
from airflow_lakeflow_triggers.errors import DefinitionError, SourceError
from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
from airflow_lakeflow_triggers.internals.database import read_connections_from_database
from airflow_lakeflow_triggers.internals.supervisor import redact
from airflow_lakeflow_triggers.sources.stores.base import Listing
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.specs.files import FileArrival
from airflow_lakeflow_triggers.specs.locations import refuse_secrets
from airflow_lakeflow_triggers.specs.models import ModelUpdate
from airflow_lakeflow_triggers.specs.sql import SqlChange
from airflow_lakeflow_triggers.specs.tables import Table, TableUpdate
from airflow_lakeflow_triggers.watching.sensing import Sensing


@command
def run(args: Namespace) -> None:
    """List what changed since a time, or everything."""
    read_connections_from_database()
    spec = _spec(args)
    sensing = Sensing(spec, AirflowConnections(), purpose="probe", progress=_counting)
    try:
        changes = sensing.take() if sensing.look_fully() else []
    except SourceError as error:
        raise SourceError(f"cannot look at {redact(str(error))}") from None
    if sensing.missing and not isinstance(spec, FileArrival):
        raise SourceError(
            f"{args.url} does not exist. Check the name; a watcher would wait for it to be created."
        )
    if sensing.missing:
        print(f"{args.url} does not exist. A watcher would wait for it to be created.", file=sys.stderr)
    if args.output:
        print_json({"changes": changes})
    elif changes:
        print_changes(changes)
    else:
        print(f"Nothing at {args.url} would start a run.")


def _counting(listing: Listing) -> Listing:
    """Say how a long listing is getting on, on standard error."""
    told_at = time.monotonic()
    for count, entry in enumerate(listing, 1):
        yield entry
        if count % 1000 == 0 and time.monotonic() - told_at > 2:
            print(f"Listed {count:,} files so far", file=sys.stderr)
            told_at = time.monotonic()


def _spec(args: Namespace) -> DataTrigger:
    options: dict[str, Any] = parse_pairs(args.option, "--option")
    if taken := {"url", "tables", "model", "table" if "column" in options else "query"} & options.keys():
        raise DefinitionError(f'--option: "{taken.pop()}" is the first argument. Give it there.')
    given = {"conn_id": args.conn_id, "since": args.since and parse_time(args.since, "--since")}
    options.update({name: value for name, value in given.items() if value})
    if args.model:
        return ModelUpdate(args.url, **options)
    if args.sql:
        return SqlChange(**{"table" if "column" in options else "query": args.url}, **options)
    own = {name: options.pop(name) for name in ("catalog", "sql_conn_id", "identifier") if name in options}
    is_name = args.table and "/" not in args.url and (own or args.conn_id)
    url = args.url if "://" in args.url or is_name else os.path.abspath(refuse_secrets(args.url))
    if not args.table:
        return FileArrival(url, **options)
    return TableUpdate((Table(**{"name" if is_name else "url": url}, **own),), **options)
