"""
Keeps a DAG's record of windows in step with its runs.

Only the timetable writes the record, under the DAG's row lock, whenever Airflow asks it: after each new run, and
at each parse, even of a paused DAG. A run that starts or ends in between leaves a note under a key of its own,
which takes no lock, in case it is deleted before then.
"""

from collections.abc import Iterator
from datetime import timedelta
from functools import cached_property
from typing import Any

from airflow.models.dagrun import DagRun
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunType
from sqlalchemy import ColumnElement, and_, func, or_, select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.calendars.zones import plain, utc_now
from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.internals.kept_state import kept_state
from airflow_lakeflow_triggers.internals.past_runs import UNFINISHED, History
from airflow_lakeflow_triggers.stored import windows_asset
from airflow_lakeflow_triggers.windows.grid import Grid
from airflow_lakeflow_triggers.windows.record import RECORD_KEY, Outcome, Stretch, WindowRecord

AUTOMATED = (DagRunType.SCHEDULED, DagRunType.BACKFILL_JOB)

_NOTES = "record/"
_RANGES_PER_QUERY = 100
_OUTCOMES = {DagRunState.SUCCESS: Outcome.SUCCESS, DagRunState.FAILED: Outcome.FAILED}


class RecordKeeper:
    """The record of one window DAG, within a session."""

    def __init__(self, session: Session, dag_id: str, grid: Grid) -> None:
        self._session = session
        self._dag_id = dag_id
        self._grid = grid
        self._history = History(session, dag_id)

    @cached_property
    def _store(self) -> SessionStore | None:
        return SessionStore.named(self._session, windows_asset(self._dag_id))

    def stored(self) -> WindowRecord:
        """Return the record as it was last saved, which is what gates see."""
        return WindowRecord.read(self._store and self._store.get(RECORD_KEY))

    def current(self) -> WindowRecord:
        """Return the record as it would be saved now."""
        return self._updated(self._note_keys())

    def save(self) -> WindowRecord:
        """Bring the record up to date, and return it. The caller holds the DAG's lock."""
        self._store = kept_state(self._session, windows_asset(self._dag_id))
        note_keys = self._note_keys()
        record = self._updated(note_keys)
        document = record.model_dump(mode="json")
        if document != self._store.get(RECORD_KEY):
            self._store.set(RECORD_KEY, document)
        for key in note_keys:
            self._store.delete(key)
        return record

    def has_finished(self, window: Window) -> bool:
        """Return whether a window that has no run has finished. The caller holds the DAG's lock."""
        # Once its first run exists, nothing shows that a DAG was deleted to start afresh.
        record = self.save() if self._history.is_blank() else self._with_notes(self._note_keys())
        return record.has_finished(window)

    def note(self, run: DagRun) -> None:
        """Leave word of how a run stands now."""
        stretch = self._stretch_of(run)
        if stretch and self._store:
            key = f"{_NOTES}{utc_now():%Y%m%dT%H%M%S.%f}-{run.id}"
            self._store.set(key, WindowRecord(stretches=(stretch,)).model_dump(mode="json"))

    def _note_keys(self) -> list[str]:
        return sorted(self._store.keys(_NOTES)) if self._store else []

    def _updated(self, note_keys: list[str]) -> WindowRecord:
        record = WindowRecord() if self._history.is_blank() else self._with_notes(note_keys)
        others = list(self._stretches(DagRun.state.in_((*UNFINISHED, DagRunState.FAILED))))
        # A run from before a change of size says less than the runs that have covered its time since.
        windows = [each for each in others if self._is_window(each)]
        resized = [each for each in others if not self._is_window(each)]
        record = record.with_outcomes(
            each for each in resized if not record.has_succeeded(Window(each.start, each.end))
        )
        record = record.with_outcomes(self._new_successes(record)).with_outcomes(windows)
        ends = [run.end for run in self._history.latest()]
        return record.model_copy(update={"reached": max(filter(None, [record.reached, *ends]), default=None)})

    def _with_notes(self, keys: list[str]) -> WindowRecord:
        found = self._store.get_many([RECORD_KEY, *keys]) if self._store else {}
        record, *notes = (WindowRecord.read(found.get(key)) for key in (RECORD_KEY, *keys))
        return record.with_outcomes(stretch for note in notes for stretch in note.stretches)

    def _new_successes(self, record: WindowRecord) -> Iterator[Stretch]:
        """Look only where the record has no success, so that the cost does not grow with the DAG's age."""
        dates = select(func.min(DagRun.logical_date), func.max(DagRun.logical_date))
        oldest, newest = self._session.execute(dates.where(DagRun.dag_id == self._dag_id)).one()
        if oldest is None or newest is None:
            return
        spans = list(record.without_success(Window(plain(oldest), plain(newest) + timedelta.resolution)))
        for offset in range(0, len(spans), _RANGES_PER_QUERY):
            ranges = (
                and_(DagRun.logical_date >= start, DagRun.logical_date < end)
                for start, end in spans[offset : offset + _RANGES_PER_QUERY]
            )
            yield from self._stretches(DagRun.state == DagRunState.SUCCESS, or_(*ranges))

    def _stretches(self, *conditions: ColumnElement[bool]) -> Iterator[Stretch]:
        query = select(DagRun.logical_date, DagRun.data_interval_end, DagRun.run_type, DagRun.state)
        query = query.where(DagRun.dag_id == self._dag_id, *conditions).order_by(DagRun.logical_date)
        return filter(None, map(self._stretch_of, self._session.execute(query)))

    def _stretch_of(self, run: Any) -> Stretch | None:
        """Return the time that a run stands for. One started by hand counts only at the start of a window."""
        if run.logical_date is None:
            return None
        start = plain(run.logical_date)
        outcome = _OUTCOMES.get(run.state, Outcome.UNFINISHED)
        if run.run_type in AUTOMATED and run.data_interval_end and run.data_interval_end > start:
            return Stretch(start, plain(run.data_interval_end), outcome)
        window = self._grid.window_at(start)
        return Stretch(*window, outcome) if window.start == start else None

    def _is_window(self, stretch: Stretch) -> bool:
        return self._grid.window_at(stretch.start) == (stretch.start, stretch.end)
