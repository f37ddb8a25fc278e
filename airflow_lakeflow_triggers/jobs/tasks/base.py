"""What the tasks that a job's DAG has beyond the job's own share."""

from typing import Any

from airflow.sdk import BaseOperator

from airflow_lakeflow_triggers.jobs.plan import Plan


class HelperOperator(BaseOperator):
    """A task that the job does not define. Its id holds a dot, which no task key can."""

    ui_color = "#eeeeee"

    def __init__(self, *, plan: Plan, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.plan = plan
