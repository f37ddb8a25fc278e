"""``airflow lakeflow init``: write a ``lakeflow.yml`` that lists what a project still needs."""

import json
import re
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from airflow_lakeflow_triggers.calendars.words import counted
from airflow_lakeflow_triggers.cli.output import command, print_json
from airflow_lakeflow_triggers.cli.projects import from_here, inspect_local_tasks, open_project
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.jobs.reading.settings import find_file
from airflow_lakeflow_triggers.jobs.root_files import SETTINGS_FILES

_HEADER = """\
# Settings for airflow-lakeflow-triggers. Each commented line is one that this project still needs:
# uncomment it and correct its value, then run `airflow lakeflow check`.
"""


@command
def run(args: Namespace) -> None:
    """Write the file. One that exists is never changed: what it still lacks is printed instead."""
    project = open_project(args)
    inspect_local_tasks(project)
    broken = [each for each in (*project.findings, *project.emptiness("invalid")) if not each.needs]
    if broken and not project.entries:
        raise DefinitionError("\n".join(str(from_here(each)) for each in broken))
    needs: dict[str, Any] = {}
    wanted = {finding.needs[:-1]: finding.needs[-1] for finding in project.all_findings if finding.needs}
    for (*sections, key), example in wanted.items():
        holder = needs
        for section in sections:
            holder = holder.setdefault(section, {})
        holder[key] = example
    text = _HEADER + (f"\ntarget: {json.dumps(args.target)}\n" if args.target else "")
    text += "".join(f"\n{''.join(_lines({key: value}, ''))}" for key, value in needs.items())

    existing = find_file(project.root, SETTINGS_FILES)
    file = existing or project.root / SETTINGS_FILES[0]
    if not existing:
        try:
            file.write_text(text, encoding="utf-8")
        except OSError as error:
            raise DefinitionError(f"{file} cannot be written: {error.strerror}.") from None
    if args.output:
        print_json({"file": str(file), "written": not existing, "needs": needs})
    elif existing:
        print(
            f"{file} exists, and is left as it is."
            + (f" It still needs:\n{text.removeprefix(_HEADER)}" if needs else "")
        )
    else:
        print(f"Wrote {file}, with {counted(len(wanted), 'setting')} to fill in.")


def _lines(needs: dict[str, Any], indent: str) -> Iterator[str]:
    """Yield YAML in which only the entries are commented out, so that any one can be uncommented alone."""
    for key, value in needs.items():
        name = key if re.fullmatch(r"[A-Za-z_/][\w./-]*", key) else json.dumps(key)
        if isinstance(value, dict):
            yield f"{indent}{name}:\n"
            yield from _lines(value, f"{indent}  ")
        else:
            yield f"{indent}# {name}: {value}\n"
