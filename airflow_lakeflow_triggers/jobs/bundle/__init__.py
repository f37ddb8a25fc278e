"""Databricks bundles, loose resource files and Jobs API exports."""
