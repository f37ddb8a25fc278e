"""How a change to a file is described to a run."""

import os
from dataclasses import dataclass, replace
from urllib.parse import quote

from airflow_lakeflow_triggers.sources.base import Change, Details
from airflow_lakeflow_triggers.sources.stores.base import Stamp, modified_at, size_of
from airflow_lakeflow_triggers.specs.files import FileEvent


@dataclass(frozen=True, slots=True)
class FileChange(Change):
    """
    A change to a file. While it is held, later changes fold into it, so a run gets the net effect.

    :param current: The file as it is now, whether or not this kind of change fires.
    """

    kind: FileEvent = "created"
    current: Details | None = None

    def absorb(self, later: Change) -> Change | None:
        if not isinstance(later, FileChange) or self.kind == "deleted":
            return Change.absorb(self, later)
        if later.kind == "deleted":
            return Change(self.key, None) if self.kind == "created" else later
        details = later.current and {**later.current, "kind": self.kind}
        return replace(later, kind=self.kind, details=details, wanted_by=self.wanted_by)


def describe_file(url: str, kind: FileEvent, stamp: Stamp | None) -> Details:
    """Return what a run is told."""
    return {
        "kind": kind,
        **_name(url),
        "size": None if stamp is None else size_of(stamp),
        "modified_at": None if stamp is None else modified_at(stamp).isoformat(),
    }


def _name(path: str) -> Details:
    """Name a file in valid JSON. A name that is not text is shown with escapes, and given exactly as well."""
    raw = os.fsencode(path)
    shown = raw.decode(errors="backslashreplace").replace("\0", r"\x00")
    return {"path": path} if shown == path else {"path": shown, "raw_path": quote(raw)}
