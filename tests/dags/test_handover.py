import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task

from airflow_lakeflow_triggers import (
    FileArrival,
    LakeflowDag,
    change_as_env,
    changes_as_json,
    dag_changes,
    lakeflow_dag,
)
from airflow_lakeflow_triggers.errors import DefinitionError

FILES = FileArrival("/in")


def test_decorated_dag_is_what_airflows_decorator_builds_with_a_trigger():
    @lakeflow_dag(trigger=FILES, tags=["sales"])
    def orders(region="north"):
        """Loads orders."""
        task(task_id="load")(lambda changes, region: None)(dag_changes(), region)

    dag = orders()
    dag.validate()
    assert (dag.dag_id, dag.doc_md, dag.tags, dag.fileloc) == ("orders", "Loads orders.", {"sales"}, __file__)
    assert (dag.triggers, dag.params["region"]) == ((FILES,), "north")
    assert dag.get_task("load").upstream_task_ids == {"changes"}


def test_decorator_without_its_trigger_says_so():
    with pytest.raises(DefinitionError, match="needs its trigger by name"):
        lakeflow_dag(FILES)


def test_changes_outside_a_lakeflow_dag_are_refused():
    with DAG("dag"), pytest.raises(DefinitionError, match="inside a @lakeflow_dag function"):
        dag_changes()


@pytest.mark.parametrize(
    "build",
    [
        lambda: BashOperator(task_id="a", bash_command=f"load {dag_changes()}"),
        lambda: BashOperator(task_id="a", bash_command=f"load {changes_as_json()}"),
        lambda: BashOperator(task_id="a", bash_command="true", env={"A": str(dag_changes())}),
        lambda: BashOperator.partial(task_id="a", bash_command=f"load {dag_changes()}").expand(cwd=["/"]),
    ],
)
def test_changes_pasted_into_text_are_refused(build):
    with pytest.raises(DefinitionError, match="could be run as code"), LakeflowDag("dag", FILES) as dag:  # noqa: PT012
        build()
        dag.validate()


def test_change_becomes_variables_that_are_all_text():
    assert change_as_env({"path": "/in/a b", "size": 3, "previous": None, "row": {"a": 1}}) == {
        "CHANGE_PATH": "/in/a b",
        "CHANGE_SIZE": "3",
        "CHANGE_ROW": '{"a": 1}',
    }
