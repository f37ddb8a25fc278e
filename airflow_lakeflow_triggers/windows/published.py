"""What the scheduler tells gates and sensors about a DAG, as they cannot read its definition."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, field_serializer

from airflow_lakeflow_triggers.specs.windows import TumblingWindow

GRID_KEY = "grid"

Halt = Literal["paused", "removed", "broken"]

HALTS: dict[Halt, str] = {
    "paused": "is paused",
    "removed": "has been removed",
    "broken": "has an import error",
}


class Published(BaseModel):
    """
    A DAG's windows as the scheduler last saw them, or why it has none that can be waited for.

    :param halt: Why none of them runs for now. Version 1 does not say.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    version: Literal[1, 2] = 2
    window: TumblingWindow | None = None
    problem: str | None = None
    halt: Halt | None = None

    @field_serializer("window")
    def _write(self, window: TumblingWindow | None) -> object:
        return window and window.to_json()
