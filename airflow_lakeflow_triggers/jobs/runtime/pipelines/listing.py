"""Which files a path names: one file, or all below a folder, or all that a glob matches and all below that."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import unquote

from airflow_lakeflow_triggers.file_names import UNFINISHED, Test, match_names, match_paths
from airflow_lakeflow_triggers.jobs.runtime.pipelines.lakehouse import Lakehouse
from airflow_lakeflow_triggers.jobs.runtime.pipelines.reader_options import FileOptions
from airflow_lakeflow_triggers.jobs.runtime.spark.globs import literal_url
from airflow_lakeflow_triggers.sources.stores.base import from_milliseconds, make_stamp
from airflow_lakeflow_triggers.sources.stores.writers import inspect_writing

_GLOB = re.compile(r"[*?\[{]")
_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_SETTLE_SECONDS = 30

_is_unfinished = match_names(UNFINISHED)


@dataclass(frozen=True)
class LandedFile:
    """
    A file to be read.

    :param path: What the pipeline's own code would call it.
    :param url: Where the engine finds it.
    :param partitions: The values of the ``name=value`` folders above it.
    """

    path: str
    url: str
    size: int
    modified: datetime
    partitions: Mapping[str, str | None]


def list_files(lake: Lakehouse, options: FileOptions) -> list[LandedFile] | None:
    """Return the files, oldest first, or ``None`` if their folder does not exist."""
    path = options.path.rstrip("/")
    glob = _GLOB.search(path)
    folder = path[: glob.start()].rpartition("/")[0] if glob else path
    top = lake.storage.open(folder).item()
    if top is None:
        return None
    if top.is_folder:
        found = list(lake.walk(folder, _is_hidden))
    else:
        folder, found = folder.rpartition("/")[0], [(top.name, top)]
    pattern = path.removeprefix(folder) if glob else "/*"
    is_below = _matcher(pattern)
    is_named = match_names(_expand(options.given.get("pathglobfilter", "*")))
    root = lake.storage.for_engine(folder if top.is_folder else path)
    files = [
        LandedFile(
            f"{folder}/{relative}",
            literal_url(f"{root}/{relative}" if top.is_folder else root),
            item.size,
            from_milliseconds(item.modified),
            _partitions(relative),
        )
        for relative, item in found
        if is_named(item.name) and is_below(f"/{relative}")
    ]
    return sorted(files, key=lambda file: (file.modified, file.path))


def only_finished(lake: Lakehouse, files: list[LandedFile]) -> list[LandedFile]:
    """
    Leave for a later update the files that are still being written, as the rest of one would never be read.

    A bucket shows only whole files. Where a disk cannot say who has a file open, wait until it has settled.
    """
    if not files or "://" in lake.storage.locate(files[0].path)[0]:
        return files
    paths = [lake.storage.locate(file.path)[0] for file in files]
    are_open = [inspect_writing(path, make_stamp(0, 0)).is_open for path in paths]
    doubtful = [
        file.modified.timestamp() for file, is_open in zip(files, are_open, strict=True) if is_open is None
    ]
    age = time.time() - max(doubtful, default=0)
    if age < _SETTLE_SECONDS:
        time.sleep(_SETTLE_SECONDS - max(age, 0))
    finished = []
    for file, is_open in zip(files, are_open, strict=True):
        now = lake.storage.open(file.path).item()
        if now and not is_open and (now.size, from_milliseconds(now.modified)) == (file.size, file.modified):
            finished.append(file)
        else:
            print(f"{file.path} is still being written, and is left for the next update.")
    return finished


def _is_hidden(name: str) -> bool:
    return (name.startswith("_") and "=" not in name) or bool(_is_unfinished(name))


def _partitions(relative: str) -> dict[str, str | None]:
    pairs = [folder.split("=", 1) for folder in relative.split("/")[:-1] if "=" in folder]
    return {unquote(name): None if value == _NULL_PARTITION else unquote(value) for name, value in pairs}


def _matcher(glob: str) -> Test:
    tests = [match_paths(each + below) for each in _expand(glob) for below in ("", "/**")]
    return lambda path: any(test(path) for test in tests)


def _expand(glob: str) -> list[str]:
    """Return a Hadoop glob as those of fnmatch, which has no braces."""
    found = _ALTERNATIVES.search(glob)
    if not found:
        return [re.sub(r"\*+", "*", glob).replace("[^", "[!")]
    choices = [glob[: found.start()] + choice + glob[found.end() :] for choice in found[1].split(",")]
    return [each for choice in choices for each in _expand(choice)]
