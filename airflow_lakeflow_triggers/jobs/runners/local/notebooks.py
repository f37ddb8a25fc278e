"""Notebooks, in Databricks source format or ``.ipynb``, read as a list of cells."""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.findings import Place
from airflow_lakeflow_triggers.jobs.runners.local.statements import split_statements
from airflow_lakeflow_triggers.jobs.task_types import find_code

Cell = dict[str, Any]
"""A cell's ``language`` (py, sql, sh, widgets, note or fault), ``source``, ``file``, ``line`` and so on."""

_SEPARATOR = re.compile(r"^(?:#|--) COMMAND -{10}[ \t]*\n?", re.MULTILINE)
_FRAME = re.compile(r"^(?:#|--) (?:Databricks notebook source|DBTITLE .*)$", re.MULTILINE)
_MAGIC_PREFIX = re.compile(r"^(?:#|--) MAGIC ?", re.MULTILINE)
_MAGIC = re.compile(r"\s*%%?([\w-]+)[ \t]*(-e\b)?")
_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|(?<!\S)#.*""")
_TUNES_PIP = {
    "\\",
    "-q",
    "-qq",
    "-qqq",
    "--quiet",
    "-U",
    "-qU",
    "-Uq",
    "--upgrade",
    "--no-cache-dir",
    "--force-reinstall",
}
_INSTALL = re.compile(
    r"^[ \t]*[%!](?:pip|conda|uv|restart_python|load_ext|autoreload|matplotlib)\b(?:.*\\\n)*.*$", re.MULTILINE
)


def read_notebook(path: Path, locate: Callable[[str], str], trail: tuple[Path, ...] = ()) -> Iterator[Cell]:
    """
    Yield a notebook's cells, with each ``%run`` replaced by the cells that it runs.

    :param locate: Turns a workspace path into a local one.
    """
    for language, line, source in _cells(path):
        for found in _INSTALL.finditer(source):
            note = f"Not run: {found[0].strip()}. Libraries are there before the task starts."
            place = Place(path, line + source.count("\n", 0, found.start()))
            yield _cell("note", note, place, installs=_requirements(found[0], path.parent))
        source = _INSTALL.sub(lambda found: "\n" * found[0].count("\n"), source)
        start = Place(path, line)
        first = Place(path, line + source.count("\n", 0, len(source) - len(source.lstrip())))
        if magic := _MAGIC.match(source):
            language, source = magic[1], "\n" * magic[0].count("\n") + source[magic.end() :]
        if language == "run":
            yield from _run(source, first, locate, (*trail, path))
        elif language in ("python", "py"):
            yield _cell("py", source, start)
        elif language in ("sh", "bash"):
            yield _cell("sh", source, first, strict=bool(magic and magic[2]))
        elif language == "sql":
            done = 0
            for statement in split_statements(source, "spark_sql"):
                done = max(source.find(statement, done), done)
                yield _cell("sql", statement, Place(path, line + source.count("\n", 0, done)))
                done += len(statement)
        elif not language.startswith("md") and source.strip():
            yield _cell(
                "fault", f"a %{language} cell cannot run locally. Give this task another runner.", first
            )


def pip_lines(cells: Iterable[Cell]) -> list[str]:
    """Return what a notebook installs with ``%pip``, as lines of a requirements file."""
    return [line for cell in cells for line in cell.get("installs", ())]


def _cell(language: str, source: Any, place: Place, **more: Any) -> Cell:
    return {"language": language, "source": source, "file": str(place.file), "line": place.line, **more}


def _requirements(command: str, folder: Path) -> list[str]:
    """Return the arguments of ``pip install`` as lines of a requirements file."""
    arguments = re.findall(
        r"(?:(?<!\S)(-[er]) +)?(\S+)", _COMMENT.sub(r"\1", command).partition(" install ")[2]
    )
    lines = []
    for option, argument in arguments:
        name = argument.strip("'\"")
        if name not in _TUNES_PIP:
            lines.append(f"{option} {folder / name if option or name.startswith('.') else name}".strip())
    return lines


def _run(
    arguments: str, place: Place, locate: Callable[[str], str], trail: tuple[Path, ...]
) -> Iterator[Cell]:
    """Yield the cells that stand for a ``%run``."""
    try:
        name, *assignments = shlex.split(_COMMENT.sub(r"\1", arguments)) or [""]
    except ValueError:
        yield _cell("fault", "%run has a quote that is not closed. Close it.", place)
        return
    target = locate(name) if name.startswith("/") else os.path.normpath(place.file.parent / name)
    other = find_code(target, "notebook_task")
    if other is None:
        yield _cell("fault", f"%run cannot find {name}. Add it, or map it under workspace_paths.", place)
    elif other in trail:
        circle = " -> ".join(each.name for each in (*trail, other))
        yield _cell("fault", f"notebooks run each other in a circle: {circle}. Remove one %run.", place)
    else:
        yield _cell(
            "widgets", dict(each.removeprefix("$").partition("=")[::2] for each in assignments), place
        )
        yield from read_notebook(other, locate, trail)


def cells_in_own_language(path: Path) -> Iterator[tuple[int, str, str]]:
    """Yield the first line, language (py or sql) and text of the cells that a pipeline runs: it skips magics."""
    for language, line, source in _cells(path):
        source = _INSTALL.sub(lambda found: "\n" * found[0].count("\n"), source)
        magic = _MAGIC.match(source)
        if magic and magic[1].startswith(language):
            source, magic = "\n" * magic[0].count("\n") + source[magic.end() :], None
        if not magic:
            yield line, "sql" if language == "sql" else "py", source


def _cells(path: Path) -> Iterator[tuple[str, int, str]]:
    """Yield each cell's default language, first line and text."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() == ".ipynb":
            notebook = json.loads(text)
            metadata = notebook.get("metadata", {}).get("application/vnd.databricks.v1+notebook", {})
            code = [each for each in notebook["cells"] if each["cell_type"] == "code"]
            done = 0
            for each in code:
                # Jupyter saves each line of a cell on a line of its own.
                first = json.dumps("".join(each["source"][:1]), ensure_ascii=False)
                done = max(text.find(first, text.find('"source"', done)), done)
                yield (
                    metadata.get("language", "python"),
                    text.count("\n", 0, done) + 1,
                    "".join(each["source"]),
                )
            return
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise LakeflowError(f"{path} is not a notebook in UTF-8 ({error}). Export it again.") from None
    line, language = 1, path.suffix.lower().removeprefix(".") or "py"
    for cell in _SEPARATOR.split(text):
        yield language, line, _MAGIC_PREFIX.sub("", _FRAME.sub("", cell))
        line += cell.count("\n") + 1
