"""Where a name lies in the warehouse, for the tasks that write it and the triggers that watch it."""

import re

from airflow_lakeflow_triggers.errors import LakeflowError

NAME = re.compile(r"[\w-]+")


def folder_of(warehouse_url: str, *names: str) -> str:
    """Return the folder of a catalog, schema or table. Unity Catalog's names do not mind letter case."""
    for name in names:
        if not NAME.fullmatch(name):
            raise LakeflowError(
                f'"{name}" cannot be a name in the warehouse. Use letters, digits, "_" and "-".'
            )
    return "/".join([warehouse_url.rstrip("/"), *(name.lower() for name in names)])
