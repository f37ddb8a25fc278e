"""What the built-in runners support."""

from pathlib import Path

# Beside those that settings name: work that Airflow does by itself, another DAG, and a pipeline in ADF.
BY_AIRFLOW, DAG, ADF = "airflow", "dag", "adf"

CODE_FIELDS = {
    "notebook_task": ("notebook_path",),
    "spark_python_task": ("python_file",),
    "sql_task": ("file", "path"),
    "dbt_task": ("project_directory",),
}
"""Where each type of task names its code."""

LOCAL_TYPES = frozenset({*CODE_FIELDS, "python_wheel_task", "pipeline_task"})


def find_code(path: str, task_type: str) -> Path | None:
    """Return a task's file or folder, if it is here. Workspaces and git sources name notebooks without extension."""
    for extension in ("", ".py", ".ipynb", ".sql") if task_type == "notebook_task" else ("",):
        found = Path(path + extension)
        if found.is_dir() if task_type == "dbt_task" else found.is_file():
            return found
    return None
