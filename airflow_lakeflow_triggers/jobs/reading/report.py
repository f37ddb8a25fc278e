"""Collects the findings about one definition."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ValidationError

from airflow_lakeflow_triggers.errors import FieldError
from airflow_lakeflow_triggers.jobs.findings import Finding, FindingError, Kind, Place
from airflow_lakeflow_triggers.jobs.reading.tree import Keys, Map
from airflow_lakeflow_triggers.specs.base import explain, suggest


class Report:
    """
    Findings about one job, or about none in particular.

    :ivar blocked: Whether one of them keeps the job from becoming a DAG.
    """

    def __init__(self, findings: list[Finding], job: str | None = None) -> None:
        self.findings = findings
        self.blocked = False
        self._job = job

    def add(self, finding: Finding) -> None:
        """Record a finding once."""
        if finding.kind == "invalid":
            self.blocked = True
        finding = replace(finding, job=self._job)
        # Repeats come close together, and a search of them all would take quadratic time.
        if finding not in self.findings[-200:]:
            self.findings.append(finding)

    def note(self, kind: Kind, place: Place, message: str, *needs: str) -> None:
        """Record a finding. ``needs`` is as in :class:`Finding`."""
        self.add(Finding(kind, place, message, needs=needs))

    def unknown(self, place: Place, name: object, known: Iterable[str]) -> None:
        """Warn of a field that nothing reads."""
        self.note(
            "warning", place, f'"{name}" is not a known field, and is ignored. {suggest(str(name), known)}'
        )

    def unknown_keys(self, node: Map, known: Iterable[str]) -> None:
        """Warn of each key of a mapping that nothing reads."""
        for name in [name for name in node if name not in known]:
            self.unknown(node.at(name), name, known)

    def raise_all(self, errors: list[FindingError]) -> None:
        """Stop if there are errors, with all of them reported, so that one edit can settle them."""
        for error in errors[:-1]:
            self.add(error.finding)
        if errors:
            raise errors[-1]

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Record a finding that is raised, and go on after the block."""
        try:
            yield
        except FindingError as error:
            self.add(error.finding)
            self.blocked = True


def validate[M: BaseModel](model: type[M], data: Any, node: Map, names: dict[str, str] | None = None) -> M:
    """
    Build a model, or raise its first fault at the line where that was written.

    :param names: The file's name for each field that it calls something else.
    """
    try:
        return model.model_validate(data)
    except ValidationError as error:
        path, message = explain(error)[0]
        cause = error.errors()[0].get("ctx", {}).get("error")
    # Pydantic's path also names the member of a union that was tried, as in "list[str]".
    keys: Keys = tuple(key for key in path if "[" not in str(key))
    if keys and names:
        keys = (names.get(str(keys[0]), keys[0]), *keys[1:])
    fields = [key for key in keys if isinstance(key, str)]
    if fields:
        message = f"{fields[-1]}: {message}"
    if not message.endswith((".", "?")):
        message += "."
    if isinstance(cause, FieldError):
        keys += cause.keys
    raise FindingError(node.at(*keys), message, field=keys)
