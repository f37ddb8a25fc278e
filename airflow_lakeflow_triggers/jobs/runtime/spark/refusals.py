"""What the warehouse's engine would ignore, or do otherwise than Databricks. ``check`` and tasks share these."""

import re

from airflow_lakeflow_triggers.errors import LakeflowError

_ANOTHER_RUNNER = "Give this task another runner."
_USE_A_PIPELINE = "Read it in a pipeline, or give this task another runner."

REFUSED_OPTIONS = {
    "txnappid": "Use MERGE to make the write safe to repeat.",
    "txnversion": "Use MERGE to make the write safe to repeat.",
    "readchangefeed": "Use DeltaChangesOperator.",
    "readchangedata": "Use DeltaChangesOperator.",
    "datachange": _ANOTHER_RUNNER,
}
"""Options of readers and writers, in lower case, and what to do instead."""

REFUSED_ATTRIBUTES = {
    "readStream": _USE_A_PIPELINE,
    "writeStream": _USE_A_PIPELINE,
    "sparkContext": "Use DataFrames.",
    "rdd": "Use DataFrames.",
    "input_file_name": _USE_A_PIPELINE,
    "overwritePartitions": "Use the option replaceWhere.",
    "mergeInto": "Use MERGE INTO in spark.sql().",
    "bucketBy": "Remove it.",
    "percentile_approx": "Use percentile.",
    "approx_percentile": "Use percentile.",
}

_SHARED_OPTIONS = {"path", "mode", "encoding", "charset", "multiline", "linesep", "compression"}
_TEXT_OPTIONS = {
    "csv": _SHARED_OPTIONS
    | {
        "header",
        "sep",
        "delimiter",
        "quote",
        "escape",
        "comment",
        "nullvalue",
        "inferschema",
        "allowtruncatedrows",
    },
    "json": _SHARED_OPTIONS | {"inferschema", "header"},
}
_ONLY_VALUES = {
    "partitionoverwritemode": {"static"},
    "encoding": {"utf-8", "utf8"},
    "charset": {"utf-8", "utf8"},
    "mode": {"failfast", "permissive"},
    "recursivefilelookup": {"false"},
    "modifiedafter": set(),
    "modifiedbefore": set(),
}
_REFUSED_SETTINGS = re.compile(
    r"spark\.sql\.(legacy\.\S+=(true|legacy)|casesensitive=true|sources\.partitionoverwritemode=dynamic)"
    r"|spark\.databricks\.delta\.(schema\.automerge\.enabled=true|write\.txn\S+)",
    re.IGNORECASE,
)
_REFUSED_STATEMENTS = re.compile(
    r"\s*(copy\s+into|describe\s+(history|detail)|restore|vacuum|alter|grant|revoke|declare|convert"
    r"|create\s+(or\s+(replace|refresh)\s+)?(temp\w*\s+)?(materialized\s+view|streaming|live|function))\b",
    re.IGNORECASE,
)
_REFUSED_FUNCTIONS = re.compile(
    r"\b(read_files|cloud_files|table_changes|input_file_name|current_user|session_user"
    r"|percentile_approx|approx_percentile)(?=\s*\()",
    re.IGNORECASE,
)
_QUOTES_AND_COMMENTS = re.compile(
    r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|--[^\n]*|/\*.*?\*/""", re.DOTALL
)


class InexactError(LakeflowError):
    """Something would not give the result that it gives on Databricks."""

    def __init__(self, what: str, remedy: str = _ANOTHER_RUNNER) -> None:
        super().__init__(f"{what} is not supported in the warehouse. {remedy}")


def check_option(name: str, value: str | None, source: str | None = None) -> None:
    """Refuse an option of a reader or writer. What is ``None`` is not known, and is not checked."""
    plain = name.lower()
    if plain in REFUSED_OPTIONS and str(value).lower() != "false":
        raise InexactError(f"The option {name}", REFUSED_OPTIONS[plain])
    if value is not None and plain in _ONLY_VALUES and value.lower() not in _ONLY_VALUES[plain]:
        raise InexactError(f"The option {name}={value}")
    if source in _TEXT_OPTIONS and plain not in _TEXT_OPTIONS[source]:
        raise InexactError(f"The {source} option {name}", "Remove it, and convert the column yourself.")


def check_setting(name: str, value: object) -> None:
    """Refuse a Spark setting that changes results, and that the engine would ignore."""
    if _REFUSED_SETTINGS.fullmatch(f"{name}={value}"):
        raise InexactError(f"The setting {name}={value}", "Remove it, or give this task another runner.")


def check_statement(sql: str) -> None:
    """Refuse a statement by its keywords."""
    bare = _QUOTES_AND_COMMENTS.sub(" ", sql)
    found = _REFUSED_STATEMENTS.match(bare) or _REFUSED_FUNCTIONS.search(bare)
    if found:
        raise InexactError(" ".join(found[1].upper().split()))
