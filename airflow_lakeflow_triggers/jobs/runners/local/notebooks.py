"""Notebooks, in Databricks source format or ``.ipynb``, read as a list of cells."""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runners.local.statements import split_statements
from airflow_lakeflow_triggers.jobs.task_types import find_code

Cell = dict[str, Any]
"""A cell's ``language`` (py, sql, sh, widgets or note), its ``source``, and what that language needs."""

_SEPARATOR = re.compile(r"^(?:#|--) COMMAND -{10}[ \t]*\n?", re.MULTILINE)
_FRAME = re.compile(r"^(?:#|--) (?:Databricks notebook source|DBTITLE .*)$", re.MULTILINE)
_MAGIC_PREFIX = re.compile(r"^(?:#|--) MAGIC ?", re.MULTILINE)
_MAGIC = re.compile(r"\s*%%?([\w-]+)[ \t]*(-e\b)?")
_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|(?<!\S)#.*""")
_INSTALL = re.compile(
    r"^[ \t]*[%!](?:pip|conda|uv|restart_python|load_ext|autoreload|matplotlib)\b(?:.*\\\n)*.*$", re.MULTILINE
)


def read_notebook(path: Path, locate: Callable[[str], str], trail: tuple[Path, ...] = ()) -> Iterator[Cell]:
    """
    Yield a notebook's cells, with each ``%run`` replaced by the cells that it runs.

    :param locate: Turns a workspace path into a local one.
    """
    if path in trail:
        raise LakeflowError(f"Notebooks run each other in a circle: {' -> '.join(map(str, (*trail, path)))}.")
    for language, line, source in _cells(path):
        for ignored in _INSTALL.findall(source):
            note = f"Not run: {ignored.strip()}. Libraries come from the worker's environment."
            yield {"language": "note", "source": note}
        source = _INSTALL.sub(lambda found: "\n" * found[0].count("\n"), source)
        if magic := _MAGIC.match(source):
            language, source = magic[1], "\n" * magic[0].count("\n") + source[magic.end() :]
        if language == "run":
            try:
                name, *assignments = shlex.split(_COMMENT.sub(r"\1", source)) or [""]
            except ValueError:
                raise LakeflowError(
                    f"{path}:{line}: %run has a quote that is not closed. Close it."
                ) from None
            target = locate(name) if name.startswith("/") else os.path.normpath(path.parent / name)
            if not (other := find_code(target, "notebook_task")):
                raise LakeflowError(
                    f"{path}:{line}: %run cannot find {name}. Add it, or map it under workspace_paths."
                )
            yield {
                "language": "widgets",
                "source": dict(each.removeprefix("$").partition("=")[::2] for each in assignments),
            }
            yield from read_notebook(other, locate, (*trail, path))
        elif language in ("python", "py"):
            yield {"language": "py", "source": source, "file": str(path), "line": line}
        elif language in ("sh", "bash"):
            yield {"language": "sh", "source": source, "strict": bool(magic and magic[2])}
        elif language == "sql":
            yield from ({"language": "sql", "source": each} for each in split_statements(source, "spark_sql"))
        elif not language.startswith("md"):
            raise LakeflowError(
                f"{path}:{line}: a %{language} cell cannot run locally. Give this task another runner."
            )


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
            yield from ((metadata.get("language", "python"), 1, "".join(each["source"])) for each in code)
            return
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise LakeflowError(f"{path} is not a notebook in UTF-8 ({error}). Export it again.") from None
    line, language = 1, path.suffix.lower().removeprefix(".") or "py"
    for cell in _SEPARATOR.split(text):
        yield language, line, _MAGIC_PREFIX.sub("", _FRAME.sub("", cell))
        line += cell.count("\n") + 1
