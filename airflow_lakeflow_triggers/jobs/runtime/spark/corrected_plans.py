"""Makes the corrections in the plans of DataFrames."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pyspark.sql.connect import proto

from airflow_lakeflow_triggers.jobs.runtime.spark.corrected_sql import corrected_expression
from airflow_lakeflow_triggers.jobs.runtime.spark.corrections import (
    CORRECTIONS,
    Apply,
    Argument,
    Call,
    Cast,
    Term,
)
from airflow_lakeflow_triggers.jobs.runtime.spark.sql_text import literal


def correcting(make_plan: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Return the ``plan`` method of a DataFrame's step, such that it gives Spark's result."""

    def plan(step: Any, client: Any) -> Any:
        relation = make_plan(step, client)
        body = getattr(relation, relation.WhichOneof("rel_type"))
        # A step is planned again for each later one, and the engine is asked only once.
        known = vars(step).setdefault("_lakeflow_schemas", {})

        def schema_of(expressions: Sequence[Any]) -> Any:
            key = tuple(each.SerializeToString() for each in expressions)
            if key not in known:
                query = proto.Relation(project=proto.Project(input=_rows_of(body), expressions=expressions))
                query.common.plan_id = relation.common.plan_id
                known[key] = client.schema(proto.Plan(root=query))
            return known[key]

        for part in list(_parts(body)):
            if isinstance(part, proto.Expression):
                _correct(part, schema_of)
        return relation

    return plan


def _rows_of(body: Any) -> Any:
    """Return the rows that a step's expressions see."""
    if not isinstance(body, proto.Join):
        return body.input
    pairs = proto.Relation(
        join=proto.Join(left=body.left, right=body.right, join_type=proto.Join.JOIN_TYPE_CROSS)
    )
    pairs.common.plan_id = 0
    return pairs


def _parts(message: Any) -> Iterator[Any]:
    """Yield what a step of a plan holds, innermost first, but not the steps before it."""
    for field, value in message.ListFields():
        if field.message_type and not isinstance(value, proto.Relation):
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(part)
                yield part


def _correct(expression: Any, schema_of: Callable[[Sequence[Any]], Any]) -> None:
    function = expression.unresolved_function
    if expression.HasField("expression_string"):
        text = expression.expression_string
        text.expression = corrected_expression(
            text.expression, lambda texts: schema_of(list(map(_of_text, texts)))
        )
    elif function.function_name.lower() in CORRECTIONS:
        arguments = [Argument(each, _integer(each.literal)) for each in function.arguments]
        if term := Call(function.function_name.lower(), arguments, schema_of).corrected():
            expression.CopyFrom(_build(term))


def _of_text(sql: str) -> Any:
    return proto.Expression(expression_string=proto.Expression.ExpressionString(expression=sql))


def _integer(literal: Any) -> int | None:
    kind = literal.WhichOneof("literal_type")
    return getattr(literal, kind) if kind in ("short", "integer", "long") else None


def _build(term: Term) -> Any:
    match term:
        case Argument(source):
            return source
        case Cast(inner, kind):
            return proto.Expression(cast=proto.Expression.Cast(expr=_build(inner), type_str=kind))
        case Apply(name, terms):
            function = proto.Expression.UnresolvedFunction(function_name=name, arguments=map(_build, terms))
            return proto.Expression(unresolved_function=function)
    return _of_text(literal(term))
