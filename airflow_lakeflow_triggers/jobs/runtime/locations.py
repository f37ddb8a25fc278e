"""Paths as Databricks code writes them, and where the settings say that they are."""

import os
import re
from collections.abc import Mapping

from airflow_lakeflow_triggers.errors import LakeflowError

_DBFS = re.compile(r"^(?:dbfs:/*|/dbfs/)")
_ONLY_ON_DATABRICKS = re.compile(r"dbfs:|/(?:Volumes|dbfs|FileStore|databricks-datasets)/")
_OPTION = re.compile(r"--?[\w.-]+=")


def _plain(path: str) -> str:
    """Return the one spelling of a path that DBFS has three for."""
    return _DBFS.sub("/", path)


class Locations:
    """Real folders and URLs, by the prefix that stands for each."""

    def __init__(self, targets: Mapping[str, str]) -> None:
        self.targets = {_plain(prefix).rstrip("/"): url.rstrip("/") for prefix, url in targets.items()}

    def find(self, path: str) -> str | None:
        """Return where a path is, if it is under one of the prefixes."""
        plain = _plain(path)
        for prefix in sorted(self.targets, key=len, reverse=True):
            if f"{plain}/".startswith(f"{prefix}/"):
                return self.targets[prefix] + plain[len(prefix) :]
        return None

    def in_parameter(self, value: str) -> str:
        """Map a parameter that is a path, or an option such as ``--input=PATH``."""
        option = _OPTION.match(value)
        start = option.end() if option else 0
        return value[:start] + (self.find(value[start:]) or value[start:])

    def missing_prefix(self, path: str) -> str | None:
        """Return the prefix that the settings lack, if a path means something only on Databricks."""
        if not _ONLY_ON_DATABRICKS.match(path) or self.find(path):
            return None
        parts = path.split("/")
        if not parts[0] and os.path.isdir("/".join(parts[:3])):
            return None  # The worker has it mounted.
        plain = _plain(path)
        if plain.startswith("/Volumes/"):
            return "/".join(plain.split("/")[:5]).rstrip("/")
        return "dbfs:" + "/".join(plain.split("/")[:3]).rstrip("/")

    def resolve(self, path: str) -> str:
        """Return where a path is. One that nothing maps is where it says, unless only Databricks has it."""
        if prefix := self.missing_prefix(path):
            raise LakeflowError(unmapped(prefix))
        return self.find(path) or path


def unmapped(prefix: str) -> str:
    """Return what to say of a prefix that the settings lack."""
    return f"Where {prefix} is stored is not known. Give its URL under locations in lakeflow.yml."
