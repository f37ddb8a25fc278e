"""The file that gives an ARM template its parameters. Exports name it in many ways, so it is known by its content."""

from pathlib import Path

from airflow_lakeflow_triggers.jobs.adf.discovery import mentions_parameters
from airflow_lakeflow_triggers.jobs.findings import FindingError
from airflow_lakeflow_triggers.jobs.reading.documents import parse_map, read_bytes
from airflow_lakeflow_triggers.jobs.reading.report import Report
from airflow_lakeflow_triggers.jobs.reading.tree import Map


def saved_parameters(template: Map, chosen: Path | None, report: Report) -> Map:
    """
    Return the entries of a template's parameter file, or none if it has no such file.

    :param chosen: The file that the settings name, if they do.
    """
    if chosen:
        return parse_map(chosen, read_bytes(chosen), report.add).section("parameters")
    own, declared = template.place.file, _names(template.section("parameters"))
    beside = sorted(file for file in own.parent.iterdir() if file != own and file.suffix.lower() == ".json")
    found = {}
    for file in filter(_may_hold_parameters, beside):
        # One that is damaged stops the template, as the defaults may be another environment's.
        document = parse_map(file, read_bytes(file), report.add)
        if not document.keys() & {"resources", "properties"}:
            found[file] = document.section("parameters")
    named_for_it = [file for file in found if _plain_name(file) == _plain_name(own)]
    fitting = [file for file, entries in found.items() if _names(entries) and _names(entries) <= declared]
    overlapping = [file for file, entries in found.items() if _names(entries) & declared]
    files = named_for_it or fitting or overlapping
    if len(files) > 1:
        names = ", ".join(file.name for file in files)
        message = f"its parameters could be in any of {names}. Set parameter_file in lakeflow.yml."
        raise FindingError(template.at("parameters"), message, "setting", ("parameter_file", files[0].name))
    return found[files[0]] if files else Map(template.place)


def _may_hold_parameters(file: Path) -> bool:
    return mentions_parameters(file) or "parameters" in file.name.lower()


def _names(entries: Map) -> set[str]:
    return {name.lower() for name in entries}


def _plain_name(file: Path) -> str:
    """Return what a template's name has in common with that of the parameter file that was exported with it."""
    return "".join(filter(str.isalnum, file.stem.lower().replace("parameters", "")))
