"""What ``databricks-tasks`` submits, through the provider's real hook to a fake Databricks."""

import json

import pytest

from airflow_lakeflow_triggers.jobs.loading import dag_of
from airflow_lakeflow_triggers.jobs.project import read_project
from tests.jobs.bundle.test_bundles import bundle, jobs
from tests.support import findings, plans

NOTEBOOK = {"task_key": "t", "notebook_task": {"notebook_path": "/Workspace/nb"}}
ON_CLUSTER = {**NOTEBOOK, "job_cluster_key": "c"}
SETTINGS = {"runner": "databricks-tasks", "user": "a@b.c"}
NAMED = {"bundle": {"name": "b"}}
FILES = "/Workspace/Users/a@b.c/.bundle/b/default/files"


@pytest.fixture
def submit(read, task_of, databricks):
    def submit_first_task(files, **settings):
        project = read(files, **SETTINGS, **settings)
        assert findings(project) == []
        dag = dag_of(project.entries[0])
        task_of(dag.tasks[0], dag).start()
        return databricks.runs[-1]

    return submit_first_task


def cluster(**fields):
    return {"tasks": [ON_CLUSTER], "job_clusters": [{"job_cluster_key": "c", "new_cluster": fields}]}


def test_job_runs_as_its_own_identity_or_the_targets_or_the_bundles(submit):
    root = {
        "variables": {"sp": {"default": "1234"}},
        "run_as": {"user_name": "root@b.c"},
        "targets": {"dev": {"default": True}, "prod": {"run_as": {"service_principal_name": "${var.sp}"}}},
    }
    written = bundle(root, tasks=[NOTEBOOK])
    assert submit(written)["run_as"] == {"user_name": "root@b.c"}
    assert submit(written, target="prod")["run_as"] == {"service_principal_name": "1234"}
    assert submit(bundle(root, tasks=[NOTEBOOK], run_as={"group_name": "g"}))["run_as"] == {"group_name": "g"}


@pytest.mark.parametrize(
    ("name", "content"),
    [("who.yml", "run_as:\n  user_name: x@b.c"), ("who.json", {"run_as": {"user_name": "x@b.c"}})],
)
def test_identity_may_be_in_a_file_of_its_own(submit, name, content):
    written = {
        "databricks.yml": {"include": ["r/*"]},
        "r/job.yml": jobs(job={"tasks": [NOTEBOOK]}),
        f"r/{name}": content,
    }
    assert submit(written, only="job")["run_as"] == {"user_name": "x@b.c"}


def test_export_runs_as_whom_the_api_says_and_lends_that_to_no_other(submit):
    written = {
        "a.json": {"job_id": 1, "run_as_user_name": "1234", "settings": {"name": "a", "tasks": [NOTEBOOK]}},
        "b.yml": "name: b\nrun_as: {user_name: x@b.c}\ntasks: [{task_key: t, pipeline_task: {pipeline_id: p}}]",
        "c.yml": jobs(c={"tasks": [NOTEBOOK]}),
    }
    assert [submit(written, only=key).get("run_as") for key in "abc"] == [
        {"service_principal_name": "1234"},
        {"user_name": "x@b.c"},
        None,
    ]


