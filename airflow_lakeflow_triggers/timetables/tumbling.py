"""Tumbling windows as ordinary data intervals, created at a pace that cannot deadlock."""

from datetime import datetime, timedelta
from itertools import count, takewhile
from typing import TYPE_CHECKING, Any, Self, overload

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval
from airflow.utils.types import DagRunType

from airflow_lakeflow_triggers.calendars.spans import describe_span
from airflow_lakeflow_triggers.calendars.zones import plain
from airflow_lakeflow_triggers.specs.options import takes_options_of
from airflow_lakeflow_triggers.specs.windows import TumblingWindow
from airflow_lakeflow_triggers.timetables import base

if TYPE_CHECKING:
    from airflow.models.dagrun import DagRun

    from airflow_lakeflow_triggers.internals.history import History

# Windows created beyond those that can execute, so that each gate is in place before its turn comes.
_LOOKAHEAD = 6
# Room above the pace for windows that are cleared or started by hand.
_SPARE_RUNS = 64
_SOONEST_RETRY, _LATEST_RETRY = timedelta(seconds=2), timedelta(seconds=30)


class TumblingWindowTimetable(base.HistoryTimetable):
    """
    Runs every window once, oldest first, whatever ``catchup`` says.

    It takes a :class:`~airflow_lakeflow_triggers.TumblingWindow`, or the arguments of one. Dependencies
    also need the gate that :class:`~airflow_lakeflow_triggers.LakeflowDag` adds.
    """

    @overload
    def __init__(self, spec: TumblingWindow, /) -> None: ...
    @overload
    @takes_options_of(TumblingWindow)
    def __init__(self, *args: Any, **kwargs: Any) -> None: ...
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        given = args[0] if args and isinstance(args[0], TumblingWindow) else None
        self.spec = given or TumblingWindow(*args, **kwargs)
        self.description = self.spec.describe()

    @property
    def summary(self) -> str:
        return f"Windows of {describe_span(self.spec.size)}"

    @property
    def pace(self) -> int:
        """How many scheduled windows may be unfinished at once."""
        grid, executing = self.spec.grid, self.spec.max_concurrency
        for dependency in self.spec.depends_on:
            if dependency.dag_id is None:
                # Windows closer together than this cannot wait for each other.
                executing = min(executing, 1 - grid.index_from(dependency.range_for(grid.window(0)).end))
        return executing + _LOOKAHEAD

    @property
    def max_active_runs(self) -> int:
        """What the DAG's ``max_active_runs`` must be."""
        return self.pace + _SPARE_RUNS if self.spec.depends_on else self.spec.max_concurrency

    def serialize(self) -> dict[str, Any]:
        return {"version": base.VERSION, "window": self.spec.to_json()}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        base.check_version(data)
        return cls(TumblingWindow.model_validate(data["window"]))

    def generate_run_id(
        self,
        *,
        run_type: DagRunType,
        run_after: pendulum.DateTime,
        data_interval: DataInterval | None,
        **extra: Any,
    ) -> str:
        named_for = data_interval.start if data_interval and run_type != DagRunType.MANUAL else run_after
        return run_type.generate_run_id(suffix=named_for.isoformat())

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        return base.interval(*self.spec.window_of_run(plain(run_after), plain(run_after)))

    def answer(self, question: base.Question) -> DagRunInfo | None:
        grid, history = self.spec.grid, question.history
        if history and not self._tend(history) and question.last:
            return None  # Gates and the status page report it. More runs would only be wrong too.
        first = max(
            grid.first,
            grid.index_at(question.last[1]) if question.last else 0,
            grid.index_from(question.earliest) if question.earliest else 0,
        )
        starts = (grid.window(index).start for index in takewhile(grid.exists, count(first)))
        start = history.first_free(starts) if history else next(starts, None)
        if start is None or (question.latest and start > question.latest):
            return None
        if history and self.spec.depends_on and history.count_unfinished() >= self.pace:
            newest, now = history.latest()[0], base.now()
            wait = min(max((now - newest.created_at) / 4, _SOONEST_RETRY), _LATEST_RETRY)
            return base.ask_again(newest[:2], now + wait)
        window = grid.window(grid.index_at(start))
        return base.run_info(*window, self.spec.due_at(window))

    def on_run_start(self, run: "DagRun") -> None:
        """Give a manual run its window, which Airflow infers from another date or not at all."""
        from airflow_lakeflow_triggers.internals.history import History

        if run.run_type not in (DagRunType.SCHEDULED, DagRunType.BACKFILL_JOB):
            logical_date: datetime | None = run.logical_date and plain(run.logical_date)
            run.data_interval_start, run.data_interval_end = self.spec.window_of_run(
                logical_date, plain(run.run_after)
            )
        if history := History.of(run):
            self._tend(history)

    def on_run_success(self, run: "DagRun") -> None:
        """Let the next window of a self-dependent DAG go at once."""
        from airflow_lakeflow_triggers.internals import windows
        from airflow_lakeflow_triggers.internals.history import History

        if self.spec.is_self_dependent and run.logical_date and (history := History.of(run)):
            window = self.spec.window_of_run(plain(run.logical_date), plain(run.run_after))
            if window.start == run.logical_date:
                windows.hand_over(history.session, run.dag_id, self.spec, window)

    def _tend(self, history: "History") -> bool:
        from airflow_lakeflow_triggers.internals import windows

        if self.spec.is_self_dependent:
            windows.unblock(history.session, history.dag_id, self.max_active_runs)
        return windows.publish(history.session, history.dag_id, self.spec)
