"""What started a run."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from airflow.sdk import Context

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.calendars.zones import plain
from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.internals.dag_runs import RUN_ID_PREFIX
from airflow_lakeflow_triggers.jobs.plan import JobTrigger, Plan
from airflow_lakeflow_triggers.jobs.references import TIME_PARTS
from airflow_lakeflow_triggers.jobs.settings import EACH_TASK
from airflow_lakeflow_triggers.operators.changes import firing
from airflow_lakeflow_triggers.sources.base import Details
from airflow_lakeflow_triggers.specs.clock import ClockTrigger, Continuous
from airflow_lakeflow_triggers.specs.completions import JobCompletion, upstream_of
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.specs.files import FileArrival
from airflow_lakeflow_triggers.specs.models import ModelUpdate
from airflow_lakeflow_triggers.specs.sql import SqlChange
from airflow_lakeflow_triggers.specs.sql_condition import SqlCondition
from airflow_lakeflow_triggers.specs.tables import TableUpdate
from airflow_lakeflow_triggers.specs.windows import TumblingWindow
from airflow_lakeflow_triggers.watching.names import watcher_assets

_TYPES = {
    FileArrival: "file_arrival",
    TableUpdate: "table",
    SqlChange: "table",
    ModelUpdate: "model",
    Continuous: "continuous",
    JobCompletion: "job_completion",
    SqlCondition: "table",
}


class Cause:
    """Which of a job's triggers started a run, and with what."""

    def __init__(self, plan: Plan, context: Context) -> None:
        self._plan = plan
        self._run: Any = context["dag_run"]
        self._firing = firing(context)
        self.changes = self._firing.changes

    @property
    def logical_time(self) -> datetime:
        """The time that the run stands for."""
        return plain(self._run.logical_date or self._run.run_after)

    @cached_property
    def trigger(self) -> JobTrigger | None:
        """The trigger, unless a person or another job started the run without choosing its changes."""
        triggers = self._plan.triggers
        if self._firing.asset:
            # By its asset too, as its filter may have been edited since.
            specs = watcher_assets(self._plan.dag_id, [each.spec for each in triggers]).get(
                self._firing.asset, []
            )
            specs.sort(key=lambda spec: spec.key != self._firing.trigger)
            return next((each for each in triggers if specs and each.spec is specs[0]), None)
        if self.changes:
            return self._trigger_of(self.changes[0])
        return next(iter(self.due), None)

    @cached_property
    def due(self) -> list[JobTrigger]:
        """The triggers whose time the run stands for, if the clock started it."""
        if self._run.run_type not in ("scheduled", "backfill"):
            return []
        just_before = self.logical_time - timedelta.resolution
        timed = [each for each in self._plan.triggers if not isinstance(each.spec, DataTrigger)]
        due = [
            each
            for each in timed
            if isinstance(each.spec, ClockTrigger) and each.spec.next_after(just_before) == self.logical_time
        ]
        return due or timed[:1]

    def _trigger_of(self, change: Details) -> JobTrigger | None:
        """Return the trigger that a chosen change stands in for: one that watches its place, or else the first."""
        by_data = [each for each in self._plan.triggers if isinstance(each.spec, DataTrigger)]
        where = f"{change.get('path') or change.get('table')}/"
        for each in by_data:
            assert isinstance(each.spec, DataTrigger)
            if any(where.startswith(f"{place.label}/") for place in each.spec.places):
                return each
        return next(iter(by_data), None)

    @property
    def window(self) -> Window | None:
        """The run's window, if the job has them."""
        if self._windows is None:
            return None
        return self._windows.window_of_run(
            self._run.logical_date and self.logical_time, plain(self._run.run_after)
        )

    @property
    def _windows(self) -> TumblingWindow | None:
        return next(
            (each.spec for each in self._plan.triggers if isinstance(each.spec, TumblingWindow)), None
        )

    def resolve(self, names: list[str]) -> object:
        """Return the value of a reference under ``job.trigger``. Where no such trigger fired, it is empty."""
        match names:
            case ["type"] if self.trigger:
                return _TYPES.get(type(self.trigger.spec), "periodic")
            case ["type"]:
                return "run_job_task" if self._run.run_id.startswith(RUN_ID_PREFIX) else "one_time"
            case ["time", part]:
                at = plain(self._run.run_after)
                by_clock = self.trigger and isinstance(self.trigger.spec, ClockTrigger)
                return TIME_PARTS[part](at.replace(second=0, microsecond=0) if by_clock else at)
            case ["tumbling_window", bound, part]:
                if self._windows is None:
                    raise LakeflowError("This job has no tumbling_window trigger, so a run has no window.")
                return TIME_PARTS[part](getattr(self.window, bound).astimezone(self._windows.grid.zone))
            case ["file_arrival", _]:
                return self._location()
            case ["table_update", "updated_tables"]:
                return list(dict.fromkeys(change["table"] for change in self.changes if "table" in change))
            case ["table_update", *rest]:
                return self._commit(rest)
            case ["model", _]:
                return [change for change in self.changes if "full_name" in change]
            case ["job_completion", _]:
                return self._completed_jobs()
            case ["changes"]:
                return list(self.changes)
        return []

    def _completed_jobs(self) -> list[dict[str, Any]]:
        """Return the latest completion of each upstream job, in the fields of Databricks' ``CompletedJob``."""
        latest = {upstream_of(change): change for change in self.changes}
        spec = self.trigger and self.trigger.spec
        upstreams = spec.upstreams if isinstance(spec, JobCompletion) else ()
        return [_completed_job(latest[each]) for each in upstreams if each in latest]

    def _location(self) -> str:
        watching = next(
            (each for each in (self.trigger, *self._plan.triggers) if each and each.location), None
        )
        if watching is None:
            return ""
        # A local task cannot open a volume by its path in Databricks.
        steps = self._plan.steps.values()
        remote = not steps or any(step.runner == EACH_TASK for step in steps)
        return str(watching.location if remote else getattr(watching.spec, "url", ""))

    def _commit(self, names: list[str]) -> object:
        table = None if names[0] in ("version", "commit_timestamp") else names.pop(0).lower()
        commits = [
            each
            for each in self.changes
            if "version" in each and table in (None, each.get("table", "").lower())
        ]
        if len({each.get("table") for each in commits}) > 1:
            raise LakeflowError(
                "Several tables changed. Name one, as in {{job.trigger.table_update.`a.b.c`.version}}."
            )
        if not commits:
            return ""
        last = commits[-1]
        if names == ["version"]:
            return last["version"]
        # A commit that was chosen by hand may have no time.
        at = datetime.fromisoformat(last["committed_at"]) if "committed_at" in last else self.logical_time
        return TIME_PARTS[names[1]](at)


def _completed_job(change: dict[str, Any]) -> dict[str, Any]:
    # One that was chosen by hand may give only its job.
    code = "SUCCESS" if change.get("state", "success") == "success" else "RUN_EXECUTION_ERROR"
    return {
        "job_id": str(upstream_of(change)),
        "run_id": str(change.get("run_id", "")),
        "termination_code": change.get("termination_code", code),
        "completion_time": change.get("completed_at", "").replace("+00:00", "Z"),
    }
