"""
Puts timestamps in the session's time zone.

Sail gives those that it reads, and those that it makes from numbers, a zone of their own. ``hour()`` and ``to_date()``
would then follow that zone, and not the session's. A cast to the same type mends it.
"""

from collections.abc import Callable
from typing import Any

from pyspark.sql.types import StructType, TimestampType
from sqlglot.tokenizer_core import TokenType

from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import Edit, edited, quoted, tokens_of

FROM_NUMBERS = ("timestamp_seconds", "timestamp_millis", "timestamp_micros")


def zoned_columns(session: Any, schema: StructType) -> list[str] | None:
    """Return the SQL that selects a table's columns in the session's zone, unless none has a zone."""
    is_nested = (
        not isinstance(each.dataType, TimestampType) and '"timestamp"' in each.dataType.json()
        for each in schema
    )
    if any(is_nested):
        require_utc(session, "A timestamp inside a struct, array or map")
    zoned = {each.name for each in schema if isinstance(each.dataType, TimestampType)}
    if not zoned:
        return None
    return [
        f"CAST({quoted(name)} AS TIMESTAMP) AS {quoted(name)}" if name in zoned else quoted(name)
        for name in schema.names
    ]


def in_session_zone(frame: Any) -> Any:
    """Return rows that have just been read, with their timestamps in the session's zone."""
    columns = zoned_columns(frame.sparkSession, frame.schema)
    return frame.selectExpr(*columns) if columns else frame


def require_utc(session: Any, what: str) -> None:
    """Refuse what is right only in UTC."""
    zone = session.conf.get("spark.sql.session.timeZone")
    if zone.upper() not in ("UTC", "ETC/UTC", "GMT"):
        raise InexactError(f"{what}, in the time zone {zone},", "Use UTC, and from_utc_timestamp().")


def casting(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return one of the functions ``FROM_NUMBERS``, with its result in the session's zone."""
    return lambda col: function(col).cast("timestamp")


def with_casts(sql: str) -> str:
    """Do the same for the calls of those functions in some SQL."""
    if "timestamp_" not in sql.lower():
        return sql
    edits, openers, tokens = [], [], tokens_of(sql)
    for index, token in enumerate(tokens):
        if token.token_type == TokenType.L_PAREN:
            openers.append(tokens[index - 1])
        elif token.token_type == TokenType.R_PAREN and openers:
            called = openers.pop()
            if called.text.lower() in FROM_NUMBERS:
                edits += [
                    Edit(called.start, called.start, "CAST("),
                    Edit(token.end, token.end, ") AS TIMESTAMP"),
                ]
    return edited(sql, edits)
