"""Reads ``lakeflow.yml``, and publishes its JSON Schema."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airflow_lakeflow_triggers.jobs.findings import Place
from airflow_lakeflow_triggers.jobs.reading.documents import parse_map, read_bytes
from airflow_lakeflow_triggers.jobs.reading.report import Report, validate
from airflow_lakeflow_triggers.jobs.reading.tree import Map
from airflow_lakeflow_triggers.jobs.root_files import SETTINGS_FILES
from airflow_lakeflow_triggers.jobs.settings import Section, Settings, longest_prefix

SCHEMA_FILE = Path(__file__).with_name("lakeflow.schema.json")


def find_file(folder: Path, names: tuple[str, ...]) -> Path | None:
    """Return the first of these files that the folder has."""
    return next((folder / name for name in names if (folder / name).is_file()), None)


def read_settings(root: Path, overrides: Mapping[str, Any], report: Report) -> tuple[Settings, Map]:
    """Return a folder's settings, with ``overrides`` laid over them, and the file as it was written."""
    file = find_file(root, SETTINGS_FILES)
    written = parse_map(file, read_bytes(file), report.add) if file else Map(Place(root / SETTINGS_FILES[0]))
    return validate(Settings, _overlay(written, overrides), written), written


def _overlay(base: Any, over: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(over, Mapping)):
        return base if over is None else over
    return {key: _overlay(base.get(key), over.get(key)) for key in {**base, **over}}


def absolute(location: str, root: Path) -> str:
    """Return a URL as it is, and a path from the settings' folder."""
    return location if "://" in location else os.path.normpath(root / os.path.expanduser(location))


def local_folder(path: str, settings: Settings, root: Path) -> str | None:
    """Return where a workspace path is on this machine, if the settings say."""
    folders = {key.removeprefix("/Workspace"): value for key, value in settings.workspace_paths.items()}
    mapped = longest_prefix(path.removeprefix("/Workspace"), folders)
    return mapped and os.path.join(absolute(folders[mapped[0]], root), mapped[1])


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of ``lakeflow.yml``, short forms included."""
    for field in Settings.model_fields.values():
        if isinstance(field.default, Section):
            field.default.model_rebuild()  # Pydantic 2.12 cannot write a default whose class is not built yet.
    schema = Settings.model_json_schema()
    properties = schema["properties"]
    short: dict[str, dict[str, str]] = {
        "locations": {"type": "string"},
        "tables": {"type": "string"},
        "pipelines": {"const": "adf"},
    }
    for name, form in short.items():
        properties[name]["additionalProperties"] = {"anyOf": [form, properties[name]["additionalProperties"]]}
    properties["ids"]["additionalProperties"] = {"type": ["string", "integer"]}
    for section in properties.values():
        if section.get("type") == "object":
            section["type"] = ["object", "null"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
