"""SQL as text. It is read with sqlglot and then edited in place, so that the engine runs what was written."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError

DIALECT = "databricks"

# It warns of each statement that it takes for a plain command.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


class Edit(NamedTuple):
    """New text for the characters from ``start`` up to ``end``."""

    start: int
    end: int
    text: str


def edited(sql: str, edits: Iterable[Edit]) -> str:
    """Return SQL with edits that do not overlap."""
    pieces, done = [], 0
    for edit in sorted(edits):
        pieces += [sql[done : edit.start], edit.text]
        done = edit.end
    return "".join([*pieces, sql[done:]])


def parse(sql: str) -> Any:
    """Return a statement's tree."""
    try:
        return sqlglot.parse_one(sql, DIALECT)
    except SqlglotError as error:
        raise unreadable(error) from None


def unreadable(error: SqlglotError) -> LakeflowError:
    """Return the error for SQL that cannot be parsed."""
    return LakeflowError(f"This SQL cannot be read: {error}")


def tokens_of(sql: str) -> list[Token]:
    """Return a statement's words and signs, without its comments."""
    return sqlglot.tokenize(sql, DIALECT)


def quoted(name: str) -> str:
    """Return a name in backticks."""
    return "`" + name.replace("`", "``") + "`"


def name_parts(name: str) -> list[str]:
    """Return the parts of a name such as ``main.shop.orders``, without their backticks."""
    parts, in_backticks = [""], False
    for character in name.strip():
        if character == "`":
            in_backticks = not in_backticks
        elif character == "." and not in_backticks:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def literal(value: object) -> str:
    """Return a value as SQL that means just that value."""
    if isinstance(value, str):
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    if isinstance(value, date):
        return f"{'TIMESTAMP' if isinstance(value, datetime) else 'DATE'} '{value}'"
    if isinstance(value, float):
        return f"CAST('{value}' AS DOUBLE)"
    if isinstance(value, int | Decimal):
        return f"({value})" if value < 0 else str(value)
    if value is None:
        return "NULL"
    raise InexactError(f"A parameter of type {type(value).__name__}", "Pass text, a number or a date.")


def bind(sql: str, values: Mapping[str, Any] | Sequence[Any] | None) -> str:
    """Replace parameter markers with literals, and ``IDENTIFIER()`` with names. Sail binds only in queries."""
    if values:
        sql = edited(sql, _markers(sql, values))
    return edited(sql, _identifiers(tokens_of(sql)))


def _markers(sql: str, values: Mapping[str, Any] | Sequence[Any]) -> Iterator[Edit]:
    tokens = tokens_of(sql)
    if not isinstance(values, Mapping):
        marks = [each for each in tokens if each.token_type == TokenType.PLACEHOLDER]
        for mark, value in zip(marks, values, strict=True):
            yield Edit(mark.start, mark.end + 1, literal(value))
        return
    for colon, name in pairwise(tokens):
        before = sql[colon.start - 1 : colon.start]
        follows_a_name = before.isalnum() or before in ("_", "`", ")", "]")  # As in a JSON path, or a struct.
        if colon.token_type == TokenType.COLON and name.text in values and not follows_a_name:
            yield Edit(colon.start, name.end + 1, f" {literal(values[name.text])} ")


def _identifiers(tokens: list[Token]) -> Iterator[Edit]:
    for index, word in enumerate(tokens[:-1]):
        is_clause = word.token_type == TokenType.VAR and word.text.lower() == "identifier"
        if not is_clause or tokens[index + 1].token_type != TokenType.L_PAREN:
            continue
        name = ""
        for token in tokens[index + 2 :]:
            if token.token_type == TokenType.R_PAREN:
                yield Edit(word.start, token.end + 1, ".".join(map(quoted, name_parts(name))))
                break
            if token.token_type == TokenType.STRING:
                name += token.text
            elif token.token_type != TokenType.DPIPE:
                raise InexactError("IDENTIFIER() of an expression", "Join parameters and strings with ||.")


def span_of(parts: Sequence[Any]) -> tuple[int, int]:
    """Return where the parts of a name start and end."""
    return parts[0].meta["start"], parts[-1].meta["end"] + 1


def query_after_as(sql: str) -> str:
    """Return the query of a ``CREATE ... AS`` statement."""
    depth = 0
    for token in tokens_of(sql):
        depth += (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
        if token.token_type == TokenType.ALIAS and not depth:
            return sql[token.end + 1 :].strip()
    raise LakeflowError("The query has no AS before it. Add one.")


def common_table(table: exp.Table) -> Any:
    """Return the ``WITH`` entry that a table stands for, if there is one."""
    node: Any = table
    while node.parent and not table.db:
        parent = node.parent
        if isinstance(parent, exp.With):
            if parent.args.get("recursive"):
                raise InexactError("WITH RECURSIVE")
            visible = parent.expressions[: node.index]
        else:
            clause = parent.args.get("with_")
            visible = clause.expressions if clause and clause is not node else []
        for entry in visible:
            if entry.alias.lower() == table.name.lower():
                return entry
        node = parent
    return None
