import copy
import json
import random
import tracemalloc

import jsonschema
import pytest
import yaml

from airflow_lakeflow_triggers import Continuous, Cron, FileArrival, Periodic, Table, TableUpdate
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.jobs.bundle import includes
from airflow_lakeflow_triggers.jobs.loading import dag_of
from airflow_lakeflow_triggers.jobs.project import read_project
from airflow_lakeflow_triggers.jobs.reading.settings import SCHEMA_FILE, json_schema
from tests.support import ROOT, at, findings, plans

TASK = {"task_key": "t", "spark_python_task": {"python_file": "t.py"}}


def jobs(**written):
    return {"resources": {"jobs": {key: {"tasks": [TASK], **job} for key, job in written.items()}}}


def bundle(root=None, **job):
    return {"databricks.yml": {**(root or {}), **jobs(job=job)}}


def test_double_star_includes_one_level_and_names_the_rest(read):
    deep = {"resources/a.yml": jobs(a={}), "resources/x/b.yml": jobs(b={}), "resources/x/y/c.yml": jobs(c={})}
    project = read({"databricks.yml": {"include": ["resources/**/*.yml"]}, **deep})
    assert list(plans(project)) == ["b"]
    assert "leaves out resources/a.yml and resources/x/y/c.yml" in findings(project, "warning")[0]


def test_variable_precedence(read, monkeypatch):
    root = {
        "variables": {"v": {"default": "default"}},
        "targets": {"plain": {"default": True}, "t": {"variables": {"v": "target"}}},
    }
    written = bundle(root, name="${var.v}")

    def name(**settings):
        return plans(read(written, **settings))["job"].job.name

    assert (name(), name(target="t")) == ("default", "target")
    written[".databricks/bundle/t/variable-overrides.json"] = {"v": "file"}
    assert name(target="t") == "file"
    monkeypatch.setenv("BUNDLE_VAR_v", "environment")
    assert (name(target="t"), name(target="t", variables={"v": "flag"})) == ("environment", "flag")


def test_complex_variable_keeps_its_type_and_a_target_replaces_it_whole(read):
    root = {
        "variables": {
            "tags": {"type": "complex", "default": {"a": "1", "b": "2"}},
            "n": {"default": "${var.list[1]}"},
            "list": {"type": "complex", "default": [1, 3]},
        },
        "targets": {"t": {"variables": {"tags": {"c": "${bundle.target}"}}}},
    }
    job = plans(
        read(bundle(root, tags="${var.tags}", max_concurrent_runs="${var.n}", name="${var.tags.c}!"))
    )["job"].job
    assert (job.tags, job.max_concurrent_runs, job.name) == ({"c": "t"}, 3, "t!")


def test_lookup_matters_only_where_it_is_used(read):
    root = {"variables": {"w": {"lookup": {"warehouse": "main"}}}}
    written = bundle(root, tasks=[{**TASK, "existing_cluster_id": "${var.w}"}])
    assert findings(read(written)) == []
    assert "looked up in a workspace" in str(findings(read(written, runner="databricks-tasks"), "setting"))
    project = read(bundle(root, parameters=[{"name": "p", "default": "${var.w}"}]), variables={"w": 5})
    assert plans(project)["job"].job.defaults == {"p": "5"}


def test_target_merges_tasks_by_key_appends_lists_and_keeps_paths_with_their_file(read, tmp_path):
    base = jobs(
        job={
            "name": "kept",
            "tasks": [
                {"task_key": "t", "spark_python_task": {"python_file": "../src/t.py", "parameters": ["a"]}}
            ],
        }
    )
    override = {
        "name": None,
        "tasks": [{"task_key": "t", "spark_python_task": {"parameters": [1.10]}}, {**TASK, "task_key": "u"}],
    }
    root = {"include": ["r/*.yml"], "targets": {"t": {"resources": {"jobs": {"job": override}}}}}
    plan = plans(read({"databricks.yml": root, "r/job.yml": base}))["job"]
    assert (plan.job.name, plan.job.tasks[0].spark_python_task.parameters) == ("kept", ("a", "1.1"))
    assert [step.target for step in plan.steps.values()] == [
        str(tmp_path / "src/t.py"),
        str(tmp_path / "t.py"),
    ]


