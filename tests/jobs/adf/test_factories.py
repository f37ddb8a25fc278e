import copy
import json
import random
from datetime import timedelta

import pytest

from airflow_lakeflow_triggers import WindowDependency
from airflow_lakeflow_triggers.jobs.loading import dag_of
from airflow_lakeflow_triggers.jobs.project import read_project
from tests.jobs.bundle.test_bundles import jobs, places_in
from tests.support import at, findings, plans

SETTINGS = {"pipelines": {"*": "adf"}, "cutover": "2027-01-01", "locations": {"lake": {"conn_id": "azure"}}}
SCHEDULE = {
    "recurrence": {
        "frequency": "Week",
        "interval": 1,
        "startTime": "2024-01-01T06:00:00",
        "timeZone": "GMT Standard Time",
        "schedule": {"hours": [6], "weekDays": ["Monday"]},
    }
}
WINDOW = {"frequency": "Hour", "interval": 1, "startTime": "2020-01-01T00:07:00Z", "maxConcurrency": 3}
BLOB = {
    "blobPathBeginsWith": "/in/blobs/a/b",
    "events": ["Microsoft.Storage.BlobCreated"],
    "scope": "/x/storageAccounts/lake",
}


def trigger(kind, fields, pipelines=("p",), parameters=None, **properties):
    attached = [
        {"pipelineReference": {"referenceName": name}, "parameters": parameters or {}} for name in pipelines
    ]
    return {
        "properties": {
            "type": f"{kind}Trigger",
            "typeProperties": fields,
            "pipelines": attached,
            **properties,
        }
    }


def waits_for(name):
    return {
        **WINDOW,
        "dependsOn": [
            {"type": "TumblingWindowTriggerDependencyReference", "referenceTrigger": {"referenceName": name}}
        ],
    }


def test_each_trigger_is_a_dag_with_a_task_for_each_pipeline_and_a_stopped_one_is_paused(read):
    written = {
        "trigger/a.json": trigger("Schedule", SCHEDULE, ["p", "q r", "p"], runtimeState="Stopped"),
        "trigger/b.json": trigger("Schedule", SCHEDULE, runtimeState="Started"),
        "trigger/idle.json": trigger("TumblingWindow", WINDOW, []),
    }
    project = read(written, pipelines={"p": "adf", "q r": {"dag": "j"}})
    a, b = (dag_of(entry) for entry in project.entries[:2])
    assert (a.task_ids, a.is_paused_upon_creation, b.is_paused_upon_creation) == (
        ["p", "q_r", "p__2"],
        True,
        None,
    )
    assert [(step.runner, step.target) for step in plans(project)["a"].steps.values()][:2] == [
        ("adf", "p"),
        ("dag", "j"),
    ]
    assert findings(project) == ["warning idle.json:2 it has no pipeline, so it gets no DAG."]


def test_blob_trigger_without_a_pipeline_needs_no_connection(read):
    fields = {
        "blobPathBeginsWith": "/in/",
        "events": ["Microsoft.Storage.BlobCreated"],
        "scope": "/storageAccounts/a",
    }
    project = read({"trigger/idle.json": trigger("BlobEvents", fields, [])})
    assert findings(project) == ["warning idle.json:2 it has no pipeline, so it gets no DAG."]


def test_window_needs_a_cutover_and_keeps_its_grid_and_policy(read):
    own = {
        "type": "SelfDependencyTumblingWindowTriggerReference",
        "offset": "-0.02:00:00",
        "size": "01:00:00",
    }
    fields = {
        **WINDOW,
        "delay": "00:10:00",
        "retryPolicy": {"count": 2, "intervalInSeconds": 60},
        "dependsOn": [own],
    }
    written = {"trigger/w.json": trigger("TumblingWindow", fields)}
    unsafe = read(written, pipelines={"*": "adf"})
    assert "ADF may already have run" in findings(unsafe, "setting")[0]
    assert not plans(unsafe)
    dag = dag_of(read(written, **SETTINGS).entries[0])
    assert dag.window.grid.window(dag.window.grid.first).start == at("2026-12-31T23:07")
    assert (dag.window.max_concurrency, dag.window.depends_on) == (
        3,
        (WindowDependency(offset="-2h", size="1h"),),
    )
    assert (dag.get_task("p").retries, dag.get_task("p").retry_delay) == (2, timedelta(seconds=60))


