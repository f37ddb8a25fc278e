"""How a commit is described to a run, whatever the table's format."""

from datetime import datetime

from airflow_lakeflow_triggers.sources.base import Change, Position
from airflow_lakeflow_triggers.sources.stores.base import from_milliseconds

RECREATED = "TABLE RECREATED"
LOG_CLEANED = "LOG CLEANED"
ROLLED_BACK = "ROLLED BACK"

BREAKS = {
    ROLLED_BACK: "The table was taken back to an earlier state. Read it whole.",
    RECREATED: "The table was replaced by another at the same location. Read it whole.",
    LOG_CLEANED: "Commits were cleaned from the log before they were seen. Read the table whole.",
}
"""Operations that stand for a break in a table's history, and what each means."""

_YEAR_5000 = 95_617_584_000_000


def delta_time(written: object) -> datetime | None:
    """Return a time in a Delta log. The protocol asks for milliseconds, but some writers give finer units."""
    if not isinstance(written, int) or written < 0:
        return None
    while written >= _YEAR_5000:
        written //= 1000
    return from_milliseconds(written)


def commit_change(
    table: str, position: Position, version: int, operation: str | None, at: datetime
) -> Change:
    """Return the change for one commit."""
    details = {"table": table, "version": version, "operation": operation, "committed_at": at.isoformat()}
    if operation in BREAKS:
        details["note"] = BREAKS[operation]
    return Change(table, position, details, at)
