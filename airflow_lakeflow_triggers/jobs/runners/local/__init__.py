"""The runner that needs no Databricks."""
