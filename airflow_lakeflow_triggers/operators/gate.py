"""The first task of a window DAG with dependencies."""

import json
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.triggers.base import StartTriggerArgs

from airflow_lakeflow_triggers.calendars.zones import plain
from airflow_lakeflow_triggers.specs.windows import TumblingWindow
from airflow_lakeflow_triggers.triggers.base import class_path
from airflow_lakeflow_triggers.triggers.window import WindowGateTrigger, describe_run

# The user that dag.test() and "airflow dags test" name on their runs.
_DAG_TEST = "dag_test"


class GateOperator(BaseOperator):
    """
    Holds a window until its dependencies have succeeded and a slot is free. It never uses a worker.

    In ``dag.test()`` nothing else runs, so it passes at once, and logs what it would have waited for.
    """

    ui_color = "#fff2cc"

    def __init__(self, *, window: TumblingWindow, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._spec = json.dumps(window.to_json())
        self.start_from_trigger = True
        self.start_trigger_args = StartTriggerArgs(
            class_path(WindowGateTrigger), "execute", {"spec": self._spec}
        )

    def execute(self, context: Context) -> None:
        # Reached only where there is no scheduler to start the trigger.
        run = context["dag_run"]
        if run.triggering_user_name != _DAG_TEST:
            self.defer(trigger=WindowGateTrigger(self._spec, describe_run(context)), method_name="execute")
        spec = TumblingWindow.model_validate_json(self._spec)
        window = spec.window_of_run(run.logical_date and plain(run.logical_date), plain(run.run_after))
        for dag_id, needed in spec.needs(window):
            self.log.info('A test does not wait for %s of "%s".', needed, dag_id or self.dag_id)
