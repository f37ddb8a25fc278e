"""
A real Airflow metadata database, with the real DAG processor's sync, scheduler and `db clean` run in this process.

No task and no trigger runs, so a test says how each ends.
"""

from contextlib import contextmanager
from datetime import timedelta
from textwrap import dedent
from types import SimpleNamespace

import pytest
from airflow import settings
from airflow.dag_processing.dagbag import DagBag, sync_bag_to_db
from airflow.jobs.job import Job
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models.asset import AssetActive, AssetEvent, AssetModel
from airflow.models.backfill import Backfill
from airflow.models.callback import Callback
from airflow.models.dag import DagModel
from airflow.models.dagbundle import DagBundleModel
from airflow.models.dagrun import DagRun
from airflow.models.errors import ParseImportError
from airflow.models.log import Log
from airflow.models.taskinstance import clear_task_instances
from airflow.models.trigger import Trigger
from airflow.sdk import timezone
from airflow.utils.db import initdb
from airflow.utils.db_cleanup import run_cleanup
from airflow.utils.session import create_session
from airflow.utils.state import State, TaskInstanceState
from sqlalchemy import delete, select, update

from tests.deployment import HEADER

BUNDLE = "dags-folder"


@contextmanager
def connected_to(url):
    """Point this process's Airflow at a database until the block ends."""

    def reconnect():
        settings.dispose_orm(do_log=False)
        settings.configure_vars()
        settings.configure_orm()

    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", url)
            reconnect()
            yield
    finally:
        reconnect()


def migrate():
    initdb()
    with create_session() as session:
        session.merge(DagBundleModel(name=BUNDLE))


def empty():
    """Delete every DAG and all that belongs to it, from a database that tests share."""
    with create_session() as session:
        for model in (DagRun, Backfill, DagModel, AssetEvent, AssetActive, AssetModel, Callback, Trigger):
            session.execute(delete(model))
        for model in (Log, ParseImportError):
            session.execute(delete(model))


class Metadata:
    """The database that Airflow is connected to. ``folder`` is for DAG files."""

    def __init__(self, folder):
        self.folder = folder
        self.folder.mkdir(exist_ok=True)
        # An executor without free slots is given no tasks.
        idle = SimpleNamespace(slots_available=0, send_callback=lambda *_, **__: None)
        self.scheduler = SchedulerJobRunner(Job(), executors=[idle])

    def session(self):
        """A session of its own, which commits when its block ends."""
        return create_session(scoped=False)

    def deploy(self, source, name="dags", paused=False):
        """Write a DAG file, with the imports of ``tests.deployment.HEADER``, and parse it."""
        file = self.folder / f"{name}.py"
        file.write_text(HEADER + dedent(source))
        self.parse(name, paused)

    def parse(self, name="dags", paused=False):
        """Store a file's DAGs as the DAG processor does. ``paused`` is how new ones start."""
        bag = DagBag(self.folder / f"{name}.py", bundle_path=self.folder, bundle_name=BUNDLE)
        assert not bag.import_errors, bag.import_errors
        for dag in bag.dags.values():
            if dag.is_paused_upon_creation is None:
                dag.is_paused_upon_creation = paused
        with pytest.MonkeyPatch.context() as patch, create_session() as session:
            patch.setenv("AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL", "0")
            sync_bag_to_db(bag, BUNDLE, None, session=session)
        self.tend_assets()

    def tend_assets(self):
        """Activate the assets that DAGs refer to, and delete the state of the others, as the scheduler does."""
        self.scheduler._update_asset_orphanage()

    def schedule(self, passes=1):
        """Run passes of the scheduler: it creates runs, starts them, schedules their tasks and ends them."""
        for _ in range(passes):
            with create_session() as session:
                self.scheduler._do_scheduling(session)

    def clean(self, *tables, before=None):
        """Run `airflow db clean`, by default on all that has happened so far, but not on the DAGs themselves."""
        before = before or timezone.utcnow()
        with self.session() as session:
            session.execute(update(DagModel).values(last_parsed_time=before + timedelta(seconds=1)))
        run_cleanup(
            clean_before_timestamp=before,
            table_names=list(tables) or None,
            confirm=False,
            skip_archive=True,
            # On MySQL, Airflow fails to clean its table of triggers.
            error_on_cleanup_failure=settings.engine.dialect.name != "mysql",
        )

    def dag(self, dag_id):
        with self.session() as session:
            return session.get(DagModel, dag_id)

    def pause(self, dag_id, paused=True):
        with self.session() as session:
            session.get_one(DagModel, dag_id).is_paused = paused

    def runs(self, dag_id, *states):
        """A DAG's runs, in the order of their creation."""
        with self.session() as session:
            runs = session.scalars(select(DagRun).filter_by(dag_id=dag_id).order_by(DagRun.id))
            return [run for run in runs if not states or run.state in states]

    def tasks(self, run):
        """The state of each of a run's tasks."""
        with self.session() as session:
            return {task.task_id: task.state for task in run.get_task_instances(session=session)}

    def finish(self, run, state="success", task_ids=None):
        """End a run's unfinished tasks, as workers would. The scheduler's next pass ends the run."""
        with self.session() as session:
            for task in run.get_task_instances(session=session):
                if task.state not in State.finished and (task_ids is None or task.task_id in task_ids):
                    task.set_state(TaskInstanceState(state), session=session)

    def clear(self, run):
        with self.session() as session:
            clear_task_instances(list(run.get_task_instances(session=session)), session)
