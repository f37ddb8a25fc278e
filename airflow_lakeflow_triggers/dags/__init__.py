"""DAGs built from trigger specs."""
