"""A DAG's stored watchers, stepped in this process against the metadata database. The supervisor is a fake."""

from pkgutil import resolve_name
from types import SimpleNamespace

from airflow.models.asset import AssetModel, AssetWatcherModel
from airflow.models.dagrun import DagRun
from airflow.models.trigger import Trigger
from airflow.triggers.base import TriggerEvent
from sqlalchemy import select

from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from airflow_lakeflow_triggers.operators import changes
from airflow_lakeflow_triggers.sensors import data as sensors
from airflow_lakeflow_triggers.triggers import data
from demo.sandbox import wait_for


class DatabaseStore:
    def __init__(self, metadata, asset):
        self.metadata, self.asset = metadata, asset

    def __getattr__(self, name):
        def request(*arguments):
            with self.metadata.session() as session:
                return getattr(SessionStore.named(session, self.asset), name)(*arguments)

        return request


class Triggerer:
    def __init__(self, metadata, monkeypatch):
        self.metadata, self.watchers = metadata, {}
        for module in (data, changes, sensors):
            monkeypatch.setattr(module, "AssetStore", self.store)
        monkeypatch.setattr(data, "count_runs", lambda dag_id, states: len(metadata.runs(dag_id, *states)))

    def store(self, asset):
        return DatabaseStore(self.metadata, asset)

    def asset(self, dag_id):
        """The name of a DAG's first watcher."""
        with self.metadata.session() as session:
            names = (
                select(AssetModel.name).join(AssetWatcherModel).where(AssetModel.name.contains(f"/{dag_id}/"))
            )
            return session.scalar(names.order_by(AssetModel.id))

    def send(self, asset, payload):
        with self.metadata.session() as session:
            watcher = select(AssetWatcherModel.trigger_id).join(AssetModel).where(AssetModel.name == asset)
            Trigger.submit_event(session.scalar(watcher), TriggerEvent(payload), session=session)

    def step(self):
        with self.metadata.session() as session:
            stored = {
                row.id: (row.classpath, row.kwargs)
                for row in session.scalars(select(Trigger).join(AssetWatcherModel))
            }
        for number, (path, arguments) in stored.items():
            key = (number, str(arguments))
            self.watchers[key] = self.watchers.get(key) or resolve_name(path)(**arguments)._new_watcher()
            for message in self.watchers[key].step().messages:
                self.send(arguments["asset"], message.to_json())

    def until(self, condition):
        """Step the watchers and the scheduler in turn until a condition holds."""

        def turn():
            self.step()
            self.metadata.schedule()
            return condition()

        return wait_for(turn, "the watchers and the scheduler", 60, every=0.01)

    def runs(self, dag_id, count):
        return self.until(lambda: len(runs := self.metadata.runs(dag_id)) >= count and runs)

    def changes(self, run):
        """Run the first task of a run."""
        with self.metadata.session() as session:
            run = session.get_one(DagRun, run.id)
            fields = {
                name: getattr(run, name)
                for name in ("dag_id", "run_type", "run_after", "consumed_asset_events", "conf")
            }
            return changes.ChangesOperator(task_id="changes").execute({"dag_run": SimpleNamespace(**fields)})

    def names(self, run):
        return sorted(change["path"].rpartition("/")[2] for change in self.changes(run))


def deploy(
    triggerer,
    folder,
    trigger="files()",
    dag_ids=("orders",),
    paused=False,
    tasks="EmptyOperator(task_id='work')",
):
    source = f"""
        from airflow.sdk import Asset
        def files(name="", **options):
            return FileArrival({str(folder)!r} + name, settle=0, poll_interval=0.01, **options)
        for dag_id in {dag_ids!r}:
            with LakeflowDag(dag_id, {trigger}, max_active_runs=4) as dag:
                {tasks}
            globals()[dag_id] = dag
    """
    triggerer.metadata.deploy(source, paused=paused)
    triggerer.metadata.parse()


def end(metadata, run, state="success"):
    def has_started():
        metadata.schedule()
        return run.id in [each.id for each in metadata.runs(run.dag_id, "running")]

    wait_for(has_started, "the run to start", every=0.1)
    metadata.finish(run, state)
    metadata.schedule(2)