def test_windows_that_wait_on_each_other_are_refused(read):
    written = {
        f"trigger/{name}.json": trigger("TumblingWindow", waits_for(other)) for name, other in ("AB", "BA")
    }
    project = read(written, **SETTINGS)
    assert ["A -> B -> A" in each for each in findings(project, "invalid")] == [True, True]
    assert not plans(project)


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ({}, ("abfs://in/a", "b", "")),
        ({"blobPathBeginsWith": "/in/", "blobPathEndsWith": ".csv"}, ("abfs://in", "", ".csv")),
        ({"blobPathEndsWith": "b/c.csv"}, ("abfs://in", "a/b", "b/c.csv")),
        (
            {"blobPathBeginsWith": None, "blobPathEndsWith": "/in/blobs/d/e.csv"},
            ("abfs://in/d", "e.csv", "e.csv"),
        ),
    ],
)
def test_blob_paths(read, paths, expected):
    spec = (
        plans(read({"trigger/t.json": trigger("BlobEvents", {**BLOB, **paths})}, **SETTINGS))["t"]
        .triggers[0]
        .spec
    )
    assert (spec.url, spec.prefix, spec.suffix) == expected
    assert (spec.per_file, spec.ignore_empty, spec.events, spec.conn_id) == (
        True,
        True,
        ("created", "modified"),
        "azure",
    )


def test_mapped_location_may_end_in_a_slash(read):
    written = {"trigger/t.json": trigger("BlobEvents", {**BLOB, "blobPathBeginsWith": "/c/blobs/in/"})}
    account = BLOB["scope"].rpartition("/")[2]
    project = read(written, **{**SETTINGS, "locations": {f"{account}/c": {"url": "s3://lake/c/"}}})
    assert plans(project)["t"].triggers[0].spec.url == "s3://lake/c/in"


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (trigger("CustomEvents", {}), "setting t.json:3 a CustomEventsTrigger is not supported"),
        (trigger("Schedule", SCHEDULE, parameters={"a": "@guid()"}), "the function guid is not supported"),
        (
            trigger("Schedule", SCHEDULE, parameters={"a": "@trigger().outputs.windowStartTime"}),
            "for this type of trigger",
        ),
        (
            trigger("BlobEvents", BLOB, parameters={"a": "@toLower(triggerBody().name)"}),
            "Use one of: fileName",
        ),
        (trigger("BlobEvents", BLOB, parameters={"a": "@concat('a', "}), "expected a value"),
        (trigger("BlobEvents", {**BLOB, "blobPathBeginsWith": "/in/folder/"}), "can match no blob"),
        (
            trigger("Schedule", {"recurrence": {**SCHEDULE["recurrence"], "frequency": "Weekly"}}),
            "invalid t.json:6 frequency is",
        ),
    ],
)
def test_finding_says_what_is_wrong(read, written, expected):
    project = read({"trigger/t.json": written}, **SETTINGS)
    assert expected in findings(project)[0]
    assert not plans(project)


def test_arm_parameters_come_from_settings_then_their_file_then_defaults(read):
    def resource(name):
        fields = {**BLOB, "blobPathEndsWith": f"[parameters('{name}')]"}
        return {
            "name": f"[concat(parameters('factoryName'), '/{name}')]",
            "type": "Microsoft.DataFactory/factories/triggers",
            **trigger("BlobEvents", fields),
        }

    declared = {"factoryName": {}, "d": {}, **{name: {"defaultValue": "default"} for name in "abc"}}
    written = {
        "ARMTemplateForFactory.json": {"parameters": declared, "resources": list(map(resource, "abcd"))},
        "ARMTemplateParametersForFactory.json": {
            "$schema": "deploymentParameters.json",
            "parameters": {name: {"value": "file"} for name in "bc"},
        },
    }
    project = read(written, variables={"c": "settings"}, **SETTINGS)
    assert [plan.triggers[0].spec.suffix for plan in plans(project).values()] == [
        "default",
        "file",
        "settings",
    ]
    assert 'the parameter "d" has no value' in findings(project, "setting")[0]


def test_every_public_trigger_loads_or_is_a_template(corpus):
    settings = {**SETTINGS, "locations": {"covidreportingsakaiser": {"conn_id": "azure"}}}
    entries = [
        entry
        for folder in (corpus / "factories").iterdir()
        for entry in read_project(folder, settings).entries
    ]
    assert len(entries) == len(list((corpus / "factories").glob("*/trigger/*.json")))
    stopped = {entry.place.file.stem for entry in entries if not (entry.plan and dag_of(entry))}
    assert stopped == {
        "T_Stor_template",
        "MGDC101_backfill_trigger",
        "MGDC101_recurring_trigger",
        "TR_TumblingWindow",
    }

    for arm in (corpus / "factories").glob("*/arm"):
        from_git, from_arm = (
            {key: plan.triggers for key, plan in plans(read_project(each, settings)).items()}
            for each in (arm.parent, arm)
        )
        assert from_git == from_arm != {}


