import pytest

from airflow_lakeflow_triggers.jobs.project import read_project
from tests.jobs.adf.test_factories import BLOB, SETTINGS, trigger
from tests.support import at, findings, plans

SCHEMA = {"$schema": "https://schema.invalid/deploymentTemplate.json#"}
DECLARED = {"factoryName": {"type": "string"}, "hour": {"type": "int", "defaultValue": 1}}
RECURRENCE = {
    "frequency": "Day",
    "startTime": "2024-01-01T00:00:00Z",
    "schedule": {"hours": ["[parameters('hour')]"], "minutes": [5]},
}
DAILY = {
    "type": "Microsoft.DataFactory/factories/triggers",
    "name": "[format('{0}/{1}', parameters('factoryName'), 'daily')]",
    **trigger("Schedule", {"recurrence": RECURRENCE}),
}
TEMPLATE = {**SCHEMA, "parameters": DECLARED, "resources": [DAILY]}


def saved(hour):
    return {"parameters": {"factoryName": {"value": "f"}, "hour": {"value": hour}}}


def fires_at(project):
    assert findings(project) == []
    [entry] = project.entries
    return f"{entry.plan.triggers[0].spec.next_after(at('2027-01-01')):%H:%M}"


def deployment(**properties):
    return {"type": "Microsoft.Resources/deployments", "name": "d", "properties": properties}


@pytest.mark.parametrize(
    "name", ["arm_template_parameters.json", "ArmTemplateParameters_master.json", "prod.json"]
)
def test_parameter_file_is_known_by_its_content(read, name):
    other = {"parameters": {"vault": {"value": "v"}}}
    assert (
        fires_at(read({"arm_template.json": TEMPLATE, name: saved(6), "other.json": other}, **SETTINGS))
        == "06:05"
    )


def test_several_parameter_files_need_a_setting(read):
    written = {"main.json": TEMPLATE, "dev.json": saved(3), "prod.json": saved(6)}
    project = read(written, **SETTINGS)
    assert ("any of dev.json, prod.json" in findings(project, "setting")[0], plans(project)) == (True, {})
    assert fires_at(read(written, parameter_file="prod.json", **SETTINGS)) == "06:05"


def test_value_in_a_key_vault_is_not_replaced_by_the_default(read):
    values = {"parameters": {"hour": {"reference": {"keyVault": {"id": "v"}, "secretName": "s"}}}}
    assert (
        'the parameter "hour" has no value'
        in findings(read({"main.json": TEMPLATE, "p.json": values}, **SETTINGS))[0]
    )


def test_linked_templates_load_once_with_what_their_master_passes(read, tmp_path):
    link = {
        "uri": "[concat(parameters('containerUri'), '/ArmTemplate_0.json', parameters('containerSasToken'))]"
    }
    master = {
        **SCHEMA,
        "parameters": {
            **DECLARED,
            "containerUri": {"type": "string"},
            "containerSasToken": {"type": "string"},
        },
        "resources": [
            deployment(templateLink=link, parameters={"hour": {"value": "[add(parameters('hour'), 1)]"}})
        ],
    }
    written = {
        "ArmTemplate_master.json": master,
        "ArmTemplate_0.json": TEMPLATE,
        "ArmTemplateParameters_master.json": saved(5),
    }
    assert fires_at(read(written, **SETTINGS)) == "06:05"
    assert fires_at(read_project(tmp_path / "ArmTemplate_master.json", SETTINGS)) == "06:05"
    (tmp_path / "ArmTemplate_0.json").unlink()
    assert "is not beside it" in findings(read_project(tmp_path, SETTINGS), "invalid")[0]


def test_template_that_links_to_itself_is_refused(read):
    master = {**SCHEMA, "resources": [deployment(templateLink={"relativePath": "main.json"})]}
    assert "in a circle" in findings(read({"main.json": master}), "invalid")[0]


def test_biceps_output_loads_with_its_modules_and_conditions(read):
    generated = {"factoryName": {"defaultValue": "[format('f{0}', uniqueString(resourceGroup().id))]"}}
    module = deployment(
        expressionEvaluationOptions={"scope": "inner"},
        parameters={"hour": {"value": 6}},
        template={"parameters": {**DECLARED, **generated}, "resources": {"daily": DAILY}},
    )
    resources = {
        "module": module,
        "off": {**DAILY, "name": "f/off", "condition": "[equals(1, 2)]"},
        "theirs": {"type": DAILY["type"], "name": "f/theirs", "existing": True},
    }
    assert (
        fires_at(
            read({"main.json": {**SCHEMA, "languageVersion": "2.0", "resources": resources}}, **SETTINGS)
        )
        == "06:05"
    )


def test_storage_account_may_be_named_by_its_resource_id(read):
    fields = {**BLOB, "scope": "[resourceId('Microsoft.Storage/storageAccounts', 'lake')]"}
    resource = {**DAILY, "name": "f/t", **trigger("BlobEvents", fields)}
    assert (
        plans(read({"main.json": {**SCHEMA, "resources": [resource]}}, **SETTINGS))["t"]
        .triggers[0]
        .spec.conn_id
        == "azure"
    )


@pytest.mark.parametrize(
    "value",
    [
        ["[variables('v')]"] * 5000,
        "[concat(" + ", ".join(["variables('v')"] * 5000) + ")]",
        "[format('" + "{0}" * 5000 + "', variables('v'))]",
    ],
    ids=["many", "concat", "format"],
)
def test_long_variable_that_is_repeated_is_refused(read, value):
    resource = {**DAILY, "name": "f/t", **trigger("BlobEvents", BLOB, parameters={"a": value})}
    project = read(
        {"main.json": {**SCHEMA, "variables": {"v": "x" * 900_000}, "resources": [resource]}}, **SETTINGS
    )
    assert "the limit" in findings(project, "invalid")[0]


def test_parameter_file_that_is_empty_does_not_leave_the_defaults_to_run(read):
    project = read({"main.json": TEMPLATE, "prod_parameters.json": ""}, **SETTINGS)
    assert ("prod_parameters.json:1 this is not valid JSON" in findings(project)[0], plans(project)) == (
        True,
        {},
    )
