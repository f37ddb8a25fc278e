"""All that a task's code can reach."""

from collections.abc import Callable
from typing import Any

from airflow_lakeflow_triggers.jobs.runtime.locations import Locations
from airflow_lakeflow_triggers.jobs.runtime.spark.sessions import Sessions
from airflow_lakeflow_triggers.jobs.runtime.storage import Storage
from airflow_lakeflow_triggers.jobs.runtime.warehouse import Warehouse


class Runtime:
    """
    One task's surroundings.

    :ivar ask: Sends a request to the task's runner.
    :ivar work: What the runner gave for this type of task, such as ``cells``.
    :ivar widgets: The task's parameters.
    :ivar warehouse: ``None`` unless ``spark.warehouse`` is set.
    """

    def __init__(self, ask: Callable[..., Any], work: dict[str, Any]) -> None:
        self.ask = ask
        self.work = work
        self.widgets: dict[str, str] = work["widgets"]
        spark = work["spark"]
        self.storage = Storage(
            Locations(work["locations"]),
            lambda url: ask("storage", url),
            engine_is_remote=bool(spark["remote"]),
        )
        self.warehouse = None
        if spark["warehouse"]:
            self.warehouse = Warehouse(spark["warehouse"], spark["tables"], self.storage)
        self.sessions = Sessions(self.storage, self.warehouse, spark["remote"], spark["conf"])

    @property
    def spark(self) -> Any:
        """The task's Spark session, which starts when it is first asked for."""
        return self.sessions.get()
