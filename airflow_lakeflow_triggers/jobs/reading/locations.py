"""Where a volume or a table really is: from the settings, or else from Unity Catalog when it is watched."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airflow_lakeflow_triggers.errors import DefinitionError, LakeflowError
from airflow_lakeflow_triggers.jobs.findings import FindingError, Place
from airflow_lakeflow_triggers.jobs.reading.settings import absolute
from airflow_lakeflow_triggers.jobs.settings import AZURE_ACCOUNT, Location, Settings, longest_prefix
from airflow_lakeflow_triggers.jobs.table_names import folder_of
from airflow_lakeflow_triggers.specs.locations import refuse_secrets


def _refuse_secrets(location: str, place: Place) -> None:
    # Before any other finding can quote it.
    try:
        refuse_secrets(location)
    except DefinitionError as error:
        raise FindingError(place, f"this location is refused: {error}") from None


def mapped_folder(location: Location, rest: str, settings: Settings, root: Path) -> dict[str, Any]:
    """Return the options of a ``FileArrival`` for a folder below one of the settings' locations."""
    default = settings.connections.storage if "://" in location.url else None
    return {
        "url": f"{absolute(location.url, root).rstrip('/')}/{rest}",
        "conn_id": location.conn_id or default,
        "queue": location.queue,
    }


def location_urls(settings: Settings, root: Path) -> dict[str, str]:
    """Return the folder or URL that each prefix stands for inside a local task."""
    mapped = {prefix: each.url for prefix, each in settings.locations.items() if each.url != AZURE_ACCOUNT}
    return {prefix: absolute(url, root) for prefix, url in mapped.items()}


def locate_folder(
    url: str, place: Place, settings: Settings, root: Path, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the options of a ``FileArrival`` that say where a folder is."""
    _refuse_secrets(url, place)
    connections = settings.connections
    url = url.removeprefix("dbfs:") if url.startswith("dbfs:/Volumes/") else url
    if mapped := longest_prefix(url, settings.locations):
        found = mapped_folder(settings.locations[mapped[0]], mapped[1], settings, root)
        return found | {name: given[name] for name in ("conn_id", "queue") if given.get(name)}
    if not url.startswith(("/Volumes/", "dbfs:")):
        return {"url": url, "conn_id": given.get("conn_id") or connections.storage}
    if url.startswith("/Volumes/") and connections.databricks and connections.storage:
        return {"url": url, "conn_id": connections.databricks, "storage_conn_id": connections.storage}
    volume = "/".join(url.rstrip("/").split("/")[:5])
    message = f"where {volume} is stored is not known. Give its URL under locations in lakeflow.yml."
    raise FindingError(
        place, message, "setting", ("locations", volume, "{url: s3://bucket/path, conn_id: aws_default}")
    )


def locate_table(name: str, place: Place, settings: Settings, root: Path) -> dict[str, Any]:
    """Return the options of a ``Table``. Unity Catalog's names do not mind letter case."""
    _refuse_secrets(name, place)
    connections, plain = settings.connections, name.replace("`", "")
    if "/" in name:
        return {"url": name, "conn_id": connections.storage}
    for known, table in settings.tables.items():
        if known.replace("`", "").lower() == plain.lower():
            stored = (
                {"url": absolute(table.url, root), "conn_id": table.conn_id or connections.storage}
                if table.url
                else {}
            )
            return {**table.model_dump(exclude_none=True), **stored, "name": plain}
    if plain.count(".") != 2:
        raise FindingError(place, f'"{name}" is not a full name. Write it as catalog.schema.table.')
    if settings.spark.warehouse:
        return _in_warehouse(plain, place, absolute(settings.spark.warehouse, root), connections.storage)
    if connections.databricks:
        return {"name": plain, "conn_id": connections.databricks, "storage_conn_id": connections.storage}
    message = f"where {plain} is stored is not known. Give its URL under tables in lakeflow.yml."
    raise FindingError(
        place, message, "setting", ("tables", plain, "{url: s3://bucket/path, conn_id: aws_default}")
    )


def _in_warehouse(name: str, place: Place, warehouse: str, conn_id: str | None) -> dict[str, Any]:
    try:
        url = folder_of(warehouse, *name.split("."))
    except LakeflowError as error:
        raise FindingError(place, str(error)) from None
    return {"name": name, "url": url, "conn_id": conn_id if "://" in url else None}
