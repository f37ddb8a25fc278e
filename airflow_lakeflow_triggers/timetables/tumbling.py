"""Tumbling windows as ordinary data intervals, created at a pace that cannot deadlock."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self, overload

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval
from airflow.utils.types import DagRunType

from airflow_lakeflow_triggers.calendars.spans import Window, describe_span
from airflow_lakeflow_triggers.calendars.zones import plain
from airflow_lakeflow_triggers.specs.options import takes_options_of
from airflow_lakeflow_triggers.specs.windows import TumblingWindow
from airflow_lakeflow_triggers.timetables import base
from airflow_lakeflow_triggers.windows import pace
from airflow_lakeflow_triggers.windows.record import WindowRecord

if TYPE_CHECKING:
    from airflow_lakeflow_triggers.internals.past_runs import History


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
    def max_active_runs(self) -> int:
        """What the DAG's ``max_active_runs`` must be."""
        return pace.most_active(self.spec)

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
        if question.history:
            return self._answer_from_history(question, question.history)
        record = WindowRecord(reached=question.last[1] if question.last else None)
        return self._run_of(next(self._ahead(record, question), None), question)

    def has_run(self, interval: Window, history: History) -> bool:
        from airflow_lakeflow_triggers.internals.window_record import RecordKeeper

        return RecordKeeper(history.session, history.dag_id, self.spec.grid).has_finished(interval)

    def _answer_from_history(self, question: base.Question, history: History) -> DagRunInfo | None:
        from airflow_lakeflow_triggers.internals.window_definitions import publish
        from airflow_lakeflow_triggers.internals.window_record import RecordKeeper
        from airflow_lakeflow_triggers.internals.window_slots import SlotKeeper

        record = RecordKeeper(history.session, history.dag_id, self.spec.grid).save()
        SlotKeeper(history.session, history.dag_id, self.spec).rebalance()
        if not publish(history.session, history.dag_id, self.spec) and record.reached:
            return None  # Gates and the status page report it. More runs would only be wrong too.
        # A run that was deleted before it ended comes first, whatever the pace: later ones may be waiting for it.
        if lost := self._first_without_run(record.unfinished(self.spec.grid), history):
            return self._run_of(lost, question)
        run = self._run_of(self._first_without_run(self._ahead(record, question), history), question)
        if run and self.spec.depends_on and history.count_unfinished() >= pace.most_unfinished(self.spec):
            newest, now = history.latest()[0], base.now()
            return base.ask_again(newest, now + pace.retry_after(now - newest.created_at))
        return run

    def _ahead(self, record: WindowRecord, question: base.Question) -> Iterator[Window]:
        grid = self.spec.grid
        return record.ahead(grid, grid.index_from(question.earliest) if question.earliest else 0)

    def _first_without_run(self, windows: Iterator[Window], history: History) -> Window | None:
        start = history.first_free(window.start for window in windows)
        return self.spec.grid.window_at(start) if start else None

    def _run_of(self, window: Window | None, question: base.Question) -> DagRunInfo | None:
        if window is None or (question.latest and window.start > question.latest):
            return None
        return base.run_info(*window, self.spec.due_at(window))
