"""What a task's cluster, or its serverless environment, would give it."""

from typing import Any

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.model import Job, Task

_OF_THE_MACHINES = ("spark.master", "spark.driver.", "spark.executor.", "spark.databricks.cluster.")


def _named(job: Job, task: Task, section: str, key: str) -> dict[str, Any]:
    """Return the entry of one of the job's lists that the task names."""
    return next((each for each in job.extra(section) or () if each.get(key) == task.extra(key)), {})


def _cluster(job: Job, task: Task) -> dict[str, Any]:
    cluster = task.extra("new_cluster") or _named(job, task, "job_clusters", "job_cluster_key").get(
        "new_cluster"
    )
    return cluster if isinstance(cluster, dict) else {}


def variables_of(job: Job, task: Task) -> dict[str, Any]:
    """Return a task's environment variables, as they are written."""
    serverless = _named(job, task, "environment_variables", "environment_variables_key").get("spec") or {}
    written = {**(_cluster(job, task).get("spark_env_vars") or {}), **serverless.get("variables", {})}
    # That one names an interpreter on Databricks' machines.
    written.pop("PYSPARK_PYTHON", None)
    return written


def dependencies_of(job: Job, task: Task) -> list[str]:
    """Return a task's libraries, and its serverless environment's, as lines of a requirements file."""
    serverless = _named(job, task, "environments", "environment_key").get("spec") or {}
    lines = [str(each) for each in serverless.get("dependencies") or ()]
    for library in task.extra("libraries") or ():
        match library:
            case {"pypi": {"package": line}} | {"whl": line}:
                lines.append(str(line))
            case {"requirements": file}:
                lines.append(f"-r {file}")
            case _:
                raise LakeflowError(
                    "Only pypi, whl and requirements libraries work locally. Give this task another runner."
                )
    return lines


def spark_conf_of(job: Job, task: Task) -> dict[str, Any]:
    """Return a task's ``spark_conf``, without what sizes Databricks' machines or names its classes."""
    written = _cluster(job, task).get("spark_conf") or {}
    return {name: value for name, value in written.items() if not name.startswith(_OF_THE_MACHINES)}
