"""What the scheduler does when a run of a window DAG starts or ends. Each step is guarded by itself."""

from airflow.models.dagrun import DagRun
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunType
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.internals.guard import guarded
from airflow_lakeflow_triggers.internals.window_definitions import publish
from airflow_lakeflow_triggers.internals.window_record import AUTOMATED, RecordKeeper
from airflow_lakeflow_triggers.internals.window_runs import restore_tasks
from airflow_lakeflow_triggers.internals.window_slots import SlotKeeper, window_of
from airflow_lakeflow_triggers.specs.windows import TumblingWindow


def run_started(run: DagRun, spec: TumblingWindow) -> None:
    """Give a run its window and its slot. A timetable hears of nothing but scheduled runs."""
    session = Session.object_session(run)
    if session is None:
        return
    with guarded(session, run.dag_id, "start a window"):
        if run.run_type not in AUTOMATED:
            # Airflow infers a manual run's interval from another date, or not at all.
            run.data_interval_start, run.data_interval_end = window_of(spec, run)
        slots = SlotKeeper(session, run.dag_id, spec)
        slots.admit(run)
        # The timetable did the rest when it created the run.
        is_new = run.run_type == DagRunType.SCHEDULED and not run.clear_number
        if run.state == DagRunState.RUNNING and not is_new:
            slots.rebalance()
            publish(session, run.dag_id, spec)
            RecordKeeper(session, run.dag_id, spec.grid).note(run)


def run_ended(run: DagRun, spec: TumblingWindow, cause: str) -> None:
    """
    Note a run's outcome, and let the next window go at once.

    :param cause: Airflow's name for why the run ended.
    """
    session = Session.object_session(run)
    if session is None:
        return
    with guarded(session, run.dag_id, "record how a window ended"):
        if _may_have_lost_tasks(session, run, cause) and restore_tasks(session, run):
            run.set_state(DagRunState.QUEUED)
        RecordKeeper(session, run.dag_id, spec.grid).note(run)
    if not spec.depends_on or run.state == DagRunState.QUEUED:
        return
    with guarded(session, run.dag_id, "hand a slot to the next window, whose gate takes it instead"):
        slots = SlotKeeper(session, run.dag_id, spec)
        slots.readmit()
        window = window_of(spec, run)
        # A run that a person has declared a success may have had no slot.
        if cause == "success" and spec.is_self_dependent and window.start == run.logical_date:
            slots.hand_over(window)


def _may_have_lost_tasks(session: Session, run: DagRun, cause: str) -> bool:
    """
    Return whether a run ended as one does whose tasks `airflow db clean` has deleted while it kept the run.

    Without its waiting gate it has nothing that can run. Without its last tasks it succeeds, though they did not.
    """
    if cause != "success":
        return cause == "all_tasks_deadlocked"
    last_ids = [task.task_id for task in run.get_dag().tasks if not task.downstream_task_ids]
    return not run.fetch_task_instances(run.dag_id, run.run_id, last_ids, session=session)
