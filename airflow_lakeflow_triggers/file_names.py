"""Globs for the names and paths of files, which triggers and pipelines share."""

import fnmatch
import re
from collections.abc import Callable, Iterable

Test = Callable[[str], object]

UNFINISHED = (
    ".*", "~$*", "lost+found", "*_$folder$", "*.crc",
    "*.tmp", "*.TMP", "*.temp", "*.part", "*.partial", "*.filepart", "*.crdownload", "*.download", "*.inprogress",
    "*.in-progress", "*.uploading", "*._COPYING_", "*_.gstmp", "*.aria2", "*.swp",
    "_temporary", "__magic*", "_tmp.*", "_task_tmp.*", "_spark_metadata", "_started_*", "_committed_*",
)  # fmt: skip
"""What common tools call their work in progress, and their own bookkeeping."""


def match_names(globs: Iterable[str], flags: int = 0) -> Test:
    """Return a test for names. fnmatch's expressions never backtrack, so its time is linear in the name."""
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)", flags).match


def match_paths(glob: str, flags: int = 0) -> Test:
    """Return a test for paths. A glob without a slash matches a file's name at any depth."""
    if "/" not in glob:
        matches = match_names([glob], flags)
        return lambda path: matches(path[path.rfind("/") + 1 :])
    parts = [*glob.split("/"), "*"] if glob.endswith("/**") else glob.split("/")
    steps = [None if part == "**" else match_names([part], flags) for part in parts]

    def matches_path(path: str) -> bool:
        names = path.split("/")
        reached = {0}  # How many of the names the steps so far can account for.
        for step in steps:
            if step is None:
                reached = set(range(min(reached), len(names) + 1))
            else:
                reached = {count + 1 for count in reached if count < len(names) and step(names[count])}
            if not reached:
                return False
        return len(names) in reached

    return matches_path
