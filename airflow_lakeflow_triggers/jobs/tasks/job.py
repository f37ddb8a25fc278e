"""A whole job, run on Databricks."""

from collections.abc import Mapping, Sequence
from typing import Any

from airflow.sdk import Context

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.jobs.plan import Plan
from airflow_lakeflow_triggers.jobs.runners.call import TaskCall
from airflow_lakeflow_triggers.jobs.runners.submissions import Submission, whole_job_parameters
from airflow_lakeflow_triggers.jobs.tasks.remote import RemoteOperator, RunLink
from airflow_lakeflow_triggers.triggers.remote import address


class LakeflowJobOperator(RemoteOperator):
    """
    Runs a deployed Databricks job, waits for it without a worker, and returns the run's id.

    :param job_id: The job's id.
    :param job_name: Or else its name.
    :param job_parameters: Parameters for the run.
    :param conn_id: The Databricks connection.
    :param plan: For a loaded job, its plan, which gives the name and the parameters.
    """

    template_fields: Sequence[str] = ("job_id", "job_name", "job_parameters", "conn_id")
    operator_extra_links = (RunLink(),)
    ui_color = "#ffdcd6"

    def __init__(
        self,
        *,
        job_id: int | str | None = None,
        job_name: str | None = None,
        job_parameters: Mapping[str, str] | None = None,
        conn_id: str = "databricks_default",
        plan: Plan | None = None,
        **kwargs: Any,
    ) -> None:
        if plan is None and (job_id is None) == (job_name is None):
            raise DefinitionError("LakeflowJobOperator needs one of job_id and job_name.")
        super().__init__(**kwargs)
        self.job_id = job_id
        self.job_name = job_name
        self.job_parameters = job_parameters
        self.conn_id = conn_id
        self.plan = plan

    def execute(self, context: Context) -> None:
        job_id, name, parameters = self.job_id, self.job_name, self.job_parameters
        if self.plan:
            # Not through the template fields: a job's text is never given to Jinja.
            job_id, name = self.plan.deployed_id, self.plan.job.name or self.plan.key
            parameters = whole_job_parameters(TaskCall(self.plan, None, context))
        request: dict[str, Any] = {"job_id": job_id} if job_id else {"job_name": name}
        if parameters:
            request["job_parameters"] = dict(parameters)
        self.submit(context, Submission(address("databricks", conn_id=self.conn_id), request))
