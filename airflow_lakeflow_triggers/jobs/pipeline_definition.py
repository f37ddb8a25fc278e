"""A Lakeflow pipeline, as the bundle of a ``pipeline_task`` defines it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class PipelineDefinition:
    """
    A pipeline as the bundle's target has it, with its ``${...}`` references resolved.

    :param key: Its key under ``resources.pipelines``.
    :param fields: The whole definition, by the bundle's own field names.
    :param schema: Its ``schema``, or else the older ``target``.
    :param sources: The notebooks and files that its ``libraries`` name, on this machine.
    :param root_path: The folder from which its Python imports modules.
    :param dependencies: The requirements of its environment.
    """

    key: str
    fields: Mapping[str, Any]
    catalog: str
    schema: str | None
    configuration: Mapping[str, str]
    sources: tuple[Path, ...]
    root_path: Path | None
    dependencies: tuple[str, ...]
