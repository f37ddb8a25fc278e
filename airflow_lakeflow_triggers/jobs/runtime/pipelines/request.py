"""What a task asks of an update. It is sent to the task's process as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Passage(NamedTuple):
    """A source file, or one cell of a notebook. Its language is ``py`` or ``sql``."""

    file: str
    line: int
    language: str
    text: str


@dataclass(frozen=True)
class UpdateRequest:
    """
    A pipeline with its source, and which of its tables to update.

    :param key: The pipeline's key in its bundle, by which it knows its own tables.
    :param refresh_selection: If this or ``full_refresh_selection`` names tables, only those are updated.
    """

    key: str
    catalog: str
    schema: str
    configuration: Mapping[str, str]
    passages: Sequence[Passage]
    full_refresh: bool = False
    refresh_selection: Sequence[str] = ()
    full_refresh_selection: Sequence[str] = ()
