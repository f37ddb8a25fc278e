"""The options of Auto Loader and ``read_files``. Each one is honoured, or changes no row, or is refused."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError

if TYPE_CHECKING:
    from pyspark.sql.types import StructType

FORMATS = ("csv", "json", "parquet", "text", "binaryfile")

PACING = frozenset({"maxfilespertrigger", "maxbytespertrigger"})
"""Options that only cut a stream into smaller batches."""

# Where Databricks keeps its state, and how it learns of files.
_PLUMBING = {
    "schemalocation", "usenotifications", "usemanagedfileevents", "useincrementallisting", "backfillinterval",
    "validateoptions", "mergeschema", "inferschema", "region", "queueurl", "queuename", "fetchparallelism",
}  # fmt: skip
_FREE = {
    "format", "schema", "schemahints", "rescueddatacolumn", "partitioncolumns", "pathglobfilter", "sep", "quote",
    "escape", "nullvalue", "dateformat", "timestampformat",
}  # fmt: skip
_BOOLEAN = ("true", "false")
_CHOICES = {
    "header": _BOOLEAN,
    "multiline": _BOOLEAN,
    "wholetext": _BOOLEAN,
    "infercolumntypes": _BOOLEAN,
    "allowoverwrites": _BOOLEAN,
    "ignoreleadingwhitespace": ("false",),
    "ignoretrailingwhitespace": ("false",),
    "schemaevolutionmode": ("addnewcolumns", "rescue", "failonnewcolumns", "none"),
    "includeexistingfiles": ("true",),
    "recursivefilelookup": ("true",),
    "cleansource": ("off",),
    "mode": ("permissive",),
    "encoding": ("utf-8", "utf8"),
}
_SYNONYMS = {"delimiter": "sep", "charset": "encoding", "filenamepattern": "pathglobfilter"}


@dataclass(frozen=True)
class FileOptions:
    """
    Which files are read, and how.

    :param given: The options, named in lower case and without ``cloudFiles.``.
    :param schema: The columns, if they are not to be inferred.
    """

    path: str
    given: Mapping[str, str]
    schema: "StructType | str | None"

    def is_on(self, name: str, *, default: bool = False) -> bool:
        """Return a boolean option."""
        return self.given[name] == "true" if name in self.given else default

    @property
    def evolution(self) -> str:
        """What is done with a column that the schema lacks."""
        return self.given.get("schemaevolutionmode", "none" if self.schema else "addnewcolumns")

    @property
    def rescue_column(self) -> str | None:
        """The column that takes the values which do not fit the schema, if there is one."""
        by_default = self.evolution == "rescue" or (self.evolution != "none" and not self.schema)
        return self.given.get("rescueddatacolumn") or ("_rescued_data" if by_default else None)


def file_options(
    path: str, written: Mapping[str, str], schema: "StructType | str | None" = None
) -> FileOptions:
    """Check the options of one read."""
    given = dict(check_option(name, value) for name, value in written.items())
    options = FileOptions(path, given, schema or given.get("schema"))
    if options.schema and options.evolution == "addnewcolumns":
        raise LakeflowError("addNewColumns cannot be used with a schema. Give the columns as schemaHints.")
    return options


def check_option(written: str, value: str | None) -> tuple[str, str]:
    """Return an option's plain name and value, or refuse it. Without a value, only the name is checked."""
    name = written.lower().removeprefix("cloudfiles.")
    name = _SYNONYMS.get(name, name)
    choices = FORMATS if name == "format" else _CHOICES.get(name)
    if choices and value is not None and value.lower() not in choices:
        raise InexactError(f'{written} = "{value}"', f"Use {' or '.join(choices)}, or another runner.")
    if not choices and name not in _FREE | _PLUMBING | PACING:
        raise InexactError(f"The option {written}", "Remove it, or give this task another runner.")
    return name, (value or "").lower() if choices else value or ""


def check_stream_format(name: str) -> None:
    """Refuse a stream that is neither of files nor of a Delta table."""
    if name.lower() not in ("cloudfiles", "delta"):
        raise InexactError(f'A stream of the format "{name}"', "Use cloudFiles or delta, or another runner.")


def skips_changes(written: Mapping[str, str]) -> bool:
    """Check the options of a stream over a table, and return whether it passes over commits that change rows."""
    given = {name.lower(): value.lower() for name, value in written.items()}
    for name, value in written.items():
        if name.lower() not in (*PACING, "skipchangecommits") and value.lower() != "false":
            raise InexactError(f"The option {name}", "Remove it, or give this task another runner.")
    return given.get("skipchangecommits") == "true"
