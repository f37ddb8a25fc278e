from types import SimpleNamespace

import pytest
from airflow.sdk.exceptions import AirflowFailException

from airflow_lakeflow_triggers import FileArrival, LakeflowDag, SqlChange, TableUpdate

FILES, TABLE = FileArrival("/in"), TableUpdate("/orders")
COMMIT = {"table": "/orders", "version": 7}


def changes(trigger, given, run_id="manual__1", **arguments):
    task = LakeflowDag("dag", trigger, **arguments).changes.operator
    run = SimpleNamespace(run_type="manual", run_id=run_id, conf={"changes": given, "other": 1})
    return task.execute({"dag_run": run, "task": task})


def test_text_is_a_new_file_and_an_object_is_passed_on_as_it_is():
    deleted = {"kind": "deleted", "path": "/in/b", "mine": [1]}
    assert changes(FILES & TABLE, ["/in/{{ a }}", deleted, COMMIT]) == [
        {"kind": "created", "path": "/in/{{ a }}", "size": None, "modified_at": None},
        deleted,
        COMMIT,
    ]
    assert changes(SqlChange("db", query="SELECT 1"), [{"value": 2}]) == [{"value": 2}]
    assert changes(FILES, []) == []


@pytest.mark.parametrize(
    ("trigger", "given", "message"),
    [
        (FILES, "/in/a", r"""conf\["changes"\] is '/in/a', but must be a list"""),
        (FILES, {"path": "/in/a"}, "must be a list"),
        (FILES, None, "must be a list"),
        (FILES, ["/in/a", 7], r"\[1\] is 7, which is no change"),
        (FILES, [["/in/a"]], "is no change"),
        (FILES, [{}], "is no change"),
        (FILES, [""], "has no path"),
        (FILES, [{"pth": "/in/a"}], "has no path"),
        (FILES, [{"path": "/in/a", "kind": ["new"]}], "unknown kind"),
        (FILES, [{"path": "/in/a", "size": "1 KB"}], "whole number"),
        (TABLE, ["/orders"], "this DAG watches none"),
        (TABLE, [{"table": "/orders", "version": "7"}], "lacks a table or its version"),
    ],
)
def test_malformed_changes_fail_the_run_without_a_retry(trigger, given, message):
    with pytest.raises(AirflowFailException, match=message):
        changes(trigger, given)


def test_parameter_that_is_called_changes_is_left_to_the_tasks():
    assert changes(FILES, "{{job.trigger.changes}}", params={"changes": ""}) == []
    assert changes(FILES, '["/in/a"]', run_id="run_job__1") == []
    assert changes(None, [1, 2], params={"changes": []}) == []
    assert changes(TABLE, [COMMIT], params={"changes": ""}) == [COMMIT]
