"""The first task of a window DAG with dependencies."""

import json
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.triggers.base import StartTriggerArgs

from airflow_lakeflow_triggers.specs.windows import TumblingWindow
from airflow_lakeflow_triggers.triggers.base import class_path
from airflow_lakeflow_triggers.triggers.window import WindowGateTrigger, describe_run


class GateOperator(BaseOperator):
    """Holds a window until its dependencies have succeeded and a slot is free. It never uses a worker."""

    ui_color = "#fff2cc"

    def __init__(self, *, window: TumblingWindow, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._spec = json.dumps(window.to_json())
        self.start_from_trigger = True
        self.start_trigger_args = StartTriggerArgs(
            class_path(WindowGateTrigger), "execute", {"spec": self._spec}
        )

    def execute(self, context: Context) -> None:
        # Reached only where there is no scheduler to start the trigger, as in dag.test().
        self.defer(trigger=WindowGateTrigger(self._spec, describe_run(context)), method_name="execute")
