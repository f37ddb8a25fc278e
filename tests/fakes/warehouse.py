"""
A fake Databricks SQL warehouse, which the real connector reaches over Thrift on loopback.

SQLite answers ordinary queries. ``DESCRIBE HISTORY`` follows Delta's source, which adds 1 ms to a time that ties
with the one before it among the rows returned.
"""

import json
import re
import sqlite3
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from uuid import uuid4

import pyarrow
from databricks.sql.thrift_api.TCLIService import TCLIService
from databricks.sql.thrift_api.TCLIService import ttypes as thrift
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport.TTransport import TMemoryBuffer

TOKEN = "dummy-token"

OK = thrift.TStatus(thrift.TStatusCode.SUCCESS_STATUS)
TEXT_MAP = pyarrow.map_(pyarrow.string(), pyarrow.string())
HISTORY = pyarrow.schema(
    {
        "version": pyarrow.int64(),
        "timestamp": pyarrow.timestamp("us", "Etc/UTC"),
        "operation": pyarrow.string(),
        "operationParameters": TEXT_MAP,
        "operationMetrics": TEXT_MAP,
    }
)


class FakeWarehouse:
    """``history`` is that of the table a.b.t, which is a materialized view once ``refreshed_at`` is set."""

    def __init__(self):
        self.history, self.refreshed_at = [], None
        self.database = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
        self.sessions, self.namespaces, self.statements = set(), [], []
        self.starting_for = 0
        self.uri = None

    def commit(self, operation="WRITE", at=None, mode="Append", **metrics):
        self.history.append(
            {
                "version": self.history[-1]["version"] + 1 if self.history else 0,
                "timestamp": at or datetime.now(UTC),
                "operation": operation,
                "operationParameters": [("mode", mode)],
                "operationMetrics": [(name, str(count)) for name, count in metrics.items()],
            }
        )

    def answer(self, statement, values):
        if found := re.fullmatch(r"DESCRIBE HISTORY `a`.`b`.`t` LIMIT (\d+)", statement):
            if self.refreshed_at:
                raise sqlite3.Error("[EXPECT_TABLE_NOT_VIEW] 'DESCRIBE HISTORY' expects a table")
            rows = [dict(row) for row in self.history[-int(found[1]) :]]
            for earlier, row in pairwise(rows):
                row["timestamp"] = max(row["timestamp"], earlier["timestamp"] + timedelta(milliseconds=1))
            return pyarrow.Table.from_pylist(rows[::-1], HISTORY)
        if statement == "DESCRIBE TABLE EXTENDED `a`.`b`.`t` AS JSON":
            view = {
                "type": "MATERIALIZED_VIEW",
                "refresh_information": {"last_refreshed_at": self.refreshed_at},
            }
            return pyarrow.table(
                {"json_metadata": [json.dumps(view if self.refreshed_at else {"type": "MANAGED"})]}
            )
        if statement.startswith("USE "):
            return pyarrow.table({"Result": []})
        cursor = self.database.execute(statement, values)
        rows, names = cursor.fetchall(), [column[0] for column in cursor.description or [["result"]]]
        return pyarrow.table({name: [row[at] for row in rows] for at, name in enumerate(names)})

    def OpenSession(self, request):  # noqa: N802
        self.sessions.add(guid := uuid4().bytes)
        self.namespaces.append(request.initialNamespace)
        return thrift.TOpenSessionResp(
            status=OK,
            serverProtocolVersion=thrift.TProtocolVersion.SPARK_CLI_SERVICE_PROTOCOL_V8,
            sessionHandle=thrift.TSessionHandle(thrift.THandleIdentifier(guid, guid)),
            canUseMultipleCatalogs=True,
        )

    def CloseSession(self, request):  # noqa: N802
        self.sessions.discard(request.sessionHandle.sessionId.guid)
        return thrift.TCloseSessionResp(OK)

    def ExecuteStatement(self, request):  # noqa: N802
        self.statements.append(request.statement)
        values = [
            int(each.value.stringValue) if each.type.endswith("INT") else each.value.stringValue
            for each in request.parameters or ()
        ]
        try:
            if request.sessionHandle.sessionId.guid not in self.sessions:
                raise sqlite3.Error("Invalid SessionHandle")
            table = self.answer(request.statement, values)
        except sqlite3.Error as error:
            failed = thrift.TStatus(thrift.TStatusCode.ERROR_STATUS, errorMessage=str(error))
            return thrift.TExecuteStatementResp(failed)
        guid = uuid4().bytes
        return thrift.TExecuteStatementResp(
            OK, thrift.TOperationHandle(thrift.THandleIdentifier(guid, guid), 0, True), results_of(table)
        )


def results_of(table):
    # The connector takes the values' types from the Arrow schema.
    text = thrift.TTypeDesc([thrift.TTypeEntry(thrift.TPrimitiveTypeEntry(thrift.TTypeId.STRING_TYPE))])
    metadata = thrift.TGetResultSetMetadataResp(
        status=OK,
        schema=thrift.TTableSchema(
            [thrift.TColumnDesc(name, text, at) for at, name in enumerate(table.column_names)]
        ),
        resultFormat=thrift.TSparkRowSetType.ARROW_BASED_SET,
        arrowSchema=table.schema.serialize().to_pybytes(),
    )
    batches = [
        thrift.TSparkArrowBatch(each.serialize().to_pybytes(), len(each)) for each in table.to_batches()
    ]
    return thrift.TSparkDirectResults(
        operationStatus=thrift.TGetOperationStatusResp(OK, thrift.TOperationState.FINISHED_STATE),
        resultSetMetadata=metadata,
        resultSet=thrift.TFetchResultsResp(OK, False, thrift.TRowSet(0, [], arrowBatches=batches)),
        closeOperation=thrift.TCloseOperationResp(OK),
    )


@contextmanager
def serve_warehouse():
    """Yield a warehouse. Its ``uri`` goes in a connection's extra, as ``_connection_uri``."""
    warehouse = FakeWarehouse()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request, reply = (
                TMemoryBuffer(self.rfile.read(int(self.headers["Content-Length"]))),
                TMemoryBuffer(),
            )
            if self.headers["Authorization"] != f"Bearer {TOKEN}":
                self.send_response(401)
            elif warehouse.starting_for:
                warehouse.starting_for -= 1
                self.send_response(503)
            else:
                TCLIService.Processor(warehouse).process(TBinaryProtocol(request), TBinaryProtocol(reply))
                self.send_response(200)
            self.send_header("Content-Length", str(len(reply.getvalue())))
            self.end_headers()
            self.wfile.write(reply.getvalue())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        warehouse.uri = f"http://127.0.0.1:{server.server_port}/sql"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield warehouse
        finally:
            server.shutdown()


def warehouse_connection(warehouse, port=None, password=TOKEN, **extra):
    """A Databricks connection whose SQL goes to the fake, and whose REST calls go to ``port``."""
    quick = {"_retry_delay_min": 0.1, "_retry_delay_max": 5, "_connection_uri": warehouse.uri}
    return {
        "conn_type": "databricks",
        "host": "127.0.0.1",
        "port": port or int(warehouse.uri.split(":")[2].partition("/")[0]),
        "schema": "http",
        "password": password,
        "extra": {**quick, **(extra or {"http_path": "/sql"})},
    }
