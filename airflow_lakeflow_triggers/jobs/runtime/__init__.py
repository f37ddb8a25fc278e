"""
What Databricks code expects around it, in the process where a local task's Python runs.

That process may belong to another interpreter, as old as Python 3.11, which has no Airflow. Whatever is not in the
standard library is therefore imported only when a task uses it.
"""
