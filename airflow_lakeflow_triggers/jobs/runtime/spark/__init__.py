"""A task's Spark session, and what makes an engine without a catalog of its own behave as Databricks does."""