def test_development_mode_prefixes_tags_pauses_and_yields_to_the_job(read):
    schedule = {"quartz_cron_expression": "0 0 6 * * ?", "timezone_id": "UTC"}
    parameters = [{"name": "schema", "default": "${resources.schemas.s.name}"}]
    written = jobs(
        a={"name": "A", "schedule": schedule, "parameters": parameters},
        b={"schedule": {**schedule, "pause_status": "UNPAUSED"}, "max_concurrent_runs": 1},
    )
    written["resources"]["schemas"] = {"s": {"name": "sales"}}
    found = plans(
        read(
            {"databricks.yml": {"targets": {"dev": {"mode": "development"}}, **written}},
            user="j.doe@example.com",
        )
    )
    a, b = found["a"], found["b"]
    assert (a.job.name, a.job.tags, a.job.max_concurrent_runs, a.paused) == (
        "[dev j_doe] A",
        {"dev": "j_doe"},
        4,
        True,
    )
    assert (b.job.max_concurrent_runs, b.paused, a.job.defaults) == (1, False, {"schema": "dev_j_doe_sales"})


def test_triggers_become_specs_through_the_location_and_table_maps(read, tmp_path):
    triggers = [
        {
            "file_arrival": {
                "url": "/Volumes/c/s/v/in/",
                "wait_after_last_change_seconds": 5,
                "pattern": "*.csv",
            }
        },
        {"table_update": {"table_names": ["C.s.t"], "min_time_between_triggers_seconds": 9}},
        {"schedule": {"quartz_cron_expression": "0 0 6 * * ?", "timezone_id": "Asia/Tokyo"}},
        {"periodic": {"interval": 2, "unit": "DAYS"}, "overrides": {"job_parameters": {"full": True}}},
        {"periodic": {"interval": 1, "unit": "HOURS"}, "pause_status": "PAUSED"},
    ]
    settings = {
        "locations": {"/Volumes/c/s/v": {"url": "s3://lake/v", "conn_id": "aws"}, "/Volumes/c": "x"},
        "tables": {"c.s.t": "t"},
    }
    plan = plans(read({**bundle(triggers=triggers), "lakeflow.yml": settings}))["job"]
    assert [each.spec.to_json() for each in plan.triggers] == [
        FileArrival(
            "s3://lake/v/in", conn_id="aws", quiet_period=5, pattern="*.csv", coalesce=True
        ).to_json(),
        TableUpdate(Table(tmp_path / "t", name="C.s.t"), cooldown=9, coalesce=True).to_json(),
        Cron("0 0 6 * * ?", "Asia/Tokyo").to_json(),
        Periodic("2d", key="job").to_json(),
    ]
    assert (plan.paused, plan.triggers[3].overrides) == (False, {"full": "true"})


