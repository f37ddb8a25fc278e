"""A task's engine, warehouse and files, as an update uses them. Paths are as the task's own code would write them."""

from collections.abc import Callable, Iterator

from deltalake import DeltaTable
from pyspark.sql import DataFrame, SparkSession

from airflow_lakeflow_triggers.jobs.runtime.spark.engine import Engine
from airflow_lakeflow_triggers.jobs.runtime.spark.times import in_session_zone
from airflow_lakeflow_triggers.jobs.runtime.storage import Item
from airflow_lakeflow_triggers.jobs.runtime.warehouse import Warehouse


class Lakehouse:
    """
    The session and the warehouse of one task.

    :ivar engine: Reads and writes by URL, without the checks that the session makes for a user's code.
    """

    def __init__(self, spark: SparkSession, warehouse: Warehouse) -> None:
        self.spark = spark
        self.engine = Engine(spark)
        self.warehouse = warehouse
        self.storage = warehouse.storage

    def open_table(self, path: str) -> DeltaTable | None:
        """Return the Delta table at a path, if there is one."""
        if not self.warehouse.holds_table(path):
            return None
        url, options = self.storage.locate(path)
        return DeltaTable(url, storage_options=options)

    def read_table(self, path: str, version: int | None = None) -> DataFrame:
        """Return the rows of the Delta table at a path."""
        options = {} if version is None else {"versionAsOf": str(version)}
        rows: DataFrame = in_session_zone(self.engine.load([self.storage.for_engine(path)], "delta", options))
        return rows

    def read_bytes(self, path: str) -> bytes:
        """Return a file's content."""
        return b"".join(self.storage.open(path).read())

    def walk(self, folder: str, skips: Callable[[str], object]) -> Iterator[tuple[str, Item]]:
        """Yield each file below a folder with its relative path, but for the files and folders that are skipped."""
        for item in self.storage.open(folder).children():
            if skips(item.name):
                continue
            if item.is_folder:
                below = self.walk(f"{folder}/{item.name}", skips)
                yield from ((f"{item.name}/{path}", file) for path, file in below)
            else:
                yield item.name, item