@pytest.mark.parametrize(
    ("root", "job", "expected"),
    [
        ({"run_as": None}, {}, "run_as needs exactly one"),
        ({"run_as": {"user_name": "a", "group_name": "g"}}, {}, "run_as needs exactly one"),
        ({"variables": {"sp": {}}, "run_as": {"service_principal_name": "${var.sp}"}}, {}, "${var.sp} has no value"),
        ({"variables": {"p": {}}}, {"budget_policy_id": "${var.p}"}, "${var.p} has no value"),
        ({"variables": {"c": {"lookup": {"cluster": "x"}}}, "bundle": {"cluster_id": "${var.c}"}}, cluster(num_workers=1), "looked up"),
        ({"permissions": [{"level": "CAN_VIEW"}]}, {}, "a permission needs"),
        ({}, {"tasks": [ON_CLUSTER]}, "not among the job's job_clusters"),
        ({}, {"tasks": [ON_CLUSTER], "job_clusters": [{"job_cluster_key": "c", "serverless_compute_id": "s"}]}, "with serverless_compute_id"),
        (NAMED, {"tasks": [{"task_key": "t", "notebook_task": {"notebook_path": "../nb.py"}}]}, "Add its folder to sync.paths"),
        ({**NAMED, "experimental": {"immutable_folder": True}}, {"tasks": [{"task_key": "t", "notebook_task": {"notebook_path": "nb.py"}}]}, "immutable_folder"),
    ],
)  # fmt: skip
def test_what_cannot_be_sent_as_written_is_refused_by_name(read, root, job, expected):
    project = read(bundle(root, **{"tasks": [NOTEBOOK], **job}), **SETTINGS)
    [found] = findings(project)
    assert expected in found
    assert all(plan.steps["t"].problem for plan in plans(project).values())


def test_permissions_of_the_job_the_bundle_and_the_target_are_joined(submit):
    root = {
        "permissions": [
            {"level": "CAN_RUN", "group_name": "ops"},
            {"level": "CAN_MANAGE", "user_name": "x@b.c"},
        ],
        "targets": {"t": {"permissions": [{"level": "CAN_VIEW", "group_name": "all"}]}},
    }
    sent = submit(bundle(root, tasks=[NOTEBOOK], permissions=[{"level": "CAN_VIEW", "user_name": "x@b.c"}]))
    assert sent["access_control_list"] == [
        {"user_name": "x@b.c", "permission_level": "CAN_VIEW"},
        {"group_name": "ops", "permission_level": "CAN_MANAGE_RUN"},
        {"group_name": "all", "permission_level": "CAN_VIEW"},
    ]


@pytest.mark.parametrize(
    "root",
    [
        {"bundle": {"cluster_id": "mine"}},
        {"bundle": {"cluster_id": "x"}, "targets": {"t": {"compute_id": "mine"}}},
    ],
)
def test_bundles_cluster_replaces_a_tasks_own_but_not_serverless_compute(submit, root):
    [task] = submit(bundle(root, **cluster(num_workers=1)))["tasks"]
    assert (task["existing_cluster_id"], "new_cluster" in task) == ("mine", False)
    assert "existing_cluster_id" not in submit(bundle(root, tasks=[NOTEBOOK]))["tasks"][0]


def test_cluster_is_sent_as_the_cli_deploys_it_with_the_jobs_tags(submit):
    job = cluster(
        instance_pool_id="pool", node_type_id="big", driver_node_type_id="big", enable_elastic_disk=True, policy_id="",
        aws_attributes={"zone_id": "z", "instance_profile_arn": "arn"}, azure_attributes={"first_on_demand": 1},
        num_workers="2", spark_conf={"a": True, "b": ""}, custom_tags={"team": "own"},
    )  # fmt: skip
    sent = submit(bundle({"presets": {"tags": {"cost": 7}}}, tags={"team": "data"}, **job))
    assert sent["tasks"][0]["new_cluster"] == {
        "instance_pool_id": "pool",
        "aws_attributes": {"instance_profile_arn": "arn"},
        "num_workers": 2,
        "spark_conf": {"a": "true", "b": ""},
        "custom_tags": {"cost": "7", "team": "own"},
    }


