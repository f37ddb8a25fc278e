"""
The functions and operators whose results differ between Sail and Spark, and what to have Sail compute instead.

A correction is a term over the call's arguments, so that SQL text and DataFrames share it.
"""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from pyspark.errors import PySparkException
from pyspark.sql import types

from airflow_lakeflow_triggers.jobs.runtime.spark.refusals import REFUSED_ATTRIBUTES, InexactError

_MOST_DIGITS, _LEAST_SCALE = 38, 6
_WIDEST = 76
_SCALE_THAT_SAIL_ADDS = 4
_DIGITS = {types.ByteType: 3, types.ShortType: 5, types.IntegerType: 10, types.LongType: 20}
_TIME_OF_DAY = r"interval.*(hour|minute|second)|day_time_interval|make_dt_interval"


class Argument(NamedTuple):
    """
    What a function was given.

    :param source: As the engine takes it: SQL text, or an expression of a plan.
    :param integer: Its value, if it is a whole number that is written out.
    """

    source: Any
    integer: int | None

    def says(self, pattern: str) -> bool:
        """Return whether a regular expression is found in how it is written."""
        return bool(re.search(pattern, str(self.source), re.IGNORECASE | re.DOTALL))


class Cast(NamedTuple):
    """A term as another type."""

    term: "Term"
    type: str


class Apply(NamedTuple):
    """A function, or an operator with two operands."""

    name: str
    terms: Sequence["Term"]


Term = Argument | Cast | Apply | str | int | None


class Call:
    """
    A function or an operator, as the user's code applies it.

    :param schema_of: Asks the engine for the types of some arguments.
    """

    def __init__(
        self, name: str, arguments: Sequence[Argument], schema_of: Callable[[Sequence[Any]], types.StructType]
    ) -> None:
        self.name = name
        self.arguments = arguments
        self._schema_of = schema_of

    @cached_property
    def types(self) -> list[types.DataType | None]:
        """The type of each argument, or ``None`` for one that has no meaning by itself, such as a lambda's variable."""
        return self._types_of(self.arguments)

    def _types_of(self, arguments: Sequence[Argument]) -> list[Any]:
        try:
            columns = self._schema_of([each.source for each in arguments]).fields
        except PySparkException:
            columns = []
        if len(columns) == len(arguments):
            return [column.dataType for column in columns]
        return [None] if len(arguments) == 1 else [self._types_of([each])[0] for each in arguments]

    def corrected(self) -> Term:
        """Return what gives Spark's result, or ``None`` if the call does."""
        return CORRECTIONS[self.name](self) if self.arguments else None


def _apply(name: str, *terms: Term) -> Apply:
    return Apply(name, terms)


def _as_texts(call: Call) -> list[Term]:
    """Spell timestamps as a ``CAST`` does. Passed straight to a text function, they become ISO text."""
    return [
        Cast(each, "string") if isinstance(kind, types.TimestampType | types.TimestampNTZType) else each
        for each, kind in zip(call.arguments, call.types, strict=True)
    ]


def _of_texts(call: Call) -> Term:
    texts = _as_texts(call)
    return Apply(call.name, texts) if any(isinstance(each, Cast) for each in texts) else None


def _end_of_text(call: Call) -> Term:
    """Give nothing for a negative length, where Sail counts it from the other end."""
    *texts, length = _as_texts(call)
    return Cast(_apply(call.name, *texts, _apply("if", _apply("<", length, 0), 0, length)), "string")


def _regexp_replace(call: Call) -> Term:
    """End a group's number at its last digit. Sail reads ``$1_`` as a group named ``1_``."""
    texts = _as_texts(call)
    texts[2:3] = [_apply("regexp_replace", each, r"\$(\d+)", "$${$1}") for each in texts[2:3]]
    return Apply(call.name, texts)


def _array_join(call: Call) -> Term:
    if isinstance(call.types[0], types.ArrayType) and "timestamp" in call.types[0].simpleString():
        raise InexactError("array_join of timestamps", "Cast each to a string first.")
    return None


def _array_contains(call: Call) -> Term:
    """Give null, and not false, if the value may be behind a null."""
    array, found = call.arguments[0], Apply(call.name, call.arguments)
    has_null = _apply("<", _apply("size", _apply("array_compact", array)), _apply("size", array))
    return _apply("if", _apply("and", has_null, _apply("not", found)), None, found)


