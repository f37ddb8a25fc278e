import json
from types import SimpleNamespace

from airflow_lakeflow_triggers.dags.importer import LakeflowImporter
from tests.jobs.bundle.test_bundles import jobs
from tests.support import write


def warnings_by_dag(folder, files):
    for name, content in files.items():
        write(folder / name, json.dumps(content))
    importer, bundle = LakeflowImporter(), SimpleNamespace(path=folder, name="dags")
    results = [importer.import_definition(each, bundle) for each in importer.list_dag_definitions(bundle)]
    return {result.dags[0].dag_id: "".join(each.message for each in result.warnings) for result in results}


def test_warning_about_no_job_shows_on_one_dag(tmp_path):
    files = {
        "databricks.yml": {"include": ["r/*.yml"], "python": {}},
        "r/a.yml": jobs(a={}, b={}),
        "r/c.yml": {"colour": "red", **jobs(c={})},
    }
    found = warnings_by_dag(tmp_path, files)
    assert ("Python code defines" in found["a"], found["b"], '"colour"' in found["c"]) == (True, "", True)


def test_warning_of_a_project_without_dags_is_logged(tmp_path, caplog):
    assert warnings_by_dag(tmp_path, {"databricks.yml": {"python": {}}}) == {}
    assert "Python code defines" in caplog.text
