"""The keys that a bundle's files may have outside its jobs."""

from difflib import get_close_matches
from typing import Any

from airflow_lakeflow_triggers.jobs.reading.report import Report
from airflow_lakeflow_triggers.jobs.reading.tree import Map

_TOP_LEVEL = (
    "bundle", "include", "variables", "workspace", "artifacts", "resources", "targets", "environments", "sync",
    "run_as", "permissions", "presets", "experimental", "python", "scripts", "definitions",
)  # fmt: skip
_TARGET = (
    "default", "mode", "cluster_id", "compute_id", "bundle", "workspace", "artifacts", "resources", "variables",
    "git", "run_as", "sync", "permissions", "presets",
)  # fmt: skip
_PRESETS = (
    "name_prefix", "tags", "jobs_max_concurrent_runs", "trigger_pause_status", "pipelines_development",
    "source_linked_deployment", "artifacts_dynamic_version",
)  # fmt: skip
_RESOURCES = (
    "jobs", "alerts", "apps", "catalogs", "cluster_policies", "clusters", "dashboards", "database_catalogs",
    "database_instances", "experiments", "external_locations", "genie_spaces", "instance_pools", "job_runs",
    "model_serving_endpoints", "models", "pipelines", "postgres_branches", "postgres_catalogs",
    "postgres_databases", "postgres_endpoints", "postgres_projects", "postgres_roles",
    "postgres_snapshot_schedules", "postgres_synced_tables", "quality_monitors", "registered_models", "schemas",
    "secret_scopes", "secrets", "sql_warehouses", "synced_database_tables", "vector_search_endpoints",
    "vector_search_indexes", "volumes",
)  # fmt: skip


def check_fields(document: Map, report: Report) -> None:
    """Warn of the keys that nothing reads: at the top, in targets, in presets and among the kinds of resource."""
    for key in [key for key in document if key not in _TOP_LEVEL]:
        # Unknown keys that hold a mapping or a list are where anchors are kept.
        is_slip = key == "jobs" or get_close_matches(key, _TOP_LEVEL, cutoff=0.9)
        if is_slip or not isinstance(document[key], dict | list):
            report.unknown(document.at(key), key, _TOP_LEVEL)
    targets = [
        target
        for holder in _maps(document.get("targets", document.get("environments")))
        for target in _maps(*holder.values())
    ]
    for target in targets:
        report.unknown_keys(target, _TARGET)
    for name, known in (("presets", _PRESETS), ("resources", _RESOURCES)):
        for section in _maps(*(holder.get(name) for holder in (document, *targets))):
            report.unknown_keys(section, known)


def _maps(*values: Any) -> list[Map]:
    return [each for each in values if isinstance(each, Map)]
