"""Expands globs. Sail's own skip folders such as ``day=1``, and read no rows where Spark finds no path."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from urllib.parse import quote

from pyspark.errors import AnalysisException

from airflow_lakeflow_triggers.jobs.runtime.storage import Storage

_WILDCARD = re.compile(r"[*?[]")
_INNERMOST_CHOICE = re.compile(r"\{([^{}]*)\}")
_HIDDEN = re.compile(r"\..*|_[^=]*")
_SPECIAL = re.compile(r"[][*?{}%#\\]")


def urls_to_read(storage: Storage, path: str) -> list[str]:
    """Return the engine's URLs for a path, which may have ``*``, ``?``, ``[ab]`` and ``{a,b}``."""
    as_given = path if path.startswith("file://") else storage.for_engine(path)
    if "%" in path or "\\" in path:  # These are escapes, so only the engine knows what it names.
        return [as_given]
    matches = sorted(set(_matches(storage, path)))
    if not matches:
        raise AnalysisException(f"[PATH_NOT_FOUND] Path does not exist: {path}.")
    shown = [each for each in matches if not _HIDDEN.fullmatch(each.rpartition("/")[2])]
    if matches == [path] or not shown:
        return [as_given]
    return [literal_url(storage.for_engine(each)) for each in shown]


def _matches(storage: Storage, glob: str) -> Iterator[str]:
    if choice := _INNERMOST_CHOICE.search(glob):
        for each in choice[1].split(","):
            yield from _matches(storage, glob[: choice.start()] + each + glob[choice.end() :])
    elif wildcard := _WILDCARD.search(glob):
        folder = glob[: glob.rfind("/", 0, wildcard.start()) + 1]
        yield from _below(storage, folder, list(filter(None, glob.removeprefix(folder).split("/"))))
    elif storage.open(glob).item():
        yield glob


def _below(storage: Storage, folder: str, patterns: list[str]) -> Iterator[str]:
    """Yield the paths in a folder whose parts match some patterns."""
    pattern, *deeper = patterns
    for item in storage.open(folder).children():
        if not fnmatchcase(item.name, pattern.replace("[^", "[!")):
            continue
        if not deeper:
            yield folder + item.name
        elif item.is_folder:
            yield from _below(storage, f"{folder}{item.name}/", deeper)


def literal_url(url: str) -> str:
    """Return a file's URL such that the engine takes no part of it for a glob or an escape."""
    if not _SPECIAL.search(url):
        return url
    scheme, _, path = url.rpartition("://")
    return f"{scheme or 'file'}://{quote(path, safe='/@=')}"
