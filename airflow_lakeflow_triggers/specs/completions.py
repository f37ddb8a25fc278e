"""The spec for runs of other jobs that end."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from airflow_lakeflow_triggers.calendars import words
from airflow_lakeflow_triggers.specs.base import OneOrMore, OneOrMoreLike
from airflow_lakeflow_triggers.specs.data import DataTrigger, WatchedPlace
from airflow_lakeflow_triggers.specs.locations import ConnId
from airflow_lakeflow_triggers.specs.options import Option, option
from airflow_lakeflow_triggers.stored import completions_asset

CompletionStatus = Literal["SUCCESS", "FAILED", "DONE"]

Upstream = str | int
"""A DAG's id, or the id of a job in Databricks."""


def _check_dag_id(dag_id: str) -> str:
    if not dag_id or len(dag_id) > 250 or not all(each.isalnum() or each in "._-" for each in dag_id):
        raise ValueError('this is not the id of a DAG, which has only letters, digits, ".", "-" and "_".')
    return dag_id


_DagId = Annotated[str, AfterValidator(_check_dag_id)]
_JobId = Annotated[int, Field(gt=0)]


class JobCompletion(DataTrigger):
    """
    Starts a run once each of some DAGs and Databricks jobs has completed a run since the last.

    It has every option of :class:`DataTrigger`.

    :param dag_ids: DAGs of this Airflow.
    :param status: How those runs must end: ``SUCCESS``, ``FAILED``, or ``DONE`` for either.
    :param job_ids: Jobs that still run in Databricks.
    :param conn_id: The connection to their workspace.
    :param job_conn_ids: Other connections, by job id, for jobs in other workspaces.
    """

    source: ClassVar[str] = "airflow_lakeflow_triggers.sources.completions:open_source"

    dag_ids: Option[OneOrMore[_DagId], OneOrMoreLike[str]] = option(default=(), kw_only=False)
    status: CompletionStatus = Field(default="SUCCESS", kw_only=False)
    job_ids: Option[OneOrMore[_JobId], OneOrMoreLike[int]] = option(default=())
    job_conn_ids: dict[int, ConnId] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.upstreams:
            raise ValueError("it waits for nothing. Give dag_ids, or job_ids for jobs in Databricks.")
        for each in self.upstreams:
            if self.upstreams.count(each) > 1:
                raise ValueError(f'"{each}" is listed twice. List each once.')
        for job_id in self.job_ids:
            if not self.job_conn_ids.get(job_id, self.conn_id):
                raise ValueError(f"the job {job_id} needs a Databricks conn_id.")
        if self.conn_id and not self.job_ids:
            raise ValueError("conn_id is for jobs in Databricks. Give their job_ids, or remove it.")
        return self

    @property
    def upstreams(self) -> tuple[Upstream, ...]:
        """What it waits for, in the order of its places."""
        return (*self.dag_ids, *self.job_ids)

    @property
    def identity(self) -> str:
        # Each job has its own cursor, so adding or removing one keeps the others' places.
        return "jobs"

    @property
    def places(self) -> Sequence[WatchedPlace]:
        places = [WatchedPlace(None, f"dag {each}", f"the runs of {each}") for each in self.dag_ids]
        for job_id in self.job_ids:
            conn_id = self.job_conn_ids.get(job_id, self.conn_id)
            places.append(WatchedPlace(conn_id, f"job {job_id}", f"the job {job_id}", is_absolute=True))
        return places

    @property
    def reads_assets(self) -> Sequence[str]:
        return [completions_asset(each) for each in self.dag_ids]

    def wants(self, state: str) -> bool:
        """Return whether a run that ended as ``success`` or ``failed`` counts."""
        return self.status in ("DONE", state.upper())

    def lacks(self, changes: Sequence[Mapping[str, Any]]) -> str | None:
        completed = set(map(upstream_of, changes))
        missing = [str(each) for each in self.upstreams if each not in completed]
        return f"a run of {', '.join(missing)}" if missing else None

    def describe(self) -> str:
        outcome = {"SUCCESS": "succeeded", "FAILED": "failed", "DONE": "finished"}[self.status]
        names = [*self.dag_ids, *(f"job {each}" for each in self.job_ids)]
        return f"When {words.listing(names)} {'has' if len(names) == 1 else 'have'} {outcome}"


def upstream_of(change: Mapping[str, Any]) -> Upstream | None:
    """Return the DAG or the job whose run a change is, if it is one."""
    return change.get("dag_id") or change.get("job_id")
