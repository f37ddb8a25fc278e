"""The path by which Airflow's configuration names the DAG importer."""

from airflow_lakeflow_triggers.jobs.importer import LakeflowImporter

__all__ = ["LakeflowImporter"]
