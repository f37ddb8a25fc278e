"""The operators that a job's DAG is made of."""
