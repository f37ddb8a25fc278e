"""What is wrong with, or missing from, a definition."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.redaction import without_secrets

Kind = Literal["invalid", "setting", "warning"]


class Place(NamedTuple):
    """A line of a file."""

    file: Path
    line: int = 1


@dataclass(frozen=True)
class Finding:
    """
    One thing to tell the person who owns a definition.

    :param kind: ``invalid`` if the file is wrong, ``setting`` if ``lakeflow.yml`` lacks something.
    :param needs: The path of keys in ``lakeflow.yml`` that would settle it, then an example value.
    :param field: The path of keys to the field at fault, where one is.
    """

    kind: Kind
    place: Place
    message: str
    job: str | None = None
    needs: tuple[str, ...] = ()
    field: tuple[str | int, ...] = ()

    def __post_init__(self) -> None:
        # Messages quote what was written, and any field may have been given a password or a signed URL.
        object.__setattr__(self, "message", without_secrets(self.message, ()))
        object.__setattr__(self, "needs", tuple(without_secrets(each, ()) for each in self.needs))

    def __str__(self) -> str:
        job = f'job "{self.job}": ' if self.job else ""
        return f"{self.place.file}:{self.place.line}: {job}{self.message}"


class FindingError(DefinitionError):
    """A finding that stops the reading of a file or a job."""

    def __init__(
        self,
        place: Place,
        message: str,
        kind: Kind = "invalid",
        needs: tuple[str, ...] = (),
        *,
        field: tuple[str | int, ...] = (),
        job: str | None = None,
    ) -> None:
        self.finding = Finding(kind, place, message, job, needs, field)
        super().__init__(str(self.finding))
