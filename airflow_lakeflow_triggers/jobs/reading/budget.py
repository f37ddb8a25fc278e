"""A bound on what references may expand a project to, so that a small file cannot take all memory."""

from airflow_lakeflow_triggers.jobs.findings import FindingError, Place

MOST_VALUES = 3_000_000
MOST_CHARACTERS = 50_000_000


class Budget:
    """Shared by all the jobs of a bundle or a template, since each of thousands may repeat one large value."""

    def __init__(self) -> None:
        self._values = self._characters = 0

    def spend(self, place: Place, values: int, characters: int) -> None:
        """Count what has been made, or is about to be, and refuse it if that passes the limit."""
        self._values += values
        self._characters += characters
        if self._values > MOST_VALUES or self._characters > MOST_CHARACTERS:
            raise FindingError(
                place,
                f"references expand the project to more than {MOST_VALUES:,} values or "
                f"{MOST_CHARACTERS // 10**6} MB of text, the limit. Split it, or repeat less.",
            )
