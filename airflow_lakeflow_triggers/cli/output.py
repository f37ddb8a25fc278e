"""How every command prints: a table for people, or one JSON document for scripts."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import wraps

import pendulum
from sqlalchemy.exc import DatabaseError

from airflow_lakeflow_triggers.calendars.zones import FIRST_YEAR
from airflow_lakeflow_triggers.errors import DefinitionError, LakeflowError

Command = Callable[[Namespace], None]

_STDOUT, _STDERR = 1, 2
_held_json: ContextVar[list[str] | None] = ContextVar("held_json", default=None)


def command(run: Command) -> Command:
    """Make a command report this package's errors in one line on standard error, and exit 1."""

    @wraps(run)
    def reporting(args: Namespace) -> None:
        try:
            with _json_alone() if getattr(args, "output", False) else nullcontext():
                run(args)
        except LakeflowError as error:
            raise SystemExit(f"error: {error}") from None
        except DatabaseError as error:
            problem = " ".join(str(error.orig).split())
            raise SystemExit(
                f"error: cannot read Airflow's database ({problem}). Run this where Airflow is set up."
            ) from None

    return reporting


@contextmanager
def _json_alone() -> Iterator[None]:
    """
    Send all that is printed to standard error, but for the JSON document, which follows at the end.

    Providers log through handles on standard output that they took earlier, so the descriptor itself is moved.
    """
    held: list[str] = []
    token, real_stdout = _held_json.set(held), os.dup(_STDOUT)
    sys.stdout.flush()
    os.dup2(_STDERR, _STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(real_stdout, _STDOUT)
        os.close(real_stdout)
        _held_json.reset(token)
        sys.stdout.writelines(held)


def parse_time(text: str, option: str) -> datetime:
    """Read an ISO 8601 date or time. One without a zone is UTC."""
    try:
        moment = pendulum.parse(text)
    except ValueError:
        moment = None
    if not (isinstance(moment, datetime) and FIRST_YEAR <= moment.year < 9000):
        raise DefinitionError(f'{option}: "{text}" is not a time. Write it like 2027-01-31T06:00:00Z.')
    return datetime.fromtimestamp(moment.timestamp(), UTC)


def parse_pairs(pairs: Iterable[str], option: str) -> dict[str, str]:
    """Read the values of a repeated ``K=V`` option."""
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise DefinitionError(f'{option}: "{wrong[0]}" has no value. Write it as NAME=VALUE.')
    return dict(pair.split("=", 1) for pair in pairs)


def print_json(document: object) -> None:
    """Print one JSON document."""
    text = json.dumps(document, indent=2) + "\n"
    if (held := _held_json.get()) is None:
        sys.stdout.write(text)
    else:
        held.append(text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns."""
    lines = [header, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths, strict=True)).rstrip())


def print_changes(changes: Sequence[Mapping[str, object]]) -> None:
    """Print changes, with a column for each field that any has."""
    columns = list(dict.fromkeys(name for change in changes for name in change))
    print_table(
        [name.upper() for name in columns], ([change.get(name) for name in columns] for change in changes)
    )


def printable(cell: object) -> str:
    """Return a value as one line, with control characters escaped so that a name cannot drive the terminal."""
    text = "" if cell is None else str(cell)
    return text if text.isprintable() else repr(text)[1:-1]
