"""When data is due."""

from datetime import timedelta
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, TypeAdapter

from airflow_lakeflow_triggers.specs.clock import ClockTrigger, Cron, Periodic, Recurrence
from airflow_lakeflow_triggers.specs.lengths import Interval

_CLOCKS: dict[str, type[ClockTrigger]] = {kind.__name__: kind for kind in (Cron, Periodic, Recurrence)}


def _read(value: Any) -> timedelta | ClockTrigger:
    if isinstance(value, ClockTrigger):
        return value
    if isinstance(value, dict) and value.get("kind") in _CLOCKS:
        return _CLOCKS[value["kind"]].model_validate(value.get("spec"))
    try:
        return TypeAdapter(Interval).validate_python(value)
    except ValueError:
        raise ValueError(
            'give a duration like "2 hours", or a clock trigger like Cron("0 0 6 * * ?").'
        ) from None


def _write(deadline: timedelta | ClockTrigger) -> float | dict[str, Any]:
    if isinstance(deadline, timedelta):
        return deadline.total_seconds()
    return {"kind": deadline.kind().__name__, "spec": deadline.to_json()}


Deadline = Annotated[
    timedelta | ClockTrigger, PlainValidator(_read), PlainSerializer(_write, when_used="json")
]
"""A duration, or a clock trigger."""
