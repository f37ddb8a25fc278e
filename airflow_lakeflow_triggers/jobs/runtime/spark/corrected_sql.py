"""Makes the corrections in SQL text. Only the calls that need one are rewritten."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from pyspark.sql.types import StructType
from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.parsers.databricks import DatabricksParser
from sqlglot.tokenizer_core import TokenType

from airflow_lakeflow_triggers.jobs.runtime.spark.corrections import (
    CORRECTIONS,
    Apply,
    Argument,
    Call,
    Cast,
    Term,
)
from airflow_lakeflow_triggers.jobs.runtime.spark.engine import Engine
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import (
    DIALECT,
    Edit,
    edited,
    literal,
    tokens_of,
    unreadable,
)

_OPERATORS = {exp.Add: "+", exp.Sub: "-", exp.Div: "/"}
_INFIX = {"+", "-", "/", "<", "and"}


class _Span(NamedTuple):
    start: int
    end: int

    def holds(self, other: "_Span") -> bool:
        return self.start <= other.start and other.end <= self.end


class _Site(NamedTuple):
    """Where a function or an operator is applied."""

    span: _Span
    name: str
    arguments: Sequence[_Span]


class _OperandParser(DatabricksParser):
    """Notes where each operand stands, which sqlglot does only for names and literals."""

    def _parse_unary(self) -> exp.Expr | None:
        first, operand = self._curr, super()._parse_unary()
        if operand:
            operand.meta["span"] = _Span(first.start, self._prev.end + 1)
        return operand


def corrected_statement(engine: Engine, sql: str) -> str:
    """Return a statement, whose names the engine knows, such that it gives Spark's result."""

    def schema_of(span: _Span, columns: Sequence[str]) -> Any:
        return engine.sql(text.query_beside(span, columns)).schema

    text = _Text(sql, schema_of)
    return text.corrected(_Span(0, len(sql)))


def corrected_expression(sql: str, schema_of: Callable[[Sequence[str]], StructType]) -> str:
    """Do the same for an expression, given a way to ask for the types of its parts."""
    return _Text(sql, lambda _, columns: schema_of(columns)).corrected(_Span(0, len(sql)))


class _Text:
    def __init__(self, sql: str, schema_of: Callable[[_Span, Sequence[str]], StructType]) -> None:
        self._sql = sql
        self._schema_of = schema_of
        # An outer site comes before those within it.
        self._sites = sorted(
            [*_calls(sql), *self._operations()], key=lambda site: (site.span.start, -site.span.end)
        )
        self._done: dict[_Span, str] = {}

    @cached_property
    def _tree(self) -> Any:
        try:
            return _OperandParser(dialect=Dialect.get_or_raise(DIALECT)).parse(
                tokens_of(self._sql), self._sql
            )[0]
        except SqlglotError as error:
            raise unreadable(error) from None

    def _operations(self) -> Iterator[_Site]:
        has_any = any(
            each.token_type in (TokenType.SLASH, TokenType.INTERVAL) for each in tokens_of(self._sql)
        )
        for node in self._tree.find_all(*_OPERATORS) if has_any else ():
            left, right, name = _span_of(node.left), _span_of(node.right), _OPERATORS[type(node)]
            # sqlglot also spells some functions as arithmetic.
            if (
                left
                and right
                and [each.text for each in tokens_of(self._sql[left.end : right.start])] == [name]
            ):
                yield _Site(_Span(left.start, right.end), name, (left, right))

    def corrected(self, span: _Span, but: _Site | None = None) -> str:
        """Return a part of the text, with its corrections, leaving out that of one site."""
        edits, reached = [], span.start
        for site in self._sites:
            if site is not but and _Span(reached, span.end).holds(site.span):
                edits.append(
                    Edit(site.span.start - span.start, site.span.end - span.start, self._correct(site))
                )
                reached = site.span.end
        return edited(self._sql[span.start : span.end], edits)

    def _correct(self, site: _Site) -> str:
        if site.span not in self._done:
            # For now, as a call in a join's condition is part of the query that asks for its own types.
            self._done[site.span] = self._sql[site.span.start : site.span.end]
            texts = map(self.corrected, site.arguments)
            arguments = [
                Argument(text, int(text) if re.fullmatch(r"\s*-?\d+\s*", text) else None) for text in texts
            ]
            term = Call(site.name, arguments, lambda columns: self._schema_of(site.span, columns)).corrected()
            self._done[site.span] = (
                self.corrected(site.span, but=site) if term is None else f" {_spell(term)} "
            )
        return self._done[site.span]

    def query_beside(self, span: _Span, columns: Sequence[str]) -> str:
        """Return a query of some columns, from the tables that a part of the statement sees."""
        names = (
            each
            for each in self._tree.find_all(exp.Identifier)
            if span.start <= each.meta.get("start", -1) < span.end
        )
        query = _sources_of(min(names, key=_nesting, default=None)).transform(self._as_corrected)
        query.set("expressions", [exp.Var(this=each) for each in columns])
        return str(query.sql(DIALECT))

    def _as_corrected(self, node: Any) -> Any:
        span = _span_of(node)
        return exp.Var(this=self.corrected(span)) if span else node


