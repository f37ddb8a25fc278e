"""SQL text, cut into statements whose parameters are bound and never pasted in."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import sqlparse
from sqlparse import lexer, tokens

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.hooks.sql import mark_values

_OLD_STYLE = r"\{\{ *([\w.-]+) *\}\}"
_MARKER = re.compile(rf"(?<![\w:\])`]):([A-Za-z_]\w*)|{_OLD_STYLE}")
_QUOTED = (tokens.String, tokens.Comment, tokens.Literal)

_BACKSLASH_ESCAPES = {
    "databricks",
    "spark_sql",
    "hiveserver2",
    "impala",
    "mysql",
    "snowflake",
    "gcpbigquery",
    "redshift",
}
_PLAIN_BACKSLASH = "\1"


def _hide_backslashes(text: str, dialect: str) -> str:
    """Hide those that escape no quote in this type of connection. sqlparse takes each before a quote for an escape."""
    escaping = r"(?<!\b[Rr])" if dialect in _BACKSLASH_ESCAPES else r"(?<=\b[Ee])"
    pieces = rf"""--.*|(?s:/\*.*?\*/)|"[^"]*"|({escaping}'(?s:''|\\.|[^'\\])*')|'[^']*'"""

    def hide(found: re.Match[str]) -> str:
        plain = "\\\\" if found[1] else "\\"
        return found[0].replace(plain, _PLAIN_BACKSLASH * len(plain)) if found[0][0] == "'" else found[0]

    return re.sub(pieces, hide, text)


def _tokens(text: str) -> Iterator[tuple[Any, str]]:
    for kind, value in lexer.tokenize(text):
        if kind in tokens.Keyword.TZCast:
            words, quote, zone = value.partition("'")
            yield from ((kind, words), (tokens.String.Single, quote + zone))
        else:
            yield kind, value


def split_statements(text: str, dialect: str) -> list[str]:
    """Return the statements that hold more than comments. ``dialect`` is the type of the connection."""
    statements = sqlparse.split(_hide_backslashes(text, dialect), strip_semicolon=True)
    return [
        each.replace(_PLAIN_BACKSLASH, "\\")
        for each in statements
        if any(kind not in tokens.Comment and value.strip() for kind, value in _tokens(each))
    ]


def bind_parameters(
    statement: str, parameters: Mapping[str, str], placeholder: str, dialect: str
) -> tuple[str, list[str]]:
    """Replace each ``:name`` and ``{{name}}`` outside quotes and comments with the driver's placeholder."""
    pieces: list[tuple[bool, str]] = []
    for kind, value in _tokens(_hide_backslashes(statement, dialect)):
        quoted = (any(kind in each for each in _QUOTED) and kind not in tokens.Number) or value[0] == "`"
        if kind in tokens.String.Single and (inside := re.search(_OLD_STYLE, value)):
            if inside[0] != value[1:-1]:
                raise LakeflowError(
                    f"{inside[0]} is inside a longer string, where it cannot be bound. Use || :{inside[1]}."
                )
            quoted, value = False, inside[0]
        if pieces and not quoted and not pieces[-1][0]:
            pieces[-1] = (False, pieces[-1][1] + value)
        else:
            pieces.append((quoted, value))
    bound: list[str] = []

    def bind(match: re.Match[str]) -> str:
        if (name := match[1] or match[2]) not in parameters:
            raise LakeflowError(
                f'The SQL uses {match[0]}, but there is no parameter "{name}". Add it to the task.'
            )
        bound.append(parameters[name])
        return "\0"

    text = "".join(value if quoted else _MARKER.sub(bind, value) for quoted, value in pieces)
    return mark_values(text.split("\0"), placeholder).replace(_PLAIN_BACKSLASH, "\\"), bound
