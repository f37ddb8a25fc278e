"""
Which queries may read a stream.

A stream is run here as a batch of what is new. That gives Databricks' result only if each new row is treated
by itself, with no memory of earlier updates. These are the rules for that, and their check on a DataFrame.
"""

from collections.abc import Iterator
from typing import Any

from airflow_lakeflow_triggers.jobs.runtime.pipelines.tokens import Tokens
from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import InexactError

STREAM_MARK = "__stream_"
"""How the alias begins that marks a batch DataFrame as standing for a stream."""

AGGREGATES = frozenset({
    "any", "any_value", "approx_count_distinct", "approx_percentile", "approx_top_k", "array_agg", "avg",
    "bit_and", "bit_or", "bit_xor", "bitmap_construct_agg", "bitmap_or_agg", "bool_and", "bool_or",
    "collect_list", "collect_set", "corr", "count", "count_if", "count_min_sketch", "covar_pop", "covar_samp",
    "every", "first", "first_value", "histogram_numeric", "hll_sketch_agg", "hll_union_agg", "kurtosis", "last",
    "last_value", "listagg", "max", "max_by", "mean", "median", "min", "min_by", "mode", "percentile",
    "percentile_approx", "percentile_cont", "percentile_disc", "product", "regr_avgx", "regr_avgy", "regr_count",
    "regr_intercept", "regr_r2", "regr_slope", "regr_sxx", "regr_sxy", "regr_syy", "schema_of_json_agg",
    "schema_of_variant_agg", "skewness", "some", "std", "stddev", "stddev_pop", "stddev_samp", "string_agg",
    "sum", "try_avg", "try_sum", "var_pop", "var_samp", "variance",
})  # fmt: skip

# Spark Connect's names for its operations.
_ROW_BY_ROW = {
    "drop", "drop_na", "fill_na", "filter", "hint", "join", "map_partitions", "project", "repartition",
    "repartition_by_expression", "replace", "set_op", "subquery_alias", "to_df", "to_schema", "unpivot",
    "with_columns", "with_columns_renamed",
}  # fmt: skip
_METHODS = {"aggregate": "groupBy()", "deduplicate": "dropDuplicates()", "with_watermark": "withWatermark()"}


def needs_state(what: str) -> InexactError:
    """Return the refusal of an operation that remembers a stream's earlier rows."""
    return InexactError(
        f"{what} on a stream", "Do that in a materialized view that reads the streaming table."
    )


def check_join(how: str, *, left: bool, right: bool) -> None:
    """Refuse a join that needs earlier rows. ``left`` and ``right`` say which sides are streams."""
    if left and right:
        raise needs_state("A join with another stream")
    keeps_left = how.startswith(("left", "full", "semi", "anti"))
    keeps_right = how.startswith(("right", "full"))
    if (left and keeps_right) or (right and keeps_left):
        raise needs_state("An outer join that keeps the other table's rows")


def streams_in(frame: Any) -> set[str]:
    """Return the marks of the streams that a DataFrame reads. Refuse it if that takes state."""
    # Spark Connect has no public way to look at a plan without running it.
    return _streams(frame._plan.to_proto(frame.sparkSession.client).root)


def _streams(relation: Any) -> set[str]:
    kind = relation.WhichOneof("rel_type")
    operation = getattr(relation, kind)
    parts = list(_messages(operation))
    inputs = [_streams(part) for part in parts if part.DESCRIPTOR.name == "Relation"]
    marks = set().union(*inputs)
    if kind == "subquery_alias" and operation.alias.startswith(STREAM_MARK):
        return {*marks, operation.alias}
    if not marks:
        return marks
    if kind not in _ROW_BY_ROW:
        raise needs_state(_METHODS.get(kind, f"{kind}()"))
    if kind == "join":
        how = operation.JoinType.Name(operation.join_type).removeprefix("JOIN_TYPE_").lower()
        check_join(how, left=bool(inputs[0]), right=bool(inputs[1]))
    if kind == "set_op" and not (operation.set_op_type == operation.SET_OP_TYPE_UNION and operation.is_all):
        raise needs_state("intersect() or subtract()")
    if kind == "set_op" and not all(inputs):
        raise needs_state("union() with a table that is not streamed")
    for part in parts:
        _check_expression(part)
    return marks


def _messages(message: Any) -> Iterator[Any]:
    """Yield the messages within one, at any depth, but not those within the relations that it reads."""
    for descriptor, value in message.ListFields():
        if descriptor.message_type and not descriptor.message_type.GetOptions().map_entry:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield each
                if each.DESCRIPTOR.name != "Relation":
                    yield from _messages(each)


def _check_expression(part: Any) -> None:
    kind = part.DESCRIPTOR.name
    if kind == "Window":
        raise needs_state("over()")
    if kind == "UnresolvedFunction" and part.function_name.lower() in AGGREGATES:
        raise needs_state(f"{part.function_name}()")
    if kind == "ExpressionString":
        tokens = Tokens(part.expression)
        # A subquery has rows of its own to aggregate.
        while tokens and not tokens.at("SELECT"):
            word = tokens.take_any().lower()
            if (word in AGGREGATES or word == "over") and tokens.at("("):
                raise needs_state(f"{word}()")