def _format_number(call: Call) -> Term:
    """Refuse to round a decimal. Spark takes a half to the even digit, and Sail cannot."""
    kind, places = call.types[0], call.arguments[-1].integer
    if isinstance(kind, types.DecimalType) and (places is None or places < kind.scale):
        raise InexactError(
            "format_number of a decimal with more places", "Cast it to that many places first."
        )
    return None


def _difference(call: Call) -> Term:
    """Count whole days of 24 hours when the unit is given. Sail counts midnights."""
    if len(call.arguments) == 2:
        return Cast(Apply(call.name, call.arguments), "int")
    unit, *times = call.arguments
    return _apply("div", _apply("timestampdiff", "HOUR", *times), 24) if unit.says(r"\bday\b") else None


def _shift(call: Call) -> Term:
    """Make a date a timestamp when hours are added to it. Sail drops them."""
    intervals = types.DayTimeIntervalType | types.CalendarIntervalType
    has_hours = any(
        each.says(_TIME_OF_DAY) and isinstance(call.types[place], intervals)
        for place, each in enumerate(call.arguments)
    )
    if not has_hours or types.DateType() not in call.types:
        return None
    pairs = zip(call.arguments, call.types, strict=True)
    return Apply(
        call.name, [Cast(each, "timestamp") if kind == types.DateType() else each for each, kind in pairs]
    )


def _divide(call: Call) -> Term:
    """Give a quotient of decimals Spark's digits, rounded. Sail cuts it off four places after the dividend's."""
    sizes = list(filter(None, map(_decimal_size, call.arguments, call.types)))
    if len(sizes) != 2 or not any(isinstance(kind, types.DecimalType) for kind in call.types):
        return None
    (dividend_digits, dividend_scale), (divisor_digits, divisor_scale) = sizes
    whole = dividend_digits - dividend_scale + divisor_scale
    scale = max(_LEAST_SCALE, min(dividend_scale + divisor_digits + 1, _MOST_DIGITS - whole))
    dividend, divisor = call.arguments
    # One place more than is kept decides the rounding.
    wide = Cast(dividend, f"decimal({_WIDEST},{max(dividend_scale, scale + 1 - _SCALE_THAT_SAIL_ADDS)})")
    return Cast(_apply("/", wide, divisor), f"decimal({min(whole + scale, _MOST_DIGITS)},{scale})")


def _decimal_size(argument: Argument, kind: types.DataType | None) -> tuple[int, int] | None:
    """Return the precision and the scale that Spark gives an exact number."""
    if isinstance(kind, types.DecimalType):
        return kind.precision, kind.scale
    if argument.integer is not None:
        return len(str(abs(argument.integer))), 0
    return next(((digits, 0) for each, digits in _DIGITS.items() if isinstance(kind, each)), None)


def _refuse(call: Call) -> Term:
    raise InexactError(call.name, REFUSED_ATTRIBUTES[call.name])


_TEXT_FUNCTIONS = (
    *("string", "concat", "concat_ws", "upper", "ucase", "lower", "lcase", "lpad", "rpad", "trim", "reverse"),
    *("substr", "substring", "substring_index", "split", "split_part", "instr"),
    *("replace", "regexp_extract", "translate", "contains", "startswith", "endswith"),
)

CORRECTIONS: dict[str, Callable[[Call], Term]] = {
    **dict.fromkeys(_TEXT_FUNCTIONS, _of_texts),
    # These three give a kind of string that PySpark cannot collect after a join, unless it is cast.
    **dict.fromkeys(("left", "right"), _end_of_text),
    "md5": lambda call: Cast(Apply(call.name, call.arguments), "string"),
    "regexp_replace": _regexp_replace,
    "array_join": _array_join,
    "array_contains": _array_contains,
    "format_number": _format_number,
    # Sail's own would turn a decimal into a double, and a date into text.
    **dict.fromkeys(("nvl", "ifnull"), lambda call: Apply("coalesce", call.arguments)),
    "zeroifnull": lambda call: _apply("coalesce", *call.arguments, 0),
    # Sail's Sunday is -1.
    "weekday": lambda call: _apply("pmod", Apply(call.name, call.arguments), 7),
    "date_trunc": lambda call: Cast(Apply(call.name, call.arguments), "timestamp"),
    **dict.fromkeys(("datediff", "date_diff", "timestampdiff"), _difference),
    **dict.fromkeys(("+", "-"), _shift),
    "/": _divide,
    **dict.fromkeys(("percentile_approx", "approx_percentile"), _refuse),
}