def _span_of(node: Any) -> _Span | None:
    """Return where an operand stands, or a piece of arithmetic."""
    if "span" in node.meta:
        return _Span(*node.meta["span"])
    if isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.Div | exp.IntDiv | exp.Mod):
        left, right = _span_of(node.left), _span_of(node.right)
        return _Span(left.start, right.end) if left and right else None
    return None


def _calls(sql: str) -> Iterator[_Site]:
    open_calls: list[tuple[Any, list[int]]] = []
    tokens = tokens_of(sql)
    for previous, token in zip([None, *tokens], tokens, strict=False):
        if token.token_type in (TokenType.L_PAREN, TokenType.L_BRACKET):
            open_calls.append((previous if token.token_type == TokenType.L_PAREN else None, [token.start]))
        elif token.token_type == TokenType.COMMA and open_calls:
            open_calls[-1][1].append(token.start)
        elif token.token_type in (TokenType.R_PAREN, TokenType.R_BRACKET) and open_calls:
            name, marks = open_calls.pop()
            if name and name.text.isidentifier() and name.text.lower() in CORRECTIONS:
                arguments = [
                    _Span(mark + 1, end) for mark, end in zip(marks, [*marks[1:], token.start], strict=True)
                ]
                yield _Site(_Span(name.start, token.end + 1), name.text.lower(), arguments)


def _spell(term: Term) -> str:
    match term:
        case Argument(source):
            return str(source)
        case Cast(inner, kind):
            return f"CAST({_spell(inner)} AS {kind})"
        case Apply(name, terms) if name in _INFIX:
            return "(" + f" {name} ".join(f"({_spell(each)})" for each in terms) + ")"
        case Apply(name, terms):
            return f"{name}({', '.join(map(_spell, terms))})"
    return literal(term)


def _nesting(node: Any) -> int:
    select = node.find_ancestor(exp.Select)
    return select.depth if select else -1


def _sources_of(node: Any) -> Any:
    """Return a query without columns, from the tables that a part of a statement sees."""
    query = exp.Select()
    owner = node and (node.find_ancestor(exp.Select) or node.root())
    if isinstance(owner, exp.Select):
        for clause in ("from_", "joins", "laterals"):
            query.set(clause, owner.copy().args.get(clause))
    elif isinstance(owner, exp.Update | exp.Delete | exp.Merge):
        query = query.from_(owner.this.copy())
        if isinstance(owner, exp.Merge):
            query = query.join(owner.args["using"].copy(), join_type="cross")
    common_tables: list[Any] = []
    while node and node.parent:
        if isinstance(node.parent, exp.With):
            common_tables[:0] = node.parent.expressions[: node.index]
        elif (own := node.parent.args.get("with_")) and own is not node:
            common_tables[:0] = own.expressions
        node = node.parent
    if common_tables:
        query.set("with_", exp.With(expressions=[each.copy() for each in common_tables]))
    return query
