"""Which files of a folder matter to a trigger. Paths are relative to the folder."""

import re
from collections.abc import Callable
from functools import cache

from airflow_lakeflow_triggers.file_names import Test, match_names, match_paths
from airflow_lakeflow_triggers.specs.files import FileArrival

_PLACEHOLDER = re.compile(r"\{(name|stem)\}")


@cache
def folders_skipped_by(options: frozenset[tuple[tuple[str, ...], bool]]) -> Test:
    """
    Return a test for the folders that some triggers all leave out, given the ``ignore`` and ``recursive`` of each.

    The same options give the same test, by which watchers know that they can share a listing.
    """
    tests = [match_names(ignore) for ignore, recursive in options if recursive]
    return tests[0] if len(tests) == 1 else lambda name: all(test(name) for test in tests)


class FileFilter:
    """The filters of a :class:`FileArrival`, compiled."""

    def __init__(self, spec: FileArrival) -> None:
        flags = 0 if spec.case_sensitive else re.IGNORECASE
        self.spec = spec
        self._ignores_name = match_names(spec.ignore)
        self._patterns = [match_paths(glob, flags) for glob in spec.pattern]
        self._marker = match_paths(_PLACEHOLDER.sub("?*", spec.marker), flags) if spec.marker else None
        self._has_a_marker_for_each_file = bool(_PLACEHOLDER.search(spec.marker or ""))
        self._fold: Callable[[str], str] = str if spec.case_sensitive else str.casefold
        self._prefix, self._suffix = self._fold(spec.prefix), self._fold(spec.suffix)

    def ignores(self, path: str) -> bool:
        """Return whether the file, or a folder above it, is never looked at. A marker may be a dot file."""
        *folders, name = path.split("/")
        if (folders and not self.spec.recursive) or any(map(self._ignores_name, folders)):
            return True
        return bool(self._ignores_name(name)) and not self.is_marker(path)

    def matches(self, path: str) -> bool:
        """Return whether a change to the file may start a run."""
        folded = self._fold(path)
        return (
            folded.startswith(self._prefix)
            and f"/{folded}".endswith(self._suffix)
            and (not self._patterns or any(pattern(path) for pattern in self._patterns))
            and not self.is_marker(path)
        )

    def is_marker(self, path: str) -> bool:
        """Return whether the file is a marker."""
        return self._marker is not None and bool(self._marker(path))

    def scope_of(self, marker: str) -> str:
        """Name what a marker can release."""
        if self._has_a_marker_for_each_file:
            return self._fold(marker)
        return "" if "/" in (self.spec.marker or "") else marker[: marker.rfind("/") + 1]

    def scopes_around(self, path: str) -> list[str]:
        """Return the scopes of the markers that can release a file."""
        if not self._has_a_marker_for_each_file:
            return ["", *(path[: index + 1] for index, letter in enumerate(path) if letter == "/")]
        folder, slash, name = path.rpartition("/")
        values = {"name": name, "stem": name.rpartition(".")[0] or name}
        marker = _PLACEHOLDER.sub(lambda found: values[found[1]], self.spec.marker or "")
        return [self._fold(folder + slash + marker)]
