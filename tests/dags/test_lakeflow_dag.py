import subprocess
import sys

import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import TaskGroup, task
from airflow.serialization.serialized_objects import DagSerialization

from airflow_lakeflow_triggers import (
    Continuous,
    Cron,
    FileArrival,
    LakeflowDag,
    TableUpdate,
    TumblingWindow,
    WindowDependency,
)
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.sensors import FileArrivalSensor

FILES = FileArrival("/in")
CHAIN = TumblingWindow("2026-01-01", "1h", depends_on=WindowDependency())


def edges(dag):
    dag.validate()
    dag.validate()
    restored = DagSerialization.from_dict(DagSerialization.to_dict(dag))
    return {each.task_id: sorted(each.upstream_task_ids) for each in restored.tasks}


@pytest.mark.parametrize(
    ("trigger", "first"),
    [
        (FILES, "changes"),
        (CHAIN, "gate"),
        (Cron("0 0 6 * * ?"), None),
        (TumblingWindow("2026-01-01", "1h"), None),
    ],
)
def test_own_task_goes_ahead_of_the_roots_only_where_needed(trigger, first):
    with LakeflowDag("dag", trigger) as dag:
        EmptyOperator(task_id="a") >> EmptyOperator(task_id="b")
    assert edges(dag) == ({first: [], "a": [first], "b": ["a"]} if first else {"a": [], "b": ["a"]})


def test_users_task_may_be_called_changes():
    with LakeflowDag("dag", FILES) as dag:
        found = dag.changes
        task(task_id="changes")(lambda items: items)(found)
    assert edges(dag) == {"lakeflow_changes": [], "changes": ["lakeflow_changes"]}


def test_changes_stays_out_of_task_groups_and_default_args():
    with LakeflowDag("dag", FILES, default_args={"depends_on_past": True, "pool": "small"}) as dag:
        with TaskGroup("group") as group:
            task(task_id="load")(lambda change: change).expand(change=dag.changes)
        dag.changes >> group
    assert edges(dag) == {"changes": [], "group.load": ["changes"]}
    assert (dag.get_task("changes").depends_on_past, dag.get_task("changes").pool) == (False, "default_pool")
    assert dag.get_task("group.load").pool == "small"


@pytest.mark.parametrize("rule", ["all_done", "always", "one_failed"])
def test_root_that_would_pass_a_failed_gate_is_refused(rule):
    with LakeflowDag("dag", CHAIN) as dag:
        EmptyOperator(task_id="a", trigger_rule=rule)
    with pytest.raises(DefinitionError, match='root task "a"'):
        dag.validate()


def test_windows_that_wait_on_each_other_are_refused():
    first, _second = (
        LakeflowDag(name, TumblingWindow("2026-01-01", "1h", depends_on=WindowDependency(other)))
        for name, other in ("AB", "BA")
    )
    with pytest.raises(DefinitionError, match="A -> B -> A"):
        first.validate()


@pytest.mark.parametrize(
    ("trigger", "arguments", "message"),
    [
        ([CHAIN, FILES], {}, "TumblingWindow cannot be mixed"),
        ([Continuous(), Cron("0 0 6 * * ?")], {}, "Continuous cannot be mixed"),
        (3, {}, "is not a trigger"),
        (FILES, {"catchup": True}, "would replay old events"),
        (CHAIN, {"max_active_runs": 1}, "max_concurrency"),
    ],
)
def test_unsafe_settings_are_refused(trigger, arguments, message):
    with pytest.raises(DefinitionError, match=message):
        LakeflowDag("dag", trigger, **arguments)


def test_state_store_outside_the_database_is_refused(monkeypatch):
    monkeypatch.setenv("AIRFLOW__STATE_STORE__BACKEND", "airflow.state.BaseStoreBackend")
    with pytest.raises(DefinitionError, match="same transaction"):
        LakeflowDag("dag", FILES)


def test_timers_and_filters_are_no_part_of_where_state_is_kept():
    def assets(trigger):
        return [key.name for key, _ in LakeflowDag("dag", trigger).timetable.asset_condition.iter_assets()]

    assert (
        assets(FILES)
        == assets(FileArrival("file:///in/", pattern="*.csv", cooldown=5))
        != assets(FileArrival("/up"))
    )
    assert assets(TableUpdate("/a")) == assets(TableUpdate(["/b", "/a"]))
    assert assets([FileArrival("/in", suffix=".txt"), FILES]) == assets(FILES)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: FileArrival("in/orders"), "not a URL or an absolute path"),
        (lambda: FileArrival("s3://lake/*.csv"), "has a wildcard"),
        (lambda: FileArrival("sftp://me:hunter2@host/in"), "could hold a secret"),
        (lambda: FileArrival("/in", patern="*"), 'Did you mean "pattern"'),
        (lambda: FileArrival("/in", events=["updated"]), "'created', 'modified' or 'deleted'"),
        (lambda: FileArrival("/in", quiet_period=-1), "is negative"),
        (lambda: TableUpdate(["/a", "/a/"]), "listed twice"),
        (lambda: FileArrivalSensor(task_id="a", url="in"), "not a URL"),
        (lambda: FileArrivalSensor(task_id="a", url="/in", max_active_tis_per_dag=2), "Overlapping runs"),
    ],
)
def test_wrong_option_says_what_to_do(build, message):
    with pytest.raises(DefinitionError, match=message) as error:
        build()
    assert "hunter2" not in str(error.value)


def test_parsing_a_dag_imports_no_storage_client_and_no_watcher():
    script = """
import sys
from airflow_lakeflow_triggers import FileArrival, LakeflowDag, TableUpdate
LakeflowDag("dag", [FileArrival("s3://lake/in", conn_id="aws"), TableUpdate("gs://lake/t")]).validate()
watching = {f"airflow_lakeflow_triggers.{name}" for name in ("watching.tracker", "hooks.connections")}
print("loaded:", *{"boto3", "deltalake", "obstore", "pyarrow", "s3fs", "databricks", *watching} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.endswith(
        "loaded:\n"
    )
