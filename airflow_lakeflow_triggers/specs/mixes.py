"""Which triggers can share a DAG."""

from collections.abc import Sequence

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.specs.base import TriggerSpec
from airflow_lakeflow_triggers.specs.clock import Continuous
from airflow_lakeflow_triggers.specs.windows import TumblingWindow

_ALONE: dict[type, str] = {
    TumblingWindow: "every run of such a DAG must be one window",
    Continuous: "such a DAG is always running",
}


def check_mix(triggers: Sequence[object], others: int = 0) -> None:
    """Refuse triggers that cannot work together, or beside some other things that start runs."""
    for trigger in triggers:
        if not isinstance(trigger, TriggerSpec):
            raise DefinitionError(
                f'{trigger!r} is not a trigger. Give one like FileArrival("/data/in") or Cron("0 0 6 * * ?").'
            )
        if len(triggers) + others > 1 and (reason := _ALONE.get(trigger.kind())):
            raise DefinitionError(
                f"{type(trigger).__name__} cannot be mixed with other triggers: {reason}. Give each its own DAG."
            )