def test_any_value_of_the_wrong_shape_gives_a_finding_and_never_a_traceback(read):
    chance = random.Random(0)
    kinds = {
        "Schedule": SCHEDULE,
        "TumblingWindow": {**waits_for("u"), "retryPolicy": {"count": 1}},
        "BlobEvents": BLOB,
    }
    for kind, fields in kinds.items():
        written = {
            "name": "t",
            **trigger(kind, fields, parameters={"a": "@trigger().name"}, annotations=["a"], description="d"),
        }
        for number in list(range(len(list(places_in(written))))) * 4:
            broken = copy.deepcopy(written)
            holder, key = list(places_in(broken))[number]
            holder[key] = chance.choice(
                [None, "", "text", 7, -1.5, 10**30, True, [], ["x"], [{"a": 1}], {}, {"a": {"b": 1}}]
            )
            project = read({"trigger/t.json": broken}, **SETTINGS)
            assert project.all_findings or dag_of(project.entries[0]).tasks


def exported(properties, declared, values, *others):
    resource = {"name": "f/t", "type": "Microsoft.DataFactory/factories/triggers", **properties}
    return {
        "ARMTemplateForFactory.json": {
            "$schema": "deploymentTemplate.json",
            "parameters": declared,
            "resources": [resource, *others],
        },
        "ARMTemplateParametersForFactory.json": {
            "$schema": "deploymentParameters.json",
            "parameters": {name: {"value": value} for name, value in values.items()},
        },
    }


@pytest.mark.parametrize("value", ["[dbo].[Orders]", '["a","b"]', "[2024]", "[[1]]", {"a": ["[1]"]}])
def test_given_arm_values_are_literal_and_defaults_are_expressions(read, value):
    bound = {name: f"[parameters('{name}')]" for name in ("file", "setting", "default")}
    declared = {"file": {}, "setting": {}, "default": {"defaultValue": "[parameters('file')]"}}
    written = exported(trigger("Schedule", SCHEDULE, parameters=bound), declared, {"file": value})
    project = read({**written, "lakeflow.yml": json.dumps({**SETTINGS, "variables": {"setting": value}})})
    assert plans(project)["t"].job.tasks[0].adf_pipeline_task.parameters == dict.fromkeys(bound, value)


def passing(value):
    return trigger("Schedule", SCHEDULE, parameters={"region": "eu", "pw": value})


def secure(value, kind="secureString", bound="[parameters('S')]"):
    return exported(passing(bound), {"s": {"type": kind}}, {"s": value})


DECLARES = {"properties": {"activities": [], "parameters": {"PW": {"type": "securestring"}}}}


@pytest.mark.parametrize(
    "written",
    [
        {"trigger/t.json": passing({"type": "SecureString", "value": "hunter2"})},
        {"trigger/t.json": passing({"type": "secureString", "value": "hunter2"})},
        {"trigger/t.json": passing("hunter2"), "pipeline/P.json": DECLARES},
        {"t.json": passing("hunter2"), "p.json": DECLARES},
        exported(passing("hunter2"), {}, {}, {"name": "f/p", "type": "factories/pipelines", **DECLARES}),
        secure("hunter2"),
        secure("[hunter2]", bound={"type": "SecureString", "value": "[parameters('s')]"}),
        secure("hunter2", bound={"login": ["[toUpper(concat('a:', parameters('s')))]"]}),
        secure({"pin": 1234}, "secureObject", "[parameters('s').pin]"),
    ],
)
def test_secure_parameter_goes_to_adf_and_never_to_a_dag(read, written):
    project = read(written, pipelines={"p": {"dag": "d"}})
    [found] = findings(project)
    assert found.startswith("setting")
    assert 'is passed a secret in "pw"' in plans(project)["t"].steps["p"].problem
    assert findings(read(written, pipelines={"p": "adf"})) == []


def test_secure_parameter_that_a_trigger_does_not_pass_stops_nothing(read):
    written = {
        "trigger/t.json": trigger("Schedule", SCHEDULE, parameters={"a": "b"}),
        "pipeline/p.json": DECLARES,
    }
    assert findings(read(written, pipelines={"p": {"dag": "d"}})) == []


