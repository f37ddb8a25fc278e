"""Starts a task's one Spark session, and makes it the one that all of PySpark's ways lead to."""

import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from airflow_lakeflow_triggers.errors import LakeflowError, import_extra
from airflow_lakeflow_triggers.jobs.runtime.spark.paths import map_paths
from airflow_lakeflow_triggers.jobs.runtime.storage import Storage
from airflow_lakeflow_triggers.jobs.runtime.warehouse import INITIAL_CATALOG, Warehouse


class Sessions:
    """
    The source of a task's session: a Spark Connect server, an embedded Sail, or else the worker's PySpark.

    :param remote: The URL of the server.
    :param conf: The ``spark_conf`` of the task's cluster.
    """

    def __init__(
        self, storage: Storage, warehouse: Warehouse | None, remote: str | None, conf: Mapping[str, str]
    ) -> None:
        self._storage = storage
        self._warehouse = warehouse
        self._remote = remote
        self._conf = conf
        self._uses_connect = bool(warehouse or remote)
        self._lock = threading.RLock()
        self._session: Any = None
        self._server: Any = None
        self._streams: list[Any] = []
        if self._uses_connect:
            os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"
            warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")

    def get(self) -> Any:
        """Return the session, and start it if need be."""
        if self._uses_connect:
            import_extra("pyspark", "spark")
            with self._lock:
                self._session = self._session or self._connect()
            return self._session
        try:
            from pyspark.sql import SparkSession
        except ImportError:
            raise LakeflowError(
                "This task uses spark. Install airflow-lakeflow-triggers[spark], and set spark.warehouse in "
                "lakeflow.yml."
            ) from None
        if not hasattr(sys.modules["pyspark"], "SparkContext") and "SPARK_REMOTE" not in os.environ:
            raise LakeflowError("This task uses spark. Set spark.warehouse in lakeflow.yml.")
        return SparkSession.builder.getOrCreate()

    def take_over(self) -> None:
        """Change PySpark, which has just been imported, to give this session and to follow ``locations``."""
        if self._uses_connect:
            self._take_over_connect()
        else:
            self._take_over_classic()

    def await_streams(self) -> None:
        """Wait for the streams that the task left running, as Databricks does, and raise if one has failed."""
        for query in self._streams:
            query.awaitTermination()

    def close(self) -> None:
        """End the session before its server, or the client would try for minutes to reach it."""
        if self._uses_connect and self._session:
            type(self._session).stop(self._session)
        if self._server:
            self._server.stop()

    def _connect(self) -> Any:
        from pyspark.sql.connect.session import SparkSession

        session: Any = SparkSession(self._remote or self._start_server())
        if self._server:
            session.client.set_retry_policies([])
        session.stop = lambda: None  # On Databricks too, the session outlives the code that it is lent to.
        SparkSession._set_default_and_active_session(session)
        if self._warehouse:
            from airflow_lakeflow_triggers.jobs.runtime.spark.api import use_warehouse
            from airflow_lakeflow_triggers.jobs.runtime.spark.engine import Engine
            from airflow_lakeflow_triggers.jobs.runtime.spark.resolving import Namespace

            use_warehouse(Namespace(Engine(session), self._warehouse, self._conf[INITIAL_CATALOG].lower()))
            session.conf.set("spark.sql.session.timeZone", "UTC")  # As on Databricks, whatever the worker's.
        for name, value in self._conf.items():
            session.conf.set(name, value)
        return session

    def _start_server(self) -> str:
        os.environ.setdefault("RUST_LOG", "error")
        self._server = import_extra("pysail.spark", "spark").SparkConnectServer("127.0.0.1", 0)
        self._server.start()
        return f"sc://127.0.0.1:{self._server.listening_address[1]}"

    def _take_over_connect(self) -> None:
        from pyspark.sql import SparkSession
        from pyspark.sql.connect import readwriter, session
        from pyspark.sql.connect.streaming import readwriter as streaming

        def get_or_create(builder: Any) -> Any:
            for name, value in builder._options.items():
                if name.startswith("spark.sql."):
                    self.get().conf.set(name, value)
            return self.get()

        kind: Any
        for kind in (SparkSession, session.SparkSession):
            kind.Builder.getOrCreate = kind.Builder.create = get_or_create
            kind.getActiveSession = kind.active = staticmethod(self.get)
        if not self._warehouse:
            self._watch(readwriter, streaming)

    def _take_over_classic(self) -> None:
        from pyspark.sql import SparkSession, readwriter
        from pyspark.sql.streaming import readwriter as streaming

        kind: Any = SparkSession
        build, find_active = kind.Builder.getOrCreate, kind.getActiveSession

        def get_or_create(builder: Any) -> Any:
            if self._session is None:
                builder._options = {**self._conf, **builder._options}
            self._session = build(builder)
            return self._session

        kind.Builder.getOrCreate = get_or_create
        kind.getActiveSession = staticmethod(lambda: find_active() or self.get())
        self._watch(readwriter, streaming)

    def _watch(self, batch: Any, streaming: Any) -> None:
        """Make the readers and writers of two PySpark modules follow ``locations``, and note each stream."""
        writer = streaming.DataStreamWriter
        for kind in (batch.DataFrameReader, batch.DataFrameWriter, streaming.DataStreamReader, writer):
            map_paths(kind, self._storage.locations.resolve)
        writer.start, writer.toTable = self._noting(writer.start), self._noting(writer.toTable)

    def _noting(self, start: Callable[..., Any]) -> Callable[..., Any]:
        # A stream that has already failed is no longer among the active ones.
        @functools.wraps(start)
        def call(*args: Any, **options: Any) -> Any:
            query = start(*args, **options)
            self._streams.append(query)
            return query

        return call