def test_empty_continuous_block_counts(read):
    assert plans(read(bundle(continuous={})))["job"].triggers[0].spec == Continuous()


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            ["schedule:", "  quartz_cron_expression: 0 6 * * *"],
            'invalid job.yml:6 quartz_cron_expression: "0 6 * * *" has 5 fields',
        ),
        (["trigger:", "  file_arrival:", "    url: in/here"], "invalid job.yml:7 url: "),
        (
            ["trigger:", "  file_arrival:", "    url: /Volumes/a/b/c/d"],
            "setting job.yml:7 where /Volumes/a/b/c is stored",
        ),
        (
            ["trigger:", "  file_arival: {}"],
            'invalid job.yml:6 "file_arival" is not a kind of trigger. Did you mean "file_arrival"?',
        ),
        (["timeout_seconds: soon"], "invalid job.yml:5 timeout_seconds: this must be a valid integer"),
        (["timeout_seconds: ${var.t}"], "setting job.yml:5 ${var.t} has no value"),
        (
            ["max_concurent_runs: 2"],
            'warning job.yml:5 "max_concurent_runs" is not a known field, and is ignored. Did you mean',
        ),
        (
            ["parameters: [{name: a, default: '{{job.strat_time.year}}'}]"],
            "invalid job.yml:5 {{job.strat_time.year}} is not a known",
        ),
    ],
)
def test_finding_gives_file_line_and_remedy(read, lines, expected):
    text = f"resources:\n  jobs:\n    job:\n      tasks: [{json.dumps(TASK)}]\n" + "".join(
        f"      {line}\n" for line in lines
    )
    [found] = findings(read({"job.yml": text}))
    assert found.startswith(expected)


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([{"task_key": "t", "notbook_task": {}}], 'Did you mean "notebook_task"'),
        ([{**TASK, "depends_on": [{"task_key": "u"}]}], "which is not a task"),
        ([{**TASK, "depends_on": [{"task_key": "t"}]}], "t -> t"),
        (
            [TASK, {**TASK, "task_key": "u", "depends_on": [{"task_key": "t", "outcome": True}]}],
            "has no outcome",
        ),
        ([{"task_key": "t", "run_job_task": {"job_id": "${resources.jobs.job.id}"}}], "job -> job"),
        ([{"task_key": "t", "for_each_task": {"inputs": "a,b", "task": TASK}}], "JSON array"),
        ([{**TASK, "task_key": f"t{n}"} for n in range(1001)], "more than 1,000 items"),
    ],
)
def test_wrong_graph_is_invalid(read, tasks, message):
    project = read(bundle(tasks=tasks))
    assert message in findings(project, "invalid")[0]
    assert not plans(project)


def test_references_that_explode_or_circle_are_refused(read):
    variables = {
        "v0": "x" * 9999,
        **{f"v{n}": f"${{var.v{n - 1}}}" * 30 for n in range(1, 9)},
        "loop": "${var.loop}",
    }
    assert "the limit" in findings(read(bundle({"variables": variables}, name="${var.v8}")), "invalid")[0]
    assert "circle" in findings(read(bundle({"variables": variables}, name="${var.loop}")), "invalid")[0]


def test_broken_file_stops_its_siblings_only_if_it_may_hold_their_settings(read):
    written = {"databricks.yml": {"include": ["r/*"]}, "r/a.yml": jobs(a={}), "r/b.yml": "resources: ]"}
    assert list(plans(read(written))) == ["a"]
    assert not plans(read({**written, "r/b.yml": "targets: ]"}))


def test_worker_parses_only_the_files_of_its_own_job(read, monkeypatch):
    parsed, parse_map = [], includes.parse_map
    monkeypatch.setattr(
        includes, "parse_map", lambda path, *a, **kw: parsed.append(path.name) or parse_map(path, *a, **kw)
    )
    written = {f"r/{n}.yml": jobs(**{f"job_{n}_x": {"name": "${var.v}"}}) for n in range(20)}
    written |= {"databricks.yml": {"include": ["r/*"]}, "r/vars.yml": {"variables": {"v": {"default": "v"}}}}
    assert list(plans(read(written, only="job_7_x"))) == ["job_7_x"]
    assert sorted(parsed) == ["7.yml", "databricks.yml", "vars.yml"]


def test_api_export_keeps_its_id_and_does_not_queue(read):
    [plan] = plans(
        read({"a.json": {"job_id": 42, "settings": {"name": "Sales / daily", "tasks": [TASK]}}})
    ).values()
    assert (plan.dag_id, plan.deployed_id, plan.job.queue.enabled) == ("Sales_daily", "42", False)


def test_list_that_the_databricks_cli_prints_loads(read):
    jobs = [{"job_id": 1, "settings": {"name": name, "tasks": [TASK]}} for name in "ab"]
    assert list(plans(read({"all.json": json.dumps(jobs)}))) == ["a", "b"]


def test_submitting_tasks_one_by_one_is_refused_where_values_would_be_lost(read):
    reader = {
        "task_key": "u",
        "spark_python_task": {"python_file": "/a.py", "parameters": ["{{tasks.t.values.x}}"]},
    }
    settings = {"runner": "databricks-tasks", "user": "a@example.com"}
    root = {"bundle": {"name": "b"}}
    for written in (
        bundle(root, tasks=[TASK, reader]),
        {**bundle(root), "t.py": "dbutils.jobs.taskValues.set('a', 1)"},
    ):
        project = read(written, **settings)
        assert "would be lost" in findings(project, "setting")[0]
        assert not plans(project)


