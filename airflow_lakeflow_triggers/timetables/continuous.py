"""One run after another, with back-off after failures."""

from datetime import timedelta
from itertools import takewhile
from typing import Any, Self

from airflow.timetables.base import DagRunInfo

from airflow_lakeflow_triggers.calendars.spans import back_off
from airflow_lakeflow_triggers.specs.clock import Continuous
from airflow_lakeflow_triggers.timetables import base

_FAILURES_COUNTED = 20


class ContinuousTimetable(base.HistoryTimetable):
    """Keeps one run going, as a :class:`~airflow_lakeflow_triggers.Continuous` says."""

    periodic = False
    active_runs_limit = 1

    def __init__(self, spec: Continuous) -> None:
        self.spec = spec
        self.description = spec.describe()

    @property
    def summary(self) -> str:
        return "Continuous"

    def serialize(self) -> dict[str, Any]:
        return {"version": base.VERSION, "spec": self.spec.to_json()}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        base.check_version(data)
        return cls(Continuous.model_validate(data["spec"]))

    def answer(self, question: base.Question) -> DagRunInfo | None:
        start = max(base.now(), question.earliest or base.now())
        runs = question.history.latest(_FAILURES_COUNTED) if question.history else []
        if runs and runs[0].state not in ("success", "failed"):
            # The scheduler asks nothing while the DAG is at max_active_runs, so this means "once it ends".
            return base.ask_again(runs[0], start + timedelta(seconds=1))
        if failures := list(takewhile(lambda run: run.state == "failed", runs)):
            wait = back_off(self.spec.first_back_off, len(failures) - 1, self.spec.max_back_off)
            start = max(start, (failures[0].finished_at or start) + wait)
        return None if question.latest and start > question.latest else base.run_info(start, start, start)
