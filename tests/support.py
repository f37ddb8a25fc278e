"""Small helpers that tests of several layers share."""

import json
import os
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

ROOT = Path(__file__).parents[1]


def at(text):
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def cases(name):
    return [json.loads(line) for line in (ROOT / "tests" / "cases" / name).read_text().splitlines()]


def format1(name):
    return json.loads((ROOT / "tests" / "format1" / f"{name}.json").read_text())


def times_after(trigger, moment, count):
    found = []
    while len(found) < count and (moment := trigger.next_after(moment)):
        found.append(moment)
    return found


def write(path, content="x", age=None):
    """Write a file, and its folders. ``age`` is how many seconds old it looks."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    if age is not None:
        then = (datetime.now(UTC) - timedelta(seconds=age)).timestamp()
        os.utime(path, (then, then))
    return path


def append_rows(table, *values, **options):
    """Commit rows to a real Delta table."""
    import pyarrow
    from deltalake import write_deltalake

    write_deltalake(str(table), pyarrow.table({"id": list(values or [1])}), **{"mode": "append", **options})


def findings(project, kind=None):
    return [
        f"{each.kind} {each.place.file.name}:{each.place.line} {each.message}"
        for each in project.all_findings
        if kind in (None, each.kind)
    ]


def plans(project):
    return {entry.key: entry.plan for entry in project.entries if entry.plan}


def first_release(folder):
    """Unpack the first release from this checkout's history, or return ``None`` if it has none."""
    archive = subprocess.run(["git", "archive", "6a480e3"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        return None
    folder.mkdir(exist_ok=True)
    subprocess.run(["tar", "x"], cwd=folder, input=archive.stdout, check=True)
    return folder