def test_misspelt_setting_is_located(read):
    [found] = findings(read({**bundle(), "lakeflow.yml": "target: a\nconnections:\n  sqll: db\n"}))
    assert found == 'invalid lakeflow.yml:3 connections: there is no option "sqll". Did you mean "sql"?'


def test_published_schema_is_current_and_accepts_the_examples():
    assert json.loads(SCHEMA_FILE.read_text()) == json_schema()
    for file in (ROOT / "dags_examples").glob("*/lakeflow.yml"):
        jsonschema.validate(yaml.load(file.read_text(), yaml.BaseLoader), json_schema())


def test_every_public_bundle_and_export_loads_or_says_why(corpus):
    projects = [read_project(file, {}) for file in (corpus / "bundles").rglob("*.json")]
    for root in (corpus / "bundles").rglob("databricks.yml"):
        projects += [
            read_project(root, {"target": each})
            for each in yaml.safe_load(root.read_text()).get("targets", [None])
        ]
    invalid = {
        each.place.file.name
        for project in projects
        for each in project.all_findings
        if each.kind == "invalid"
    }
    assert invalid == {
        "datakickstart_serverless_jobs.yml",
        "football_analytics_lakehouse_sql.job.yml",
        "job.setup.config.json",
        "workflow.json",
    }
    assert len([dag_of(entry) for project in projects for entry in project.entries if entry.plan]) > 140


