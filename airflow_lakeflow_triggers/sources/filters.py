"""Which files of a folder matter to a trigger."""

import fnmatch
import re
from collections.abc import Callable, Iterable

from fsspec.utils import glob_translate

from airflow_lakeflow_triggers.specs.files import FileArrival

Test = Callable[[str], object]


def _any_of(expressions: Iterable[str], flags: int = 0) -> Test:
    return re.compile("|".join(f"(?:{each})" for each in expressions) or "(?!)", flags).match


def _globs(globs: Iterable[str], flags: int) -> Test:
    return _any_of((glob_translate(glob if "/" in glob else f"**/{glob}") for glob in globs), flags)


class FileFilter:
    """The filters of a :class:`FileArrival`, compiled. Paths are relative to its folder."""

    def __init__(self, spec: FileArrival) -> None:
        flags = 0 if spec.case_sensitive else re.IGNORECASE
        self.ignores_name = _any_of(map(fnmatch.translate, spec.ignore))
        self._pattern = _globs(spec.pattern, flags) if spec.pattern else None
        self._marker = _globs([spec.marker] if spec.marker else [], flags)
        self._marker_has_a_path = "/" in (spec.marker or "")
        self._fold: Callable[[str], str] = str if spec.case_sensitive else str.casefold
        self._prefix, self._suffix = self._fold(spec.prefix), self._fold(spec.suffix)

    def ignores(self, path: str) -> bool:
        """Return whether the file, or a folder above it, is never looked at. A marker may be a dot file."""
        *folders, name = path.split("/")
        return any(map(self.ignores_name, folders)) or bool(
            self.ignores_name(name) and not self._marker(path)
        )

    def matches(self, path: str) -> bool:
        """Return whether a change to the file may start a run."""
        folded = self._fold(path)
        return (
            folded.startswith(self._prefix)
            and f"/{folded}".endswith(self._suffix)
            and (self._pattern is None or bool(self._pattern(path)))
        )

    def released_by(self, path: str) -> str | None:
        """Return the prefix of the paths that this file releases, or ``None`` if it is not a marker."""
        if not self._marker(path):
            return None
        return "" if self._marker_has_a_path else path[: path.rfind("/") + 1]
