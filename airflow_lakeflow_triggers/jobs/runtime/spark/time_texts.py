"""
Gives text functions a timestamp as Spark spells it.

Sail's ``CAST`` is right, but a timestamp that is passed straight to a text function becomes ISO text. So the engine is
asked for the types of such a function's arguments, and a cast is put round the timestamps.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql.connect import proto
from pyspark.sql.types import StructType, TimestampNTZType, TimestampType
from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from airflow_lakeflow_triggers.jobs.runtime.spark.engine import Engine
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import DIALECT, Edit, edited, parse, tokens_of

_TEXT_FUNCTIONS = {
    *("string", "concat", "concat_ws", "upper", "ucase", "lower", "lcase", "lpad", "rpad"),
    *("left", "right", "substr", "substring", "substring_index"),
    *("regexp_replace", "translate", "contains", "startswith", "endswith"),
}


def with_text_casts(engine: Engine, sql: str) -> str:
    """Return a statement, whose names the engine knows, with the casts."""
    calls = list(_calls_in_sql(sql))
    if not calls:
        return sql
    names = [each for each in parse(sql).find_all(exp.Identifier) if "start" in each.meta]

    def schema_of(spans: Sequence[slice]) -> Any:
        inside = (each for each in names if spans[0].start <= each.meta["start"] < spans[-1].stop)
        return engine.sql(_query_beside(next(inside, None), [sql[span] for span in spans])).schema

    return _cast(sql, [span for call in calls for span in _timestamps(call, schema_of)])


def casting_texts(make_plan: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Return the ``plan`` method of a DataFrame's step that has one input, such that it adds the casts."""

    def plan(step: Any, client: Any) -> Any:
        relation = make_plan(step, client)
        body = getattr(relation, relation.WhichOneof("rel_type"))
        # A step is planned again for each later one, and the engine is asked only once.
        known = vars(step).setdefault("_lakeflow_schemas", {})

        def schema_of(expressions: Sequence[Any]) -> Any:
            key = tuple(each.SerializeToString() for each in expressions)
            if key not in known:
                query = proto.Relation(project=proto.Project(input=body.input, expressions=expressions))
                query.common.plan_id = relation.common.plan_id
                known[key] = client.schema(proto.Plan(root=query))
            return known[key]

        for part in list(_parts(body)):
            if isinstance(part, proto.Expression.ExpressionString):
                part.expression = _expression_with_casts(part.expression, schema_of)
            elif (
                isinstance(part, proto.Expression.UnresolvedFunction)
                and part.function_name.lower() in _TEXT_FUNCTIONS
            ):
                for argument in _timestamps(list(part.arguments), schema_of):
                    cast = proto.Expression.Cast(expr=argument, type_str="string")
                    argument.CopyFrom(proto.Expression(cast=cast))
        return relation

    return plan


def _parts(message: Any) -> Iterator[Any]:
    """Yield what a step of a plan holds, innermost first, but not the steps before it."""
    for field, value in message.ListFields():
        if field.message_type and not isinstance(value, proto.Relation):
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(part)
                yield part


def _expression_with_casts(sql: str, schema_of: Callable[[Sequence[Any]], StructType]) -> str:
    def schema_of_spans(spans: Sequence[slice]) -> StructType:
        texts = (proto.Expression.ExpressionString(expression=sql[span]) for span in spans)
        return schema_of([proto.Expression(expression_string=text) for text in texts])

    return _cast(sql, [span for call in _calls_in_sql(sql) for span in _timestamps(call, schema_of_spans)])


def _timestamps(arguments: list[Any], schema_of: Callable[[Sequence[Any]], StructType]) -> list[Any]:
    """Return those of a call's arguments that the engine knows for timestamps."""
    try:
        columns = schema_of(arguments).fields if arguments else []
    except PySparkException:
        columns = []  # One has no meaning by itself, such as a lambda's variable.
    if len(columns) == len(arguments):
        pairs = zip(arguments, columns, strict=True)
        return [
            each for each, column in pairs if isinstance(column.dataType, TimestampType | TimestampNTZType)
        ]
    if len(arguments) == 1:
        return []
    return [found for each in arguments for found in _timestamps([each], schema_of)]


def _calls_in_sql(sql: str) -> Iterator[list[slice]]:
    """Yield where the arguments of each call of a text function stand."""
    open_calls: list[tuple[str, list[int]]] = []
    previous = ""
    for token in tokens_of(sql):
        if token.token_type == TokenType.L_PAREN:
            open_calls.append((previous, [token.start]))
        elif token.token_type == TokenType.COMMA and open_calls:
            open_calls[-1][1].append(token.start)
        elif token.token_type == TokenType.R_PAREN and open_calls:
            name, marks = open_calls.pop()
            if name in _TEXT_FUNCTIONS:
                yield [
                    slice(mark + 1, end) for mark, end in zip(marks, [*marks[1:], token.start], strict=True)
                ]
        previous = token.text.lower()


def _cast(sql: str, spans: list[slice]) -> str:
    openings = [Edit(span.start, span.start, "CAST(") for span in spans]
    return edited(sql, [*openings, *(Edit(span.stop, span.stop, " AS STRING)") for span in spans)])


def _query_beside(node: Any, columns: list[str]) -> str:
    """Return a query of some columns, from the tables that a part of a statement sees."""
    query = exp.Select(expressions=[exp.Var(this=each) for each in columns])
    if select := node and node.find_ancestor(exp.Select):
        for clause in ("from_", "joins", "laterals"):
            query.set(clause, select.copy().args.get(clause))
    common_tables: list[Any] = []
    while node and node.parent:
        if isinstance(node.parent, exp.With):
            common_tables[:0] = node.parent.expressions[: node.index]
        elif (own := node.parent.args.get("with_")) and own is not node:
            common_tables[:0] = own.expressions
        node = node.parent
    if common_tables:
        query.set("with_", exp.With(expressions=[each.copy() for each in common_tables]))
    return query.sql(DIALECT)
