"""Finds what a SQL query reads. The query stays the user's own text: only the names of its sources change."""

from collections.abc import Callable
from dataclasses import dataclass, field

import sqlglot
from sqlglot import exp

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.pipelines.reader_options import FileOptions, file_options
from airflow_lakeflow_triggers.jobs.runtime.pipelines.stateless import AGGREGATES, check_join, needs_state
from airflow_lakeflow_triggers.jobs.runtime.pipelines.tokens import Tokens
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError, check_statement
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import (
    DIALECT,
    Edit,
    common_table,
    edited,
    name_parts,
    quoted,
    span_of,
)

_FILE_FUNCTIONS = ("READ_FILES (", "CLOUD_FILES (")
_ONLY_ON_DATABRICKS = (
    "read_kafka", "read_kinesis", "read_pubsub", "read_pulsar", "read_statestore", "table_changes", "event_log",
)  # fmt: skip
_STATEFUL_CLAUSES = {
    "group": "GROUP BY",
    "having": "HAVING",
    "distinct": "DISTINCT",
    "order": "ORDER BY",
    "limit": "LIMIT",
    "offset": "OFFSET",
}


@dataclass(frozen=True)
class Input:
    """Something that a query reads: a table or view with this name, or else files."""

    name: list[str] = field(default_factory=list)
    files: FileOptions | None = None
    streaming: bool = False


def is_query(statement: str) -> bool:
    """Return whether ``spark.sql`` is given a query. Refuse a statement that could read or write unseen."""
    tokens = Tokens(statement)
    if tokens.at("SET", "SHOW", "DESCRIBE", "DESC"):
        return False
    if not tokens.at("SELECT", "WITH", "FROM", "VALUES", "("):
        raise InexactError(f"A pipeline's {tokens.take_any()} statement")
    return True


class Query:
    """A query that is known to give Databricks' result, or else is refused."""

    def __init__(self, sql: str) -> None:
        self._special: dict[str, Input] = {}
        self._sql = self._name_special_inputs(sql)
        self._tree = _parse(self._sql)
        self._refuse_what_only_databricks_has()
        self.streaming = self._streams(self._tree)

    def rewrite(self, name_of: Callable[[Input], str]) -> str:
        """Return the query with another name for each thing that it reads."""
        tables = [
            each for each in self._tree.find_all(exp.Table) if _is_named(each) and not common_table(each)
        ]
        edits = []
        for table in sorted(tables, key=lambda each: span_of(each.parts)):
            read = self._special.get(table.name) or Input([part.name for part in table.parts])
            replacement = name_of(read)
            # Columns may be qualified by the old name, which a temporary view does not have.
            is_renamed = read.name and name_parts(replacement)[-1].lower() != read.name[-1].lower()
            alias = f" AS {quoted(read.name[-1])}" if is_renamed and not table.alias else ""
            edits.append(Edit(*span_of(table.parts), replacement + alias))
        return edited(self._sql, edits)

    def _name_special_inputs(self, sql: str) -> str:
        """Put a plain name in the place of each stream and each function that reads files."""
        tokens = Tokens(sql)
        edits: list[Edit] = []
        while tokens:
            if tokens.at("WATERMARK") and self._special and _is_watermark(Tokens(tokens.rest)):
                raise needs_state("WATERMARK")
            follows_from = tokens.take_any().upper() in ("FROM", "JOIN")
            # Before a closing bracket, it is a column, as in extract(DAY FROM stream).
            if follows_from and tokens.at("STREAM", *_FILE_FUNCTIONS) and not tokens.at("STREAM )"):
                name, start = f"__input_{len(edits)}", tokens.offset
                self._special[name] = _take_input(tokens)
                edits.append(Edit(start, tokens.offset, f" {name} "))
        return edited(sql, edits)

    def _refuse_what_only_databricks_has(self) -> None:
        for table in self._tree.find_all(exp.Table):
            function = "" if _is_named(table) else table.this.name.lower()
            if function in _ONLY_ON_DATABRICKS:
                raise InexactError(f"{function}()")
            if function in ("read_files", "cloud_files", "stream") or table.find_ancestor(exp.Stream):
                raise InexactError("A stream or read_files() after a comma", "Write the join with JOIN.")
        if self._tree.find(exp.Qualify):
            raise InexactError("QUALIFY", "Filter a subquery with WHERE.")
        if any(star.args.get("except_") for star in self._tree.find_all(exp.Star)):
            raise InexactError("SELECT * EXCEPT", "Name the columns.")
        check_statement(self._sql)

    def _streams(self, node: exp.Expr) -> bool:
        """Return whether rows of a stream pass through a part of the query. Refuse it if that takes state."""
        if isinstance(node, exp.SetOperation):
            sides = [self._streams(node.left), self._streams(node.right)]
            if any(sides) and (node.args.get("distinct") or not isinstance(node, exp.Union)):
                raise needs_state(f"{node.key.upper()} (other than UNION ALL)")
            if any(sides) and not all(sides):
                raise needs_state("UNION with a table that is not streamed")
            streams = all(sides)
        elif isinstance(node, exp.Table):
            cte = common_table(node)
            if cte:
                streams = self._streams(cte.this)
            else:
                streams = node.name in self._special and self._special[node.name].streaming
        elif isinstance(node, exp.Select):
            streams = bool(node.args.get("from_")) and self._streams(node.args["from_"].this)
        else:
            streams = isinstance(node, exp.Subquery) and self._streams(node.this)
        for join in node.args.get("joins") or ():
            other = self._streams(join.this)
            check_join((join.side or join.kind or "inner").lower(), left=streams, right=other)
            streams |= other
        if isinstance(node, exp.Select):
            self._check_expressions(node, streams=streams)
        if streams:
            _check_clauses(node)
        return streams

    def _check_expressions(self, select: exp.Select, *, streams: bool) -> None:
        for node in select.walk(
            prune=lambda each: each is not select and isinstance(each, exp.Query | exp.With)
        ):
            is_source = isinstance(node.parent, exp.From | exp.Join) and node.arg_key == "this"
            if node is not select and isinstance(node, exp.Query) and not is_source and self._streams(node):
                raise needs_state("A subquery")
            is_aggregate = isinstance(node, exp.Anonymous) and node.name.lower() in AGGREGATES
            if streams and (is_aggregate or isinstance(node, exp.AggFunc | exp.Window)):
                raise needs_state(node.sql(DIALECT))


