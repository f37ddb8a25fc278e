import subprocess
import sys

LOADED = """
import sys
from airflow_lakeflow_triggers.plugin import LakeflowPlugin
print(*{name.split(".")[1] for name in sys.modules if name.startswith("airflow_lakeflow_triggers.")})
print(len(LakeflowPlugin().timetables))
"""


def test_plugin_loads_nothing_but_its_listeners_and_middleware_until_it_is_asked_for_timetables():
    printed = subprocess.run(
        [sys.executable, "-c", LOADED], capture_output=True, text=True, check=True
    ).stdout
    *_, packages, timetables = printed.splitlines()
    assert (set(packages.split()), int(timetables) > 5) == (
        {"_lazy", "plugin", "provider", "timetables", "ui"},
        True,
    )


def test_importer_loads_no_job_code_for_a_python_dag(tmp_path):
    script = f"""
import pathlib, sys, types
from airflow_lakeflow_triggers.dags.importer import LakeflowImporter
assert not list(LakeflowImporter().list_dag_definitions(types.SimpleNamespace(path=pathlib.Path({str(tmp_path)!r}))))
assert not LakeflowImporter().can_handle("dag.py")
assert "airflow.sdk.importers.yaml_importer" not in sys.modules
print(*(name.partition(".")[2] for name in sys.modules if name.startswith("airflow_lakeflow_triggers.jobs.")))
"""
    (tmp_path / "dag.py").write_text("from airflow.sdk import DAG")
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert set(printed.splitlines()[-1].split()) == {
        "jobs.importer",
        "jobs.job_definition",
        "jobs.root_files",
    }
