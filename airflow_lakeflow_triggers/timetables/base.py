"""What this package's timetables share: a stored version, and a view of the DAG's runs."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.calendars.zones import plain
from airflow_lakeflow_triggers.errors import DefinitionError, LakeflowError
from airflow_lakeflow_triggers.internals.database import storable_times

if TYPE_CHECKING:
    from airflow.models.dag import DagModel
    from airflow.models.dagrun import DagRun

    from airflow_lakeflow_triggers.internals.past_runs import History, PastRun

VERSION = 1


def check_version(data: dict[str, Any]) -> None:
    """Refuse a serialised timetable that this release would misread."""
    if data.get("version") != VERSION:
        raise DefinitionError(
            "A newer airflow-lakeflow-triggers serialised this timetable. Upgrade this one."
        )


def now() -> datetime:
    """Return the time."""
    return plain(pendulum.now("UTC"))


def interval(start: datetime, end: datetime) -> DataInterval:
    """Return a data interval in Airflow's types."""
    return DataInterval(pendulum.instance(start), pendulum.instance(end))


def run_info(start: datetime, end: datetime, run_after: datetime) -> DagRunInfo:
    """Return a run in Airflow's types."""
    return DagRunInfo(pendulum.instance(run_after), interval(start, end))


def ask_again(existing: PastRun, at: datetime) -> DagRunInfo:
    """
    Return an answer that starts no run, and has the scheduler ask again at a given time.

    After ``None`` it would ask only at the next parse. Offered a run that exists, it skips it and asks anew.
    """
    return run_info(existing.start, existing.end, at)


class Question(NamedTuple):
    """
    What a timetable is asked, in plain UTC.

    :param last: The data interval of the latest scheduled run.
    :param history: The DAG's runs. ``None`` before the first, and when Airflow only lists dates, as for a backfill.
    """

    last: tuple[datetime, datetime] | None
    earliest: datetime | None
    latest: datetime | None
    catchup: bool
    history: History | None


class _InfoWithHistory(DagRunInfo):
    # Not on the timetable itself, which Airflow caches and shares.
    history: History | None


class HistoryTimetable(Timetable):
    """
    A timetable that decides from the DAG's scheduled runs, and is not misled by a backfill ahead of them.

    A fault in its answer leaves that DAG with no next run until it is next parsed. With a history, the guard
    sees to that. Without one there is nothing to undo, and Airflow logs the fault.
    """

    def answer(self, question: Question) -> DagRunInfo | None:
        """Return the next run."""
        raise NotImplementedError

    def has_run(self, interval: Window, history: History) -> bool:
        """Return whether a data interval is known to have had a run, which has since been deleted."""
        return False

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        return DataInterval.exact(run_after)

    def run_info_from_dag_run(self, *, dag_run: DagRun) -> DagRunInfo:
        from airflow_lakeflow_triggers.internals.past_runs import History

        # Airflow calls this unguarded, and its own version raises for a run that has no data interval.
        start = dag_run.data_interval_start or dag_run.logical_date or dag_run.run_after
        info = _InfoWithHistory(*run_info(start, dag_run.data_interval_end or start, dag_run.run_after))
        info.history = History.of(dag_run)
        return info

    def next_dagrun_info_v2(
        self, *, last_dagrun_info: DagRunInfo | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        history: History | None = getattr(last_dagrun_info, "history", None)
        if history is None:
            given = last_dagrun_info.data_interval if last_dagrun_info else None
            last = (plain(given.start), plain(given.end)) if given else None
            return _storable(self.answer(_question(last, restriction, None)))
        with history.guarded("plan its next run"):
            return self._answer_with(history, restriction)
        return None

    def next_run_info_from_dag_model(self, *, dag_model: DagModel) -> DagRunInfo | None:
        """
        Return the run that the scheduler is about to create, or plan anew if that would be a repeat.

        A plan is that wrong when `airflow db clean` has left no scheduled run: Airflow then asks for a first one.
        """
        from airflow_lakeflow_triggers.internals.past_runs import History

        planned = super().next_run_info_from_dag_model(dag_model=dag_model)
        history = History.of(dag_model)
        if history is None or planned is None or planned.data_interval is None:
            return planned
        instead = None
        with history.guarded("create its next run"):
            if not self.has_run(Window(*map(plain, planned.data_interval)), history):
                return planned
            instead = self._answer_with(history, history.restriction())
        history.replan(instead)
        # Airflow logs this, and goes on to the next DAG.
        raise LakeflowError(f"No run is created for {planned.logical_date}, as it may have had one already.")

    def _answer_with(self, history: History, restriction: TimeRestriction) -> DagRunInfo | None:
        last = next(((run.start, run.end) for run in history.latest()), None)
        return _storable(self.answer(_question(last, restriction, history)))

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last = DagRunInfo.interval(*last_automated_data_interval) if last_automated_data_interval else None
        return self.next_dagrun_info_v2(last_dagrun_info=last, restriction=restriction)


def _question(
    last: tuple[datetime, datetime] | None, restriction: TimeRestriction, history: History | None
) -> Question:
    earliest, latest = (each and plain(each) for each in (restriction.earliest, restriction.latest))
    return Question(last, earliest, latest, restriction.catchup, history)


def _storable(run: DagRunInfo | None) -> DagRunInfo | None:
    """Hold back a run that is too far ahead for the database. It is asked for again at each parse."""
    first, last = storable_times()
    if run and run.logical_date and run.logical_date < first:
        raise DefinitionError(
            f"Airflow's database holds no time before {first:%Y-%m-%d %H:%M:%S}. Start later."
        )
    return None if run and run.run_after > last else run
