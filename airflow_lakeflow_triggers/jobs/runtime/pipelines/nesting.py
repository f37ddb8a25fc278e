"""The types of nested JSON values, by Spark's rules."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

from pyspark.sql import types as st

_SCALARS = {bool: st.BooleanType(), int: st.LongType(), float: st.DoubleType(), str: st.StringType()}
_HOLDS: dict[type[st.DataType], tuple[type[st.DataType], ...]] = {
    st.NullType: (st.DataType,),
    st.BooleanType: (st.BooleanType,),
    st.LongType: (st.NumericType,),
    st.DoubleType: (st.FractionalType,),
    st.StringType: (st.DateType, st.TimestampType, st.TimestampNTZType, st.DecimalType),
}
"""For each type that is seen, the declared types besides text that can take it."""


class MisfitError(Exception):
    """Some values are not of the declared type."""


def type_of(value: Any) -> st.DataType:
    """Return the type of a parsed value. What it leaves open is ``NullType``."""
    if isinstance(value, dict):
        return st.StructType([st.StructField(name, type_of(value[name])) for name in sorted(value)])
    if isinstance(value, list):
        return st.ArrayType(type_of_all(value))
    return _SCALARS.get(type(value), st.NullType())


def type_of_all(values: Iterable[Any]) -> st.DataType:
    """Return the type that is inferred for some parsed values."""
    nothing: st.DataType = st.NullType()
    return reduce(common_type, map(type_of, values), nothing)


def common_type(one: st.DataType, other: st.DataType) -> st.DataType:
    """Return the type that is inferred for values of two types."""
    if one == other or isinstance(other, st.NullType):
        return one
    if isinstance(one, st.NullType):
        return other
    if isinstance(one, st.ArrayType) and isinstance(other, st.ArrayType):
        return st.ArrayType(common_type(one.elementType, other.elementType))
    if isinstance(one, st.StructType) and isinstance(other, st.StructType):
        fields = {each.name: each.dataType for each in one}
        fields |= {
            each.name: common_type(each.dataType, fields.get(each.name, st.NullType())) for each in other
        }
        return st.StructType([st.StructField(name, fields[name]) for name in sorted(fields)])
    are_numbers = isinstance(one, st.NumericType) and isinstance(other, st.NumericType)
    return st.DoubleType() if are_numbers else st.StringType()


def settled(seen: st.DataType) -> st.DataType | None:
    """Return a type that a table can hold: open types become text, and objects without fields are dropped."""
    if isinstance(seen, st.ArrayType):
        element = settled(seen.elementType)
        return None if element is None else st.ArrayType(element)
    if isinstance(seen, st.StructType):
        fields = {each.name: settled(each.dataType) for each in seen}
        kept = [st.StructField(name, kind) for name, kind in fields.items() if kind is not None]
        return st.StructType(kept) if kept else None
    return st.StringType() if isinstance(seen, st.NullType) else seen


def widened(declared: st.DataType, seen: st.DataType) -> st.DataType:
    """Return the declared type with the fields that it lacks, or raise :class:`MisfitError`."""
    if isinstance(declared, st.ArrayType) and isinstance(seen, st.ArrayType):
        return st.ArrayType(widened(declared.elementType, seen.elementType), declared.containsNull)
    if isinstance(declared, st.MapType) and isinstance(seen, st.StructType):
        value = reduce(widened, (each.dataType for each in seen), declared.valueType)
        return st.MapType(declared.keyType, value, declared.valueContainsNull)
    if isinstance(declared, st.StructType) and isinstance(seen, st.StructType):
        fields = {each.name: each for each in declared}
        for each in seen:
            if old := fields.get(each.name):
                fields[each.name] = st.StructField(
                    old.name, widened(old.dataType, each.dataType), old.nullable, old.metadata
                )
            elif (kind := settled(each.dataType)) is not None:
                fields[each.name] = st.StructField(each.name, kind)
        return st.StructType(list(fields.values()))
    if isinstance(declared, (st.StringType, *_HOLDS.get(type(seen), ()))):
        return declared
    raise MisfitError


def loosened(kind: st.DataType, leaf: st.DataType | None = None) -> st.DataType:
    """Return a type in which anything may be null, with ``leaf`` in the place of each type that is not nested."""
    if isinstance(kind, st.ArrayType):
        return st.ArrayType(loosened(kind.elementType, leaf))
    if isinstance(kind, st.MapType):
        return st.MapType(loosened(kind.keyType, leaf), loosened(kind.valueType, leaf))
    if isinstance(kind, st.StructType):
        return st.StructType([st.StructField(each.name, loosened(each.dataType, leaf)) for each in kind])
    return kind if leaf is None else leaf
