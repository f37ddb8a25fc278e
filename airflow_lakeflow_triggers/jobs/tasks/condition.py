"""The task that checks the ``sql_condition`` of a job's schedule."""

from datetime import timedelta
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowSkipException

from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
from airflow_lakeflow_triggers.internals.assets import private_asset
from airflow_lakeflow_triggers.internals.dag_runs import HELPER_PREFIX, UNMET_KEY
from airflow_lakeflow_triggers.internals.supervisor import AssetStore
from airflow_lakeflow_triggers.jobs.runners.cause import Cause
from airflow_lakeflow_triggers.jobs.tasks.base import HelperOperator
from airflow_lakeflow_triggers.specs.sql_condition import SqlCondition
from airflow_lakeflow_triggers.stored import asset_name
from airflow_lakeflow_triggers.watching.sensing import Sensing

CONDITION_TASK = f"{HELPER_PREFIX}condition"

_TIME_LIMIT = timedelta(minutes=5)  # Lakeflow's.


class ConditionOperator(HelperOperator):
    """
    Skips a run that the clock started, unless its trigger's condition holds. Other runs pass.

    It remembers as a sensor does, so a run that has passed passes again when it is cleared.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(execution_timeout=_TIME_LIMIT, max_active_tis_per_dag=1, **kwargs)
        self._asset = asset_name(self.dag_id, "sensor", self.task_id)
        self.add_inlets([private_asset(self._asset)])

    def execute(self, context: Context) -> None:
        conditions = [each.condition for each in Cause(self.plan, context).due]
        if conditions and not any(
            each is None or self._holds(each, context["run_id"]) for each in conditions
        ):
            reason = "Skipped: the trigger's sql_condition does not hold."
            context["ti"].xcom_push(UNMET_KEY, True)
            context["ti"].update_dagrun_note(reason)
            raise AirflowSkipException(reason)

    def _holds(self, condition: SqlCondition, run_id: str) -> bool:
        sensing = Sensing(condition, AirflowConnections(), AssetStore(self._asset))
        if sensing.recall(run_id) is not None:
            return True
        if not sensing.look_fully():
            sensing.pass_over()
            return False
        sensing.take(run_id)
        return True
