"""The tasks that go ahead of one of a job's own: ``KEY.run_if`` and ``KEY.inputs``."""

import json
from typing import Any

from airflow.sdk import Context
from airflow.sdk.configuration import conf
from airflow.sdk.exceptions import AirflowFailException

from airflow_lakeflow_triggers.jobs.runners.call import TaskCall
from airflow_lakeflow_triggers.jobs.tasks.base import HelperOperator
from airflow_lakeflow_triggers.jobs.tasks.task import NO_INPUTS
from airflow_lakeflow_triggers.jobs.tasks.verdict import require_turn


class _Prelude(HelperOperator):
    def __init__(self, *, task_key: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.task_key = task_key


class RunIfOperator(_Prelude):
    """Waits for all of a task's parents, and then passes, skips or fails in its place."""

    def execute(self, context: Context) -> None:
        require_turn(self.plan, self.plan.job.by_key[self.task_key], context, judged=True)


class InputsOperator(_Prelude):
    """Decides whether a for-each runs, and returns its inputs, each as JSON."""

    def execute(self, context: Context) -> list[str]:
        step = self.plan.steps[self.task_key]
        assert step.task.for_each_task is not None
        require_turn(self.plan, step.task, context, judged=bool(step.task.depends_on))
        text = TaskCall(self.plan, step, context).fill(step.task.for_each_task.inputs, secrets=False)
        try:
            inputs = json.loads(text)
        except ValueError:
            inputs = None
        if not isinstance(inputs, list):
            raise AirflowFailException(f"The inputs must be a JSON array, not {text!r:.200}.")
        if len(inputs) > (limit := conf.getint("core", "max_map_length", fallback=1024)):
            raise AirflowFailException(
                f"There are {len(inputs):,} inputs. Raise [core] max_map_length from {limit:,}."
            )
        return [json.dumps(each) for each in inputs] or [NO_INPUTS]
