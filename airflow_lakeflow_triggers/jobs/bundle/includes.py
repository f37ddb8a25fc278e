"""The files of a bundle, each parsed only when something in it is wanted."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from airflow_lakeflow_triggers.calendars import words
from airflow_lakeflow_triggers.jobs.findings import FindingError
from airflow_lakeflow_triggers.jobs.model import TASK_TYPES
from airflow_lakeflow_triggers.jobs.reading.documents import parse_map, read_bytes
from airflow_lakeflow_triggers.jobs.reading.report import Report
from airflow_lakeflow_triggers.jobs.reading.tree import Map

EXTENSIONS = (".yml", ".yaml", ".json")

# Errs towards yes: a wrong yes costs a parse, and a wrong no would drop a target's overrides. NUL means UTF-16.
_SHARED_ANYWHERE = (b"targets", b"variables", b"presets", b"bundle", b"workspace", b"sync", b"experimental")
# Jobs have these too, so in YAML only one that is not indented counts.
_SHARED_AT_THE_TOP = (b"environments", b"run_as", b"permissions")
_SHARED = re.compile(
    rb"""(?:^|[{,])[ \t]*["']?(?:%b)["']?[ \t]*:|^\W{0,3}(?<! )(?:%b):|\0"""
    % (b"|".join(_SHARED_ANYWHERE), b"|".join(_SHARED_AT_THE_TOP)),
    re.MULTILINE,
)
_SHARED_IN_JSON = re.compile(rb'"(?:%b)"\s*:' % b"|".join(_SHARED_AT_THE_TOP))
_SHARED_WORDS = (*_SHARED_ANYWHERE, *_SHARED_AT_THE_TOP, b"\0")
_A_TASK = re.compile(rb"task_key|_task\W*:")


class DefinitionFiles:
    """Definition files, in the order that they merge. A worker that runs one job parses only that job's."""

    def __init__(self, paths: Iterable[Path], report: Report) -> None:
        self._report = report
        self._data: dict[Path, bytes] = {}
        self._parsed: dict[Path, Map | None] = {}
        self.add(paths)

    def add(self, paths: Iterable[Path]) -> None:
        """Read more files. One that is already here keeps its place."""
        for path in paths:
            with self._report.catching():
                self._data[path] = self._data.get(path) or read_bytes(path)

    def document(self, path: Path) -> Map | None:
        """Return a file's content, or ``None`` if it is broken."""
        if path not in self._parsed:
            self._parsed[path] = None
            with self._report.catching():
                if path in self._data:
                    # "databricks jobs list" prints a bare list.
                    self._parsed[path] = parse_map(path, self._data[path], self._report.add, list_of="jobs")
        return self._parsed[path]

    def mentioning(self, word: str = "") -> Iterator[Map]:
        """Yield the sound files that hold a word."""
        needle = word.encode()
        paths = [path for path, data in self._data.items() if needle in data or b"\0" in data[:4]]
        return (document for document in map(self.document, paths) if document is not None)

    def shared(self, of_bundle: Collection[Path]) -> list[Map] | None:
        """
        Return the files that may say something about every job, or ``None`` if one of them is broken.

        :param of_bundle: The root file and those that it includes, which unlike loose ones are never exports.
        """
        documents = []
        for path, data in self._data.items():
            if not any(word in data for word in _SHARED_WORDS):
                continue
            if _SHARED.search(data) or (path in of_bundle and _SHARED_IN_JSON.search(data)):
                document = self.document(path)
                if document is None:
                    return None
                if path in of_bundle or not is_export(document):
                    documents.append(document)
        return documents


def is_export(document: Map) -> bool:
    """Return whether a file holds jobs as the Jobs API gives them, and not as a bundle's resources."""
    marks = {"tasks", "settings", "jobs", "name", *TASK_TYPES}
    return "resources" not in document and not marks.isdisjoint(document)


def included(root: Map, report: Report) -> list[Path]:
    """Return the files that a bundle's root file includes."""
    patterns, place = root.get("include") or [], root.at("include")
    if not isinstance(patterns, list) or not all(isinstance(each, str) for each in patterns):
        raise FindingError(place, '"include" must be a list of paths, like "- resources/*.yml".')
    folder = root.place.file.parent
    found: dict[Path, None] = {}
    for pattern in patterns:
        # In Go's globs, "**" is no more than "*".
        matches = matching(folder, pattern, recursive=False)
        if os.path.isabs(pattern):
            raise FindingError(place, f'"{pattern}" is absolute. Make it relative to this file.')
        if not matches and not glob.has_magic(pattern):
            report.note(
                "invalid", place, f'"{pattern}" is included but does not exist. Add it, or remove the line.'
            )
        found.update(dict.fromkeys(matches))
    for pattern in patterns:
        deep = matching(folder, pattern, recursive=True) if "**" in pattern else []
        if missed := [os.path.relpath(path, folder) for path in deep if path not in found]:
            named = words.listing(missed if len(missed) <= 20 else [*missed[:20], f"{len(missed) - 20} more"])
            message = f'"{pattern}" matches one level only, as in the Databricks CLI, and leaves out {named}.'
            report.note("warning", place, f"{message} Add a pattern for each depth.")
    return list(found)


def matching(folder: Path, pattern: str, *, recursive: bool) -> list[Path]:
    """Return the definition files that match a glob, sorted."""
    names = sorted(glob.glob(pattern, root_dir=folder, recursive=recursive, include_hidden=not recursive))
    return [Path(os.path.normpath(f"{folder}/{name}")) for name in names if name.lower().endswith(EXTENSIONS)]


def has_tasks(path: Path) -> bool:
    """Return whether a file looks as if it defines a job."""
    try:
        return bool(_A_TASK.search(read_bytes(path).replace(b"\0", b"")))
    except FindingError:
        return False
