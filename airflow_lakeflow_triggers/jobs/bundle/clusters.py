"""A cluster as it is deployed, which is not quite as it is written."""

from collections.abc import Mapping
from typing import Any

from airflow_lakeflow_triggers.jobs.model import as_text

_TEXT_VALUES = ("spark_conf", "spark_env_vars", "custom_tags")
# A pool decides these, and the API refuses them beside one.
_OF_THE_POOL = ("node_type_id", "driver_node_type_id", "enable_elastic_disk")
_KEPT_BESIDE_A_POOL = {
    "aws_attributes": "instance_profile_arn",
    "gcp_attributes": "google_service_account",
    "azure_attributes": None,
}


def deployed_cluster(written: Mapping[str, Any], job_tags: Mapping[str, str]) -> dict[str, Any]:
    """Return a ``new_cluster`` as the Databricks CLI sends it, with the tags that its job would give it."""
    cluster = {name: value for name, value in written.items() if value != ""}
    if job_tags and isinstance(cluster.get("custom_tags", {}), dict):
        cluster["custom_tags"] = {**job_tags, **cluster.get("custom_tags", {})}
    for name in _TEXT_VALUES:
        if isinstance(cluster.get(name), dict):
            cluster[name] = {key: as_text(value) for key, value in cluster[name].items()}
    if "num_workers" in cluster:
        cluster["num_workers"] = _number(cluster["num_workers"])
    if isinstance(cluster.get("autoscale"), dict):
        cluster["autoscale"] = {key: _number(value) for key, value in cluster["autoscale"].items()}
    if "instance_pool_id" not in cluster:
        cluster.pop("driver_instance_pool_id", None)
        return cluster
    for name in _OF_THE_POOL:
        cluster.pop(name, None)
    for name, kept in _KEPT_BESIDE_A_POOL.items():
        attributes = cluster.pop(name, None)
        if isinstance(attributes, dict) and attributes.get(kept):
            cluster[name] = {kept: attributes[kept]}
    return cluster


def _number(value: Any) -> Any:
    """Read a count. A variable that is set with ``--var`` is text."""
    return int(value) if isinstance(value, str) and value.isdecimal() else value
