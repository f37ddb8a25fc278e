"""Which files hold a factory's triggers."""

import re
from pathlib import Path

FABRIC_SCHEDULES = ".schedules"

_TRIGGER = re.compile(rb'"(?i:type)"\s*:\s*"\w+(?i:Trigger)"|deploymentTemplate\.json')
_OF_A_FACTORY = re.compile(_TRIGGER.pattern + rb'|deploymentParameters\.json|"activities"\s*:')
_PARAMETERS = re.compile(
    rb'deploymentParameters\.json|"parameters"\s*:\s*\{\s*"[^"]+"\s*:\s*\{\s*"(?:value|reference)"'
)
_TEMPLATE = re.compile(rb'deploymentTemplate\.json|"(?:typeProperties|activities)"\s*:')
_SNIFFED_BYTES = 65_536


def _sniff(file: Path, pattern: re.Pattern[bytes]) -> bool:
    if file.suffix.lower() != ".json":
        return False
    try:
        with file.open("rb") as opened:
            return bool(pattern.search(opened.read(_SNIFFED_BYTES).replace(b"\0", b"")))
    except OSError:
        return False


def is_trigger_folder(folder: Path) -> bool:
    """Return whether a folder is where git mode keeps triggers."""
    return folder.name.lower() in ("trigger", "triggers")


def mentions_parameters(file: Path) -> bool:
    """Return whether a file looks as if it gives an ARM template its parameters."""
    return _sniff(file, _PARAMETERS) and not _sniff(file, _TEMPLATE)


def is_adf_file(file: Path) -> bool:
    """Return whether a file belongs to a factory, and so is not a Databricks job."""
    is_in_git = file.suffix.lower() == ".json" and is_trigger_folder(file.parent)
    return is_in_git or _sniff(file, _OF_A_FACTORY) or mentions_parameters(file)


def find_adf_files(root: Path) -> list[Path]:
    """Return a folder's git-mode triggers or, if it has none, its loose triggers and ARM templates."""
    folders = sorted(each for each in root.iterdir() if each.is_dir())
    in_git = [file for folder in folders if is_trigger_folder(folder) for file in sorted(folder.iterdir())]
    if found := [file for file in in_git if file.suffix.lower() == ".json"]:
        return found
    if found := [file for file in sorted(root.iterdir()) if _sniff(file, _TRIGGER)]:
        return found
    return sorted(
        file
        for name in ("ARMTemplateForFactory", "TemplateForWorkspace")
        for file in root.glob(f"*/{name}.json")
    )


def find_fabric_schedules(root: Path) -> list[Path]:
    """Return the files in which Microsoft Fabric keeps the schedules of the items in or just below a folder."""
    return sorted(file for depth in range(4) for file in root.glob("*/" * depth + FABRIC_SCHEDULES))
