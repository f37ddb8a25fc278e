"""The libraries that a task declares, and whether an interpreter has them."""

import glob
import json
import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.plan import Plan, Step
from airflow_lakeflow_triggers.jobs.reading.locations import location_urls
from airflow_lakeflow_triggers.jobs.reading.settings import absolute, local_folder
from airflow_lakeflow_triggers.jobs.runners.local.compute import dependencies_of
from airflow_lakeflow_triggers.jobs.runtime.locations import Locations

PROVIDED = ("pyspark", "databricks-connect", "databricks-dlt", "delta-spark")
"""Libraries that the runtime stands in for. Installing one would hide the worker's Spark."""

_PROJECT_FILES = ("pyproject.toml", "setup.py")
_LINE = re.compile(r"(?:(-[er]|--editable|--requirement)[ =]*)?(.*)")
_DESCRIBE = """
import importlib.metadata, json, site
versions = {each.name: each.version for each in reversed([*importlib.metadata.distributions()]) if each.name}
users = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
print(json.dumps([versions, users + site.getsitepackages()]))
"""


@dataclass(frozen=True)
class Library:
    """A requirement, or else a wheel or a project's folder on this machine."""

    requirement: Requirement | None = None
    path: Path | None = None

    @property
    def wanted(self) -> Requirement | None:
        """What must be installed, where that can be told without building anything."""
        if self.path is None:
            return self.requirement
        if self.path.suffix == ".whl":
            return Requirement(self.path.name.partition("-")[0])
        file = self.path / "pyproject.toml"
        project = (
            tomllib.loads(file.read_text(encoding="utf-8-sig")).get("project", {}) if file.is_file() else {}
        )
        return Requirement(project["name"]) if "name" in project else None


def interpreter_of(plan: Plan) -> str:
    """Return the Python that the settings choose."""
    chosen = plan.settings.python or sys.executable
    return absolute(chosen, plan.root) if "/" in chosen else chosen


@cache
def describe_interpreter(python: str) -> tuple[dict[str, str], list[str]]:
    """Return the version of each library that an interpreter has, and the folders that hold them."""
    try:
        printed = subprocess.run([python, "-c", _DESCRIBE], capture_output=True, check=True, cwd="/").stdout
    except OSError, subprocess.CalledProcessError:
        raise LakeflowError(f"{python} cannot be started. Correct python in lakeflow.yml.") from None
    versions, folders = json.loads(printed)
    return {canonicalize_name(name): version for name, version in versions.items()}, folders


def libraries_of(plan: Plan, step: Step, pip_lines: Iterable[str] = ()) -> list[Library]:
    """Return a task's libraries: its own, its environment's, its pipeline's, and those of ``%pip install``."""
    written = [
        *dependencies_of(plan.job, step.task.work),
        *(step.pipeline.dependencies if step.pipeline else ()),
    ]
    found = [each for text in (*written, *pip_lines) for each in _read(text, plan)]
    return [
        each
        for each in found
        if not (each.requirement and canonicalize_name(each.requirement.name) in PROVIDED)
    ]


def missing_from(python: str, libraries: Iterable[Library]) -> Iterator[str]:
    """Yield what to say of each library that an interpreter lacks."""
    for library in libraries:
        wanted = library.wanted
        if wanted is None or (wanted.marker and not wanted.marker.evaluate()):
            continue
        version = describe_interpreter(python)[0].get(canonicalize_name(wanted.name))
        if version is None or not wanted.specifier.contains(version, prereleases=True):
            state = f"is at {version}" if version else "is not installed"
            yield f"The library {wanted} {state}. Install it on the worker, or set install_libraries in lakeflow.yml."


def _read(text: str, plan: Plan) -> Iterator[Library]:
    """Read one line, as pip would."""
    option, argument = _LINE.findall(text.strip())[0]
    if option in ("-r", "--requirement"):
        file = _find(argument, plan)
        for line in file.read_text(encoding="utf-8-sig").splitlines():
            if requirement := re.sub(r"(^|\s)#.*", "", line).strip():
                yield from _read(requirement, plan)
    elif argument.startswith("-"):
        raise LakeflowError(
            f"The pip option {argument.split()[0]} is not followed. Set it in the worker's pip.conf."
        )
    elif (
        option
        or argument.startswith((".", "/", "dbfs:"))
        or (argument.endswith(".whl") and "@" not in argument)
    ):
        yield Library(path=_find(argument, plan))
    else:
        try:
            yield Library(Requirement(argument))
        except InvalidRequirement:
            raise LakeflowError(
                'A library is not a requirement. Write it as "name==1.0", or "name @ URL".'
            ) from None


def _find(written: str, plan: Plan) -> Path:
    """Return a library's file or folder. A wheel that the bundle builds is taken from its source."""
    locations = Locations(location_urls(plan.settings, plan.root))
    path = local_folder(written, plan.settings, plan.root) or locations.find(written) or written
    # A path starts from the file that names it, which is in the bundle's folder or in one below it.
    below_root = re.sub(r"^(\.\.?/)+", "", path)
    candidates = [Path(os.path.normpath(plan.root / each)) for each in (below_root, path)]
    for candidate in candidates:
        project = candidate.parent.parent
        if candidate.parent.name == "dist" and any((project / name).is_file() for name in _PROJECT_FILES):
            return project
        if matches := glob.glob(str(candidate)):
            return Path(max(matches, key=os.path.getmtime))
    raise LakeflowError(f"The library {written} is not here. Add it, or map its folder in lakeflow.yml.")