def _check_clauses(node: exp.Expr) -> None:
    for key, clause in _STATEFUL_CLAUSES.items():
        if node.args.get(key):
            raise needs_state(clause)
    if any(not pivot.unpivot for pivot in node.args.get("pivots") or ()):
        raise needs_state("PIVOT")


def _parse(sql: str) -> exp.Expr:
    try:
        return sqlglot.parse_one(sql, read=DIALECT)
    except sqlglot.errors.SqlglotError as error:
        faults = getattr(error, "errors", None)
        near = f' near "{faults[0]["highlight"]}"' if faults else ""
        raise LakeflowError(
            f"the SQL cannot be read{near}, so what it depends on is not known. Correct it, or write it another way."
        ) from None


def _is_named(table: exp.Table) -> bool:
    return isinstance(table.this, exp.Identifier)


def _is_watermark(tokens: Tokens) -> bool:
    """Tell the clause from a column of that name."""
    tokens.take_until("DELAY OF", "FROM", "WHERE", ")")
    return bool(tokens.at("DELAY OF"))


def _take_input(tokens: Tokens) -> Input:
    streaming = bool(tokens.take("STREAM"))
    inside = tokens.take_brackets() if tokens.at("(") else tokens
    if inside.at(*_FILE_FUNCTIONS):
        function = inside.take_any().lower()
        arguments = _parse(f"f({inside.take_brackets().sql})").expressions
        read = Input(
            files=_file_options(function, arguments), streaming=streaming or function == "cloud_files"
        )
    else:
        read = Input(inside.take_name(), streaming=True)
    if read.name and inside.at("("):
        raise InexactError(f"{read.name[-1]}()")
    if tokens.at("WITH (") or (inside is not tokens and inside):
        raise InexactError("A stream with options in SQL", "Read it in Python.")
    return read


def _file_options(function: str, arguments: list[exp.Expr]) -> FileOptions:
    if not arguments:
        raise LakeflowError(f"{function}() has no path. Give it one.")
    path, *others = arguments
    if function == "cloud_files":
        written = {"format": _constant(others[0])} if others else {}
        for pairs in others[1:]:
            if not isinstance(pairs, exp.VarMap):
                raise LakeflowError("cloud_files() takes its options as map('name', 'value'). Correct it.")
            written |= zip(map(_constant, pairs.keys), map(_constant, pairs.values), strict=True)
        return file_options(_constant(path), written)
    if not all(isinstance(each, exp.Kwarg) for each in others):
        raise LakeflowError("read_files() takes its options as name => value. Correct it.")
    written = {each.this.name: _constant(each.expression) for each in others}
    return file_options(_constant(path), {"inferColumnTypes": "true", **written})


def _constant(node: exp.Expr) -> str:
    if isinstance(node, exp.Literal | exp.Boolean | exp.RawString):
        return str(node.this)
    raise InexactError(
        f"The computed argument {node.sql(DIALECT)}", "Write it as a constant, or as '${key}'."
    )