def places_in(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places_in(node[key])


@pytest.mark.parametrize("runner", ["local", "databricks", "databricks-tasks"])
def test_any_value_of_the_wrong_shape_gives_a_finding_and_never_a_traceback(read, runner):
    written = yaml.safe_load((ROOT / "tests" / "jobs" / "bundle" / "every_field.yml").read_text())
    assert not findings(read({"databricks.yml": written}), "invalid")
    chance = random.Random(runner)
    for number in range(len(list(places_in(written)))):
        broken = copy.deepcopy(written)
        holder, key = list(places_in(broken))[number]
        holder[key] = chance.choice(
            [None, "text", 7, -1.5, True, [], ["x"], [{"a": 1}], {}, {"a": {"b": 1}}, "${var.none}", "${var}"]
        )
        project = read({"databricks.yml": broken}, runner=runner, user="a@example.com")
        for entry in project.entries:
            try:
                assert dag_of(entry).tasks
            except DefinitionError as error:
                assert "databricks.yml:" in str(error)  # noqa: PT017


def notebook(key="t", **parameters):
    return {"task_key": key, "notebook_task": {"notebook_path": "/nb", "base_parameters": parameters}}


UNSET = {"bundle": {"name": "b"}, "variables": {"w": {"lookup": {"warehouse": "main"}}}}
MAPPED = {"workspace_paths": {"/": "."}}


@pytest.mark.parametrize("runner", ["local", "databricks-tasks"])
@pytest.mark.parametrize("name", ["warehouse_id", "pipeline_id", "job_id", "compute", "description"])
def test_parameter_needs_its_value_whatever_it_is_called(read, runner, name):
    inner = notebook("inner", **{name: "${var.w}"})
    tasks = [
        notebook(**{name: "${var.w}"}),
        {"task_key": "u", "for_each_task": {"inputs": "[1]", "task": inner}},
    ]
    project = read(bundle(UNSET, tasks=tasks), runner=runner, **MAPPED)
    assert [each.needs[:2] for each in project.all_findings] == [("variables", "w")] * 2
    assert all(
        "Give its value under variables" in step.problem for step in plans(project)["job"].steps.values()
    )


def test_local_task_needs_no_warehouse_or_description(read):
    inner = {
        "task_key": "i",
        "description": "${var.w}",
        "notebook_task": {"notebook_path": "a", "warehouse_id": "${var.w}"},
    }
    tasks = [inner, {"task_key": "u", "for_each_task": {"inputs": "[1]", "task": inner}}]
    assert findings(read(bundle(UNSET, tasks=tasks))) == []


def test_serverless_variable_without_a_value_stops_only_the_tasks_that_get_it(read):
    sets = [{"environment_variables_key": "e", "spec": {"variables": {"A": "${var.w}"}}}]
    tasks = [{**TASK, "environment_variables_key": "e"}, {**TASK, "task_key": "u"}]
    project = read(bundle(UNSET, tasks=tasks, environment_variables=sets))
    assert "Give its value under variables" in findings(project, "setting")[0]
    assert [bool(step.problem) for step in plans(project)["job"].steps.values()] == [True, False]


def test_reference_in_a_parameter_called_description_is_checked(read):
    project = read(bundle(tasks=[notebook(description="{{job.nmae}}")]), **MAPPED)
    assert "is not a known reference" in findings(project, "invalid")[0]


def with_preset(value, **target):
    root = {
        "variables": {"pause": {"default": value}, "tags": {"type": "complex", "default": {"a": "b"}}},
        "presets": {"trigger_pause_status": "${var.pause}", "tags": "${var.tags}"},
        "targets": {"t": target},
    }
    return bundle(root, continuous={})


@pytest.mark.parametrize("value", ["PAUSED", "UNPAUSED"])
def test_presets_may_come_from_variables(read, value):
    plan = plans(read(with_preset(value)))["job"]
    assert (plan.paused, plan.job.tags) == (value == "PAUSED", {"a": "b"})


@pytest.mark.parametrize(
    ("written", "kind", "message"),
    [
        (with_preset("PAUSE"), "invalid", "must be PAUSED or UNPAUSED"),
        (with_preset(False), "invalid", "must be PAUSED or UNPAUSED"),
        (with_preset(None), "setting", "${var.pause} has no value"),
        (with_preset("UNPAUSED", mode="development"), "invalid", "cannot unpause"),
    ],
)
def test_unclear_pause_preset_starts_nothing(read, written, kind, message):
    project = read(written)
    assert message in findings(project, kind)[0]
    assert not plans(project)


FILES, DEPLOYED = "${workspace.file_path}", "/Workspace/Users/a@b.c/.bundle/b/default/files"


@pytest.mark.parametrize(
    "runners",
    [
        {"runners": {"notebook_task": "databricks-tasks"}, "jobs": {"job": {"tasks": {"here": "local"}}}},
        {"runner": "databricks-tasks", "jobs": {"job": {"tasks": {"here": "local"}}}},
    ],
)
def test_file_path_follows_each_tasks_runner(read, tmp_path, runners):
    body = {"notebook_task": {"notebook_path": f"{FILES}/nb", "base_parameters": {"conf": "${var.conf}"}}}
    tasks = [
        {"task_key": "here", **body},
        {"task_key": "there", **body},
        {"task_key": "each", "for_each_task": {"inputs": "[1]", "task": {"task_key": "one", **body}}},
    ]
    environments = [{"environment_key": "e", "spec": {"dependencies": [FILES]}}]
    root = {"bundle": {"name": "b"}, "variables": {"conf": f"{FILES}/a.yml"}}
    project = read(bundle(root, tasks=tasks, environments=environments), user="a@b.c", **runners)
    plan = plans(project)["job"]
    assert [
        (step.target, step.task.work.notebook_task.base_parameters["conf"]) for step in plan.steps.values()
    ] == [(f"{folder}/nb", f"{folder}/a.yml") for folder in (tmp_path, DEPLOYED, DEPLOYED)]
    assert (plan.job.extra("environments")[0]["spec"]["dependencies"], findings(project)) == ([DEPLOYED], [])


def test_file_path_in_a_job_parameter_follows_the_tasks_or_warns_that_they_differ(read):
    job = {"parameters": [{"name": "p", "default": FILES}]}
    settings = {"user": "a@b.c", "runners": {"notebook_task": "databricks-tasks"}}
    project = read(bundle(UNSET, tasks=[notebook()], **job), **settings)
    assert (plans(project)["job"].job.defaults, findings(project)) == ({"p": DEPLOYED}, [])
    project = read(bundle(UNSET, tasks=[notebook("n"), TASK], **job), **settings)
    assert "only some tasks run locally" in findings(project, "warning")[0]


def test_unknown_keys_in_targets_presets_and_resources_are_named(read):
    real = {"mode": "production", "git": {}, "cluster_id": "c", "resources": {"volumes": {}, "apps": {}}}
    target = {
        **real,
        "preset": {},
        "presets": {"pipelines_development": True, "trigger_pause_staus": "PAUSED"},
    }
    written = bundle(
        {"targets": {"a": {"default": True, "jobs": {}}, "b": target}, "resorces": {}, "anchors": {}}
    )
    written["databricks.yml"]["resources"]["job"] = {}
    assert sorted(each.split('"')[1] for each in findings(read(written), "warning")) == [
        "job",
        "jobs",
        "preset",
        "resorces",
        "trigger_pause_staus",
    ]


@pytest.mark.parametrize("mark", [{"has_more": True}, {"next_page_token": "abc"}])
def test_one_page_of_a_job_is_refused_and_one_of_a_list_warns(read, mark):
    job = {"job_id": 1, "settings": {"name": "a", "tasks": [TASK]}, "has_more": False}
    for reply in ({**job, **mark}, {"jobs": [{**job, **mark}]}):
        project = read({"a.json": reply})
        assert ("one page of the job" in findings(project, "invalid")[0], plans(project)) == (True, {})
    project = read({"a.json": {"jobs": [job], **mark}})
    assert ("one page of a list" in findings(project, "warning")[0], list(plans(project))) == (True, ["a"])


def test_notifications_of_a_nested_task_that_would_not_be_sent_are_findings(read):
    inner = {
        **TASK,
        "webhook_notifications": {"on_failure": [{"id": "pager"}]},
        "health": {"rules": [{"metric": "RUN_DURATION_SECONDS", "value": 60}]},
    }
    project = read(bundle(tasks=[{"task_key": "each", "for_each_task": {"inputs": "[1]", "task": inner}}]))
    assert 'the destination "pager" is not called' in findings(project, "setting")[0]
    assert "duration is not checked" in findings(project, "warning")[0]


SECRET = "{{secrets/db/pw}}"


def calling(passed, parent, child):
    def declared(defaults):
        return [{"name": name, "default": text} for name, text in defaults.items()]

    call = {
        "task_key": "t",
        "run_job_task": {"job_id": "${resources.jobs.child.id}", "job_parameters": passed},
    }
    written = jobs(
        parent={"tasks": [call], "parameters": declared(parent)}, child={"parameters": declared(child)}
    )
    return {"databricks.yml": written}


@pytest.mark.parametrize(
    ("passed", "parent", "child", "kinds"),
    [
        ({"pw": SECRET}, {}, {"pw": ""}, ["setting"]),
        ({}, {"pw": SECRET}, {"pw": "{{secrets/db/other}}"}, ["setting"]),
        ({"pw": "{{job.parameters.own}}"}, {"own": SECRET}, {"own": SECRET}, ["setting"]),
        ({}, {"pw": SECRET}, {}, ["warning"]),
        ({"pw": SECRET}, {}, {"pw": SECRET}, []),
        ({"pw": "{{job.parameters.pw}}"}, {"pw": SECRET}, {"pw": SECRET}, []),
    ],
)
def test_secret_passed_to_a_dag_is_a_finding_unless_it_is_the_default_there(
    read, passed, parent, child, kinds
):
    [on_worker] = plans(read(calling(passed, parent, child), only="parent")).values()
    assert bool(on_worker.steps["t"].problem) == (kinds == ["setting"])
    found = read(calling(passed, parent, child)).all_findings
    assert [each.kind for each in found] == kinds
    assert all("that parameter's default" in each.message for each in found)


def test_secret_may_be_passed_to_a_job_that_databricks_runs(read):
    assert findings(read(calling({"pw": SECRET}, {}, {}), jobs={"child": {"runner": "databricks"}})) == []


def test_secret_among_the_inputs_of_a_for_each_warns(read):
    each = {"task_key": "each", "for_each_task": {"inputs": json.dumps([SECRET]), "task": TASK}}
    assert "a secret among the inputs" in findings(read(bundle(tasks=[each])), "warning")[0]


def test_unknown_key_in_a_triggers_overrides_is_named(read):
    triggers = [{"periodic": {"interval": 1, "unit": "DAYS"}, "overrides": {"parameters": {"a": "b"}}}]
    assert 'Did you mean "job_parameters"?' in findings(read(bundle(triggers=triggers)), "warning")[0]


@pytest.mark.parametrize(("dependency", "count"), [("./dist/*.whl", 1), ("/Volumes/a.whl", 0), ("rich", 0)])
def test_serverless_dependency_that_only_a_deployment_can_place_is_a_finding(read, dependency, count):
    task = {"task_key": "t", "environment_key": "e", "spark_python_task": {"python_file": "/Workspace/t.py"}}
    environments = [{"environment_key": "e", "spec": {"dependencies": [dependency]}}]
    project = read(bundle(tasks=[task], environments=environments), runner="databricks-tasks")
    assert len(findings(project, "setting")) == count


LONG = "x" * 1_000_000


@pytest.mark.parametrize(
    "text",
    [
        f'long: &long "{LONG}${{bundle.target}}"\nresources: {{jobs: {{job: {{tasks: [{{task_key: t, spark_python_task: '
        f"{{python_file: a, parameters: [{'*long, ' * 5000}]}}}}]}}}}}}",
        {"variables": {"v": LONG}, **jobs(**{f"j{n}": {"name": "a${var.v}"} for n in range(100)})},
        {"presets": {"tags": {"t": LONG}}, **jobs(**{f"j{n}": {} for n in range(100)})},
    ],
    ids=["aliases", "references in many jobs", "a preset in many jobs"],
)
def test_one_long_text_that_is_repeated_is_refused_in_bounded_memory(read, text):
    tracemalloc.start()
    try:
        project = read({"databricks.yml": text})
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "MB of text, the limit" in findings(project, "invalid")[0]
    assert peak < 100_000_000


@pytest.mark.parametrize(
    ("job", "settings"),
    [
        ({"trigger": {"file_arrival": {"url": "sftp://u:hunter2@h/in"}}}, {}),
        ({"trigger": {"file_arrival": {"url": "/in", "conn_id": "postgres://u:hunter2@h/db"}}}, {}),
        (
            {"trigger": {"file_arrival": {"url": "s3://b/in", "queue": "AccountName=a;AccountKey=hunter2"}}},
            {},
        ),
        ({"trigger": {"file_arrival": {"url": "dbfs:/in?token=hunter2"}}}, {}),
        ({"trigger": {"table_update": {"table_names": ["https://h/t?sig=hunter2"]}}}, {}),
        ({"trigger": {"table_update": {"table_names": ["Server=h;Password=hunter2"]}}}, {}),
        (
            {"tasks": [{"task_key": "t", "spark_python_task": {"python_file": "https://hunter2@h/a/b.py"}}]},
            {},
        ),
        ({}, {"connections": {"sql": "postgres://u:hunter2@h/db"}}),
        ({}, {"webhooks": {"w": "https://h/services/hunter2"}}),
        ({}, {"runner": "https://u:hunter2@h"}),
    ],
)
def test_no_finding_repeats_a_secret(read, job, settings):
    project = read(bundle(**job), **settings)
    assert findings(project)
    assert "hunter2" not in repr(project.all_findings)


def test_small_number_is_written_out(read):
    parameters = "[{name: p, default: 0.00001}, {name: q, default: 'x${var.v}'}]"
    text = f"variables: {{v: 0.00002}}\nresources: {{jobs: {{job: {{parameters: {parameters}, tasks: [{json.dumps(TASK)}]}}}}}}"
    assert plans(read({"databricks.yml": text}))["job"].job.defaults == {"p": "0.00001", "q": "x0.00002"}


@pytest.mark.parametrize(
    ("job", "is_listed"),
    [
        ({"description": "Unlike {{job.trigger.changes}}, this takes all"}, False),
        ({"parameters": [{"name": "p", "default": "see job.trigger.changes"}]}, False),
        ({"parameters": [{"name": "p", "default": "{{ job.trigger.`changes` }}"}]}, True),
    ],
)
def test_only_a_reference_to_the_changes_bounds_a_batch(read, job, is_listed):
    [trigger] = plans(read(bundle(trigger={"file_arrival": {"url": "/in"}}, **job)))["job"].triggers
    assert trigger.spec.coalesce is not is_listed


@pytest.mark.parametrize("wrap", [lambda job: job, lambda job: {"job_id": 1, "settings": job}])
def test_job_of_the_api_2_0_has_its_one_task_at_the_top(read, wrap):
    job = {
        "name": "Old v1.2",
        "existing_cluster_id": "c",
        "max_retries": 2,
        "timeout_seconds": 9,
        "pipeline_task": {"pipeline_id": "p"},
    }
    project = read({"a.json": wrap(job)}, runner="databricks-tasks")
    [plan] = plans(project).values()
    [task] = plan.job.tasks
    assert (task.task_key, task.max_retries, task.extra("existing_cluster_id"), plan.job.timeout_seconds) == (
        "Old_v1_2",
        2,
        "c",
        9,
    )
    assert findings(project) == []


def test_git_details_come_from_settings_or_the_target_or_the_checkout(read):
    job = {
        "parameters": [
            {"name": name, "default": f"${{bundle.git.{name}}}"}
            for name in ("branch", "commit", "origin_url")
        ]
    }
    written = bundle({"targets": {"a": {"default": True}, "b": {"git": {"branch": "release"}}}}, **job)
    assert [each.needs[:2] for each in read(written).all_findings] == [
        ("git", "branch"),
        ("git", "commit"),
        ("git", "origin_url"),
    ]
    written[".git/HEAD"] = "ref: refs/heads/fix/it\n"
    written[".git/packed-refs"] = "# pack-refs\nabc123 refs/heads/fix/it\n"
    written[".git/config"] = '[remote "origin"]\n\turl = https://x:hunter2@git.invalid/r.git\n'

    def details(**settings):
        return plans(read(written, **settings))["job"].job.defaults

    assert details() == {"branch": "fix/it", "commit": "abc123", "origin_url": "https://git.invalid/r.git"}
    assert (details(target="b")["branch"], details(target="b", git={"branch": "mine"})["branch"]) == (
        "release",
        "mine",
    )


def test_cutover_is_where_data_triggers_and_schedules_start_unless_they_say(read):
    triggers = [
        {"file_arrival": {"url": "/a"}},
        {"file_arrival": {"url": "/b", "since": "2026-01-01"}},
        {"schedule": {"quartz_cron_expression": "0 0 6 * * ?", "timezone_id": "UTC"}},
    ]

    def starts(cutover):
        a, b, clock = (
            each.spec for each in plans(read(bundle(triggers=triggers), cutover=cutover))["job"].triggers
        )
        return a.since, b.since, clock.backfill_from

    soon, long_ago = at("2999-01-01T06:00"), at("2020-01-01")
    assert starts(soon) == (soon, at("2026-01-01"), at("2999-01-01T06:00:01"))
    assert starts(long_ago) == (long_ago, at("2026-01-01"), None)


@pytest.mark.parametrize(
    ("options", "kinds"),
    [
        ({"url": "/in/day=?"}, {"invalid", "warning"}),
        ({"pattern": "orders_{{ ds }}.csv"}, {"invalid", "warning"}),
        ({"pattern": r".*\.csv"}, {"invalid", "warning"}),
        ({"pattern": "*.tmp"}, {"invalid"}),
    ],
)
def test_file_trigger_that_would_never_fire_is_a_finding_at_its_field(read, tmp_path, options, kinds):
    [found] = read(bundle(trigger={"file_arrival": {"url": "/in", **options}})).all_findings
    assert found.kind in kinds
    assert next(iter(options)) in found.place.file.read_text().splitlines()[found.place.line - 1]
