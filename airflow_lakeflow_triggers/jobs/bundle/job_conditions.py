"""A trigger's ``job_completion`` and ``sql_condition``, which name things that only a workspace knows."""

from pathlib import Path
from typing import Any

from airflow_lakeflow_triggers.jobs.bundle.draft import Draft
from airflow_lakeflow_triggers.jobs.bundle.interpolation import Gap
from airflow_lakeflow_triggers.jobs.findings import FindingError
from airflow_lakeflow_triggers.jobs.model import as_text
from airflow_lakeflow_triggers.jobs.reading.settings import local_folder
from airflow_lakeflow_triggers.jobs.reading.tree import Map


def is_settled_here(gap: Gap) -> bool:
    """Return whether a trigger may do without a reference's value. Its reader refuses one that it does need."""
    is_upstream = "job_completion" in gap.keys and gap.keys[-1] in ("job_id", "workspace_id")
    return is_upstream or ("sql_condition" in gap.keys and gap.keys[-1] == "warehouse_id")


def upstream_options(body: Map, draft: Draft) -> dict[str, Any]:
    """Return what a ``job_completion`` waits for, as options of its spec. A job of this project is its DAG."""
    if not body.sections("jobs"):
        raise FindingError(
            body.at("jobs"), "job_completion waits for nothing. List the jobs, each with its job_id."
        )
    connections = draft.settings.connections
    dag_ids, job_ids, job_conn_ids = [], [], {}
    for job in body.sections("jobs"):
        draft.report.unknown_keys(job, ["job_id", "workspace_id"])
        key = draft.settings.key_of(str(as_text(job.get("job_id"))))
        if key == draft.entry.key:
            raise FindingError(
                job.at("job_id"), "the job waits for itself. To run it again and again, use continuous."
            )
        if key and not draft.settings.of_job(key).skip:
            dag_ids.append(draft.settings.dag_id(key))
            continue
        job_id = _resolved(job, "job_id", draft)
        if not job_id.isdecimal():
            message = "job_id must be a job's id, or a reference like ${resources.jobs.KEY.id}."
            raise FindingError(job.at("job_id"), message)
        job_ids.append(int(job_id))
        if other := connections.workspaces.get(str(as_text(job.get("workspace_id")))):
            job_conn_ids[int(job_id)] = other
        elif not connections.databricks:
            message = (
                f"the job {job_id} is not known here. If it is in this project, give its id under ids in "
                'lakeflow.yml, as "jobs.KEY". If it still runs in Databricks, set connections.databricks.'
            )
            raise FindingError(
                job.at("job_id"), message, "setting", ("connections", "databricks", "databricks_default")
            )
    options = {"dag_ids": dag_ids, "job_ids": job_ids, "job_conn_ids": job_conn_ids}
    return {**options, "conn_id": connections.databricks} if job_ids else options


def query_options(body: Map, draft: Draft) -> dict[str, Any]:
    """Return where a ``sql_condition``'s query is and where it runs, as options of its spec."""
    if ("file" in body) == ("sql_query_id" in body):
        raise FindingError(body.place, "sql_condition needs one of file and sql_query_id. Give just one.")
    connections = draft.settings.connections
    query = (
        _file(body.section("file"), draft) if "file" in body else {"query_id": as_text(body["sql_query_id"])}
    )
    if "query" in query and connections.sql:
        return {**query, "conn_id": connections.sql}
    if not connections.databricks:
        name = "sql" if "query" in query else "databricks"
        message = f"where sql_condition's query runs is not known. Set connections.{name} in lakeflow.yml."
        raise FindingError(body.place, message, "setting", ("connections", name, f"{name}_default"))
    warehouse_id = _resolved(body, "warehouse_id", draft) if "warehouse_id" in body else None
    return {**query, "conn_id": connections.databricks, "warehouse_id": warehouse_id}


def _file(file: Map, draft: Draft) -> dict[str, Any]:
    draft.report.unknown_keys(file, ["path", "source"])
    path, place, root = file.get("path"), file.at("path"), draft.config.root
    if not isinstance(path, str) or file.get("source", "WORKSPACE") != "WORKSPACE":
        raise FindingError(place, "a condition's file needs a path, and WORKSPACE is its only source.")
    is_here = not path.startswith("/") or path.startswith(f"{root}/")
    local = place.file.parent / path if is_here else local_folder(path, draft.settings, root)
    if local is None and draft.settings.connections.databricks:
        return {"workspace_file": path}
    if local is None:
        message = f"{path} is not on this machine. Map its folder under workspace_paths in lakeflow.yml."
        raise FindingError(place, message, "setting", ("workspace_paths", path.rpartition("/")[0], "./src"))
    try:
        text = Path(local).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise FindingError(
            place, f"{local} cannot be read ({error}). Give the path of a file in UTF-8."
        ) from None
    if not text.strip():
        raise FindingError(place, f"{local} is empty. Write a query in it.")
    return {"query": text}


def _resolved(holder: Map, name: str, draft: Draft) -> str:
    text = str(as_text(holder.get(name)))
    for gap in draft.gaps:
        if "${" in text and gap.place == holder.at(name) and gap.keys[-1] == name:
            raise gap.error
    return text
