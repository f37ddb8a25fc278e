"""The table features that deltalake lacks, refused by name before any row is read or written."""

from typing import Any

from airflow.sdk.exceptions import AirflowFailException

_UNREADABLE = {
    "typeWidening": "type widening",
    "typeWidening-preview": "type widening",
    "variantShredding": "variant shredding",
    "variantShredding-preview": "variant shredding",
}
_UNWRITABLE = {
    **_UNREADABLE,
    "rowTracking": "row tracking",
    "clustering": "liquid clustering",
    "identityColumns": "identity columns",
}


def require_readable_feed(table: Any, label: str) -> None:
    """Fail the task if a table's change data feed cannot be read."""
    lacking = _named(table.protocol().reader_features, _UNREADABLE)
    if table.metadata().configuration.get("delta.columnMapping.mode", "none").lower() != "none":
        lacking.append("column mapping (columnMapping)")
    if lacking:
        raise AirflowFailException(
            f"{label} uses {' and '.join(lacking)}, with which deltalake cannot read a change data feed. "
            "Read the run's versions with table_changes() in Spark or a SQL warehouse, or remove the feature "
            "with ALTER TABLE ... DROP FEATURE."
        )


def require_writable(table: Any, url: str) -> None:
    """Fail the task if rows cannot be appended to a table."""
    if lacking := _named(table.protocol().writer_features, _UNWRITABLE):
        raise AirflowFailException(
            f"The target {url} uses {' and '.join(lacking)}, which deltalake cannot write. "
            "Give a target that does not exist yet, or a handler that writes the rows another way."
        )


def _named(features: list[str] | None, names: dict[str, str]) -> list[str]:
    return [f"{names[feature]} ({feature})" for feature in sorted(features or ()) if feature in names]
