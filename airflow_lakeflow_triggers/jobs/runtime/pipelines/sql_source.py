"""Declares the datasets and flows of a pipeline's SQL."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.findings import Place
from airflow_lakeflow_triggers.jobs.runtime.pipelines.columns import declare_columns, take_columns
from airflow_lakeflow_triggers.jobs.runtime.pipelines.graph import Dataset, DatasetKind, Flow, Graph
from airflow_lakeflow_triggers.jobs.runtime.pipelines.queries import Query
from airflow_lakeflow_triggers.jobs.runtime.pipelines.tokens import Tokens, without_comments
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import (
    bind,
)
from airflow_lakeflow_triggers.jobs.runtime.warehouse import TableName

_KINDS: dict[str, DatasetKind] = {
    "MATERIALIZED VIEW": "materialized view",
    "LIVE TABLE": "materialized view",
    "STREAMING TABLE": "streaming table",
    "STREAMING LIVE TABLE": "streaming table",
    "INCREMENTAL LIVE TABLE": "streaming table",
    "LIVE VIEW": "temporary view",
    "STREAMING VIEW": "temporary view",
    "STREAMING LIVE VIEW": "temporary view",
    "INCREMENTAL LIVE VIEW": "temporary view",
    "VIEW": "view",
}
_CHANGE_CAPTURE = ("AUTO CDC", "APPLY CHANGES")
_KEY = re.compile(r"\$\{([^{}]+)\}")


def statements(file: Path, first_line: int, text: str) -> Iterator[tuple[Place, str]]:
    """Yield each statement of some SQL, with the line on which it begins."""
    tokens = Tokens(without_comments(text))
    while tokens:
        start = tokens.offset
        while tokens and not tokens.at(";"):
            tokens.take_any()
        if statement := tokens.sql[start : tokens.offset].strip():
            yield Place(file, first_line + text.count("\n", 0, start)), statement
        tokens.take(";")


class SqlFileReader:
    """
    Reads the statements of one file, to which ``SET`` and ``USE`` are confined.

    :param configuration: The values for ``${key}``.
    """

    def __init__(self, graph: Graph, configuration: Mapping[str, str]) -> None:
        self._graph = graph
        self._scope = graph.scope
        self._values = dict(configuration)

    def declare(self, statement: str, place: Place) -> None:
        """Add what a statement declares to the graph."""
        tokens = Tokens(_KEY.sub(self._value, statement))
        if tokens.take("SET"):
            self._set(tokens)
        elif tokens.take("USE"):
            self._use(tokens)
        elif tokens.take("CREATE FLOW", "CREATE OR REFRESH FLOW"):
            self._flow(tokens, place)
        elif tokens.take("CREATE OR REFRESH", "CREATE OR REPLACE", "CREATE"):
            self._dataset(tokens, place)
        else:
            raise InexactError(tokens.at(*_CHANGE_CAPTURE) or f"A pipeline's {tokens.take_any()} statement")

    def _value(self, reference: re.Match[str]) -> str:
        if reference[1] not in self._values:
            raise LakeflowError(f"{reference[0]} has no value. Add it to the pipeline's configuration.")
        return self._values[reference[1]]

    def _set(self, tokens: Tokens) -> None:
        key = tokens.take_until("=").sql.strip().strip("`")
        tokens.expect("=")
        if key.startswith("spark."):
            raise InexactError(f"SET {key} for one file", "Move it to the pipeline's configuration.")
        self._values[key] = tokens.rest

    def _use(self, tokens: Tokens) -> None:
        if tokens.take("CATALOG"):
            self._scope = self._scope._replace(catalog=tokens.take_name()[0], schema="default")
            return
        tokens.take("SCHEMA", "DATABASE")
        *catalog, schema = tokens.take_name()
        self._scope = self._scope._replace(
            catalog=catalog[0] if catalog else self._scope.catalog, schema=schema
        )

    def _flow(self, tokens: Tokens, place: Place) -> None:
        name = tokens.take_name()[-1]
        tokens.take_until("AS")
        tokens.expect("AS")
        if capture := tokens.at(*_CHANGE_CAPTURE):
            raise InexactError(capture)
        once = tokens.expect("INSERT ONCE INTO", "INSERT INTO ONCE", "INSERT INTO") != "INSERT INTO"
        target = self._graph.resolve(tokens.take_name(), self._scope)
        tokens.expect("BY NAME")
        if tokens.at("REPLACE"):
            raise InexactError("A flow with REPLACE")
        self._add_flow(name, target, tokens.rest, place, once=once)

    def _dataset(self, tokens: Tokens, place: Place) -> None:
        private = bool(tokens.take("PRIVATE", "TEMPORARY", "TEMP"))
        phrase = tokens.take(*_KINDS)
        if not phrase:
            raise InexactError(f"A pipeline's CREATE {tokens.take_any()} statement")
        kind = "temporary view" if private and phrase == "VIEW" else _KINDS[phrase]
        tokens.take("IF NOT EXISTS")
        scope = self._graph.scope if kind == "temporary view" else self._scope
        dataset = Dataset(self._graph.resolve(tokens.take_name(), scope), kind, place, private=private)
        # Declared first, so that a fault further on is not reported again as a missing dataset.
        self._graph.add_dataset(dataset)
        if tokens.at("("):
            declare_columns(dataset, *take_columns(tokens))
        while tokens and not tokens.at("AS"):
            _take_clause(tokens, dataset)
        if tokens.take("AS"):
            self._add_flow(dataset.name.table, dataset.name, tokens.rest, place)

    def _add_flow(self, name: str, target: TableName, sql: str, place: Place, *, once: bool = False) -> None:
        Query(bind(sql, None))
        self._graph.add_flow(Flow(name.lower(), target, sql, place, self._scope, once))


def _take_clause(tokens: Tokens, dataset: Dataset) -> None:
    if tokens.take("COMMENT"):
        dataset.comment = _unquote(tokens.take_any())
    elif tokens.take("TBLPROPERTIES"):
        pairs = [item.sql.partition("=") for item in tokens.take_list()]
        dataset.properties = {_unquote(key): _unquote(value) for key, _, value in pairs}
    elif tokens.take("CLUSTER BY AUTO", "CLUSTER BY NONE", "USING DELTA"):
        pass
    elif tokens.take("PARTITIONED BY", "CLUSTER BY"):
        tokens.take_brackets()
    elif tokens.take("FLOW"):
        raise InexactError(tokens.at(*_CHANGE_CAPTURE) or "A flow inside a table's declaration")
    else:
        raise InexactError(f"A table's {tokens.at('WITH ROW FILTER') or tokens.take_any()} clause")


def _unquote(text: str) -> str:
    text = text.strip()
    return text[1:-1] if text.startswith(("'", '"', "`")) else text