@pytest.mark.parametrize(
    "written",
    [
        {"trigger/t.json": passing({"type": "SecureString", "value": "@hunter2"})},
        {"trigger/t.json": passing("@hunter2"), "pipeline/p.json": DECLARES},
        secure("@hunter2"),
        secure("hunter2", bound="[int(parameters('s'))]"),
        exported(
            passing("[parameters('s')]"), {"s": {"type": "secureString", "defaultValue": "[hunter2]"}}, {}
        ),
        exported(
            trigger("BlobEvents", {**BLOB, "scope": "[parameters('s')]"}),
            {"s": {"type": "secureString"}},
            {"s": "hunter2"},
        ),
    ],
)
def test_no_finding_shows_a_secure_value(read, written):
    [found] = findings(read(written, **SETTINGS))
    assert "hunter2" not in found


MIXED = {
    "trigger/t.json": trigger("Schedule", SCHEDULE),
    "resources/clean.yml": jobs(clean={}),
    "publish_config.json": {"publishBranch": "adf_publish"},
    "azure-pipelines.yml": {"name": "build", "variables": [], "jobs": [{"job": "publish"}]},
}


@pytest.mark.parametrize("files", [[], ["resources/*.yml"], ["trigger/*"], ["resources/*", "trigger/*"]])
def test_triggers_and_loose_jobs_load_together(read, files):
    project = read(
        {**MIXED, "lakeflow.yml": {"files": files}}, pipelines={"p": {"job": "clean"}}, dag_id_prefix="x_"
    )
    assert (list(plans(project)), findings(project)) == (["clean", "t"], [])
    assert plans(project)["t"].steps["p"].target == "x_clean"


@pytest.mark.parametrize("name", ["p", "*"])
def test_pipeline_that_is_no_loaded_job_is_a_finding(read, name):
    [found] = findings(read({**MIXED, "lakeflow.yml": f'pipelines:\n  "{name}": {{job: claen}}'}))
    assert found.startswith("setting lakeflow.yml:2 ")
    assert found.endswith('"claen", which is not loaded. Did you mean "clean"?')


OWN = {"type": "SelfDependencyTumblingWindowTriggerReference", "offset": "-01:00:00", "size": "0.00:00:00"}


@pytest.mark.parametrize(
    ("written", "kind", "field"),
    [
        (trigger("TumblingWindow", {**WINDOW, "dependsOn": [OWN]}), "invalid", "size"),
        (trigger("Schedule", SCHEDULE, runtimeState="Stopped."), "invalid", "runtimeState"),
        (trigger("Schedule", {"recurrence": {"frequency": "Day", "startTime": "2024-01-01T06:00:00Z", "timeZone": "Tokyo Standard Time"}}), "warning", "startTime"),
        (trigger("Schedule", {"recurrence": {**SCHEDULE["recurrence"], "schedule": {"Hours": [25]}}}), "invalid", "hours"),
        (trigger("TumblingWindow", {**WINDOW, "retryPolicy": {"cuont": 2}}), "warning", "cuont"),
        (trigger("BlobEvents", {**BLOB, "blobPathEndsWith": "*.csv"}), "invalid", "blobPathEndsWith"),
    ],
)  # fmt: skip
def test_finding_is_at_the_field_that_it_is_about(read, written, kind, field):
    [found] = read({"trigger/t.json": written}, **SETTINGS).all_findings
    line = found.place.file.read_text().splitlines()[found.place.line - 1]
    assert (found.kind, f'"{field}"'.lower() in line.lower()) == (kind, True)
    assert field in found.message


def test_fields_may_have_any_letter_case(read):
    fields = {name.title(): value for name, value in WINDOW.items()}
    project = read({"trigger/t.json": trigger("TumblingWindow", fields, RuntimeState="stopped")}, **SETTINGS)
    assert (
        findings(project),
        plans(project)["t"].paused,
        plans(project)["t"].triggers[0].spec.max_concurrency,
    ) == ([], True, 3)


def test_schedule_and_storage_triggers_start_from_the_cutover(read):
    written = {"trigger/s.json": trigger("Schedule", SCHEDULE), "trigger/b.json": trigger("BlobEvents", BLOB)}
    found = plans(
        read(written, **{**SETTINGS, "cutover": "2999-01-01"}, jobs={"b": {"cutover": "2027-01-01"}})
    )
    assert found["b"].triggers[0].spec.since == at("2027-01-01")
    assert found["s"].triggers[0].spec.backfill_from == at("2999-01-01T00:00:01")