def test_paths_are_deployed_from_the_folder_that_holds_all_that_is_synced(read, tmp_path):
    tasks = [
        {
            "task_key": "a",
            "notebook_task": {"notebook_path": "src/v1.2.py"},
            "libraries": [{"requirements": "./requirements.txt"}],
        },
        {
            "task_key": "b",
            "spark_python_task": {
                "python_file": "../common/b.py",
                "parameters": ["/Workspace${workspace.file_path}"],
            },
        },
    ]
    read(
        {
            "shop/databricks.yml": {
                **NAMED,
                "sync": {"paths": [".", "../common"]},
                **jobs(job={"tasks": tasks}),
            }
        }
    )
    a, b = plans(read_project(tmp_path / "shop", SETTINGS))["job"].steps.values()
    assert (a.target, b.target) == (f"{FILES}/shop/src/v1.2", f"{FILES}/common/b.py")
    assert a.request["tasks"][0]["libraries"] == [{"requirements": f"{FILES}/shop/requirements.txt"}]
    assert b.task.spark_python_task.parameters == (FILES,)
    local = plans(read_project(tmp_path / "shop", {}))["job"].steps["b"]
    assert local.task.spark_python_task.parameters == (str(tmp_path),)


def test_sql_alert_is_given_no_parameters_and_a_query_is(submit):
    def sent(**kind):
        task = {"task_key": "t", "sql_task": {"warehouse_id": "w", **kind}}
        return submit(bundle(tasks=[task], parameters=[{"name": "p", "default": "1"}]))["tasks"][0][
            "sql_task"
        ]

    assert sent(alert={"alert_id": "a"}) == {"warehouse_id": "w", "alert": {"alert_id": "a"}}
    assert sent(query={"query_id": "q"})["parameters"] == {"p": "1"}


def test_python_file_of_a_git_source_says_so_and_gets_only_its_own_environment(submit):
    environments = [
        {"environment_key": "e", "spec": {"dependencies": ["rich"]}},
        {"environment_key": "other", "spec": {"dependencies": ["./dist/a.whl"]}},
    ]
    task = {"task_key": "t", "environment_key": "e", "spark_python_task": {"python_file": "src/a.py"}}
    git = {"git_url": "https://git.invalid/r", "git_provider": "gitHub"}
    sent = submit(bundle(tasks=[task], git_source=git, environments=environments, duration_target="4h"))
    assert sent["tasks"][0]["spark_python_task"] == {"python_file": "src/a.py", "source": "GIT"}
    assert (sent["environments"], sent["duration_target"]) == (environments[:1], "4h")


def test_local_tasks_say_that_they_cannot_take_the_identity(read):
    project = read(
        bundle({"run_as": {"user_name": "x@b.c"}, "permissions": [{"level": "CAN_VIEW", "group_name": "g"}]})
    )
    assert [each.message.split()[0] for each in project.all_findings] == ["run_as", "permissions"]


CHANGES = {"name": "files", "default": "{{job.trigger.changes}}"}


@pytest.mark.parametrize("runner", ["databricks", "databricks-tasks"])
@pytest.mark.parametrize("own", [{}, {"again": "{{job.parameters.files}}", "long": "x" * 3000}])
def test_fullest_batch_fits_into_the_parameters_that_databricks_allows(read, runner, own):
    task = {"task_key": "t", "notebook_task": {"notebook_path": "/nb", "base_parameters": own}}
    written = bundle(tasks=[task], parameters=[CHANGES], trigger={"file_arrival": {"url": "/in"}})
    limit = plans(read(written, runner=runner))["job"].triggers[0].spec.max_characters
    change = {
        "kind": "file",
        "path": "/in/a",
        "event": "created",
        "size": 1,
        "modified_at": "2027-01-01T00:00:00+00:00",
    }
    files = json.dumps([change] * (limit // len(json.dumps(change, separators=",:"))))
    sent = json.dumps(
        {
            "files": files,
            **{name: text.replace("{{job.parameters.files}}", files) for name, text in own.items()},
        }
    )
    assert 8_000 < len(sent) <= 10_000


def test_batch_for_local_tasks_is_not_cut_to_fit(read):
    written = bundle(parameters=[CHANGES], trigger={"file_arrival": {"url": "/in"}})
    assert plans(read(written))["job"].triggers[0].spec.max_characters is None
