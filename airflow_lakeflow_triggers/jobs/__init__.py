"""Job import: Lakeflow job YAML and ADF triggers, read, checked, built into DAGs and run."""
