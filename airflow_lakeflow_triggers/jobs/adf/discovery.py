"""Which files hold a factory's triggers."""

import re
from pathlib import Path

_TRIGGER = re.compile(rb'"(?i:type)"\s*:\s*"\w+(?i:Trigger)"|deploymentTemplate\.json')
_OF_A_FACTORY = re.compile(_TRIGGER.pattern + rb'|deploymentParameters\.json|"activities"\s*:')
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


def is_adf_file(file: Path) -> bool:
    """Return whether a file belongs to a factory, and so is not a Databricks job."""
    return (file.suffix.lower() == ".json" and is_trigger_folder(file.parent)) or _sniff(file, _OF_A_FACTORY)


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
