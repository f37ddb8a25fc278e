"""
Catalogs, schemas, tables and views that last, as folders: ``URL/catalog/schema/name``.

The folders are all that there is. A table is one that holds a Delta log, and a view one that holds its query, so
tasks that run side by side share no index, and whatever writes a Delta table there has made a table.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import NamedTuple

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.storage import Storage
from airflow_lakeflow_triggers.jobs.table_names import NAME, folder_of

INITIAL_CATALOG = "spark.databricks.sql.initial.catalog.name"
DEFAULT_SCHEMA = "default"

_FORMAT = 1
_VIEW_FILE, _MARKER_FILE, _LOG = "_view.json", "_created.json", "_delta_log"


class TableName(NamedTuple):
    """The full name of a table or view."""

    catalog: str
    schema: str
    table: str

    def __str__(self) -> str:
        return ".".join(self)


@dataclass(frozen=True)
class View:
    """A query, and the catalog and schema in which its names are looked up."""

    query: str
    catalog: str
    schema: str
    columns: tuple[str, ...] = ()


class Warehouse:
    """
    One warehouse.

    :param external: The URLs of Delta tables that lie elsewhere, by full name in lower case.
    """

    def __init__(self, url: str, external: Mapping[str, str], storage: Storage) -> None:
        self._url = url
        self._external = external
        self.storage = storage

    def url_of(self, name: TableName) -> str:
        """Return where a table is, or would be."""
        return self._external.get(str(name).lower()) or folder_of(self._url, *name)

    def is_external(self, name: TableName) -> bool:
        """Return whether the settings put a table outside the warehouse."""
        return str(name).lower() in self._external

    def holds_table(self, url: str) -> bool:
        """Return whether there is a Delta table at a URL. A first write that was killed leaves none."""
        return any(each.name.endswith(".json") for each in self.storage.open(f"{url}/{_LOG}").children())

    def has_table(self, name: TableName) -> bool:
        """Return whether a table exists."""
        return self.holds_table(self.url_of(name))

    def view(self, name: TableName) -> View | None:
        """Return a view, if it exists."""
        file = self.storage.open(f"{self.url_of(name)}/{_VIEW_FILE}")
        if not file.item():
            return None
        stored = json.loads(b"".join(file.read()))
        if stored["version"] > _FORMAT:
            raise LakeflowError(f"The view {name} was saved by a later release. Upgrade this worker.")
        return View(stored["query"], stored["catalog"], stored["schema"], tuple(stored["columns"]))

    def save_view(self, name: TableName, view: View) -> None:
        """Create or replace a view."""
        self._save(f"{self.url_of(name)}/{_VIEW_FILE}", asdict(view))

    def create(self, *names: str) -> None:
        """Make a catalog or schema show while it is empty. One that is written to needs no creating."""
        self._save(f"{folder_of(self._url, *names)}/{_MARKER_FILE}", {})

    def exists(self, *names: str) -> bool:
        """Return whether a catalog or schema was created, or holds anything."""
        return self.storage.open(folder_of(self._url, *names)).item() is not None

    def children(self, *names: str) -> list[str]:
        """Return the names of the catalogs, of a catalog's schemas, or of the folders in a schema."""
        found = self.storage.open(folder_of(self._url, *names)).children()
        stored = {each.name for each in found if each.is_folder and NAME.fullmatch(each.name)}
        external = (name.split(".") for name in self._external)
        return sorted(stored | {each[len(names)] for each in external if tuple(each[: len(names)]) == names})

    def drop(self, *names: str) -> None:
        """Remove a catalog, schema, table or view, with its files."""
        folder = folder_of(self._url, *names)
        # The log goes first, so that a drop which is cut short leaves no table that lacks its files.
        self.storage.open(f"{folder}/{_LOG}").remove()
        self.storage.open(folder).remove()

    def _save(self, url: str, fields: Mapping[str, object]) -> None:
        self.storage.open(url).write([json.dumps({"version": _FORMAT, **fields}).encode()])
