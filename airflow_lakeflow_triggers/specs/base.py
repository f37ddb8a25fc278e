"""What all specs share: positional arguments, and errors that name the remedy."""

import re
from collections.abc import Iterable
from datetime import datetime
from difflib import get_close_matches
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from airflow_lakeflow_triggers.calendars.zones import FIRST_YEAR, LAST_MOMENT, plain
from airflow_lakeflow_triggers.errors import DefinitionError, FieldError

T = TypeVar("T")


def _as_tuple(value: Any) -> Any:
    return value if isinstance(value, list | tuple | set | frozenset) else (value,)


def _refuse_numbers(value: Any) -> Any:
    # Pydantic would read 20270131 as seconds since 1970.
    if isinstance(value, int | float) or (isinstance(value, str) and not re.match(r"\d{4}-\d\d-\d\d", value)):
        raise ValueError(f'{value!r} is not a time. Write it like "2027-01-31" or "2027-01-31T06:00:00Z".')
    return value


def _in_utc(moment: datetime) -> datetime:
    if not FIRST_YEAR <= moment.year <= 9999:
        raise ValueError(f"the year {moment.year} is out of range.")
    return plain(min(moment, LAST_MOMENT) if moment.tzinfo else moment)


OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_as_tuple)]
"""A list, or a lone value that stands for a list of one."""

Instant = Annotated[datetime, BeforeValidator(_refuse_numbers), AfterValidator(_in_utc)]
"""A moment, kept in UTC. One without a zone is read as UTC."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the choice closest to ``word``, or else all of them."""
    known = sorted(choices)
    if close := get_close_matches(word, known, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Use one of: {', '.join(known)}."


def explain(error: ValidationError) -> list[tuple[tuple[int | str, ...], str]]:
    """Return the path and a plain message for each fault that pydantic found."""
    return [(fault["loc"], _reword(fault)) for fault in error.errors()]


def _reword(fault: Any) -> str:
    match fault["type"]:
        case "missing":
            return "this is required. Add it."
        case "model_type" | "dict_type":
            return "this must hold keys and values. Check its indentation."
        case "tuple_type":
            return 'this must be a list. Begin each item with "- ".'
        case "too_short" | "string_too_short":
            return "this is empty. Fill it in."
        case "too_long":
            return f"this has more than {fault['ctx']['max_length']:,} items, the limit. Split it."
        case "string_pattern_mismatch":
            return 'use only letters, digits, "-" and "_".'
    return str(fault["msg"]).removeprefix("Value error, ").replace("Input should be", "this must be")


if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)


class _SpecType(ModelMetaclass):
    # Not in __init__: pydantic calls that for nested values too, and readers need their errors' paths.
    def __call__(cls: Any, *args: Any, **kwargs: Any) -> Any:  # noqa: N805
        positional = [name for name, field in cls.model_fields.items() if field.kw_only is False]
        if len(args) > len(positional):
            raise DefinitionError(f"{cls.__name__}: only {positional} may be positional. Name the others.")
        try:
            return super().__call__(**dict(zip(positional, args, strict=False)), **kwargs)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, path))}: {text}" if path else text for path, text in explain(error)
            )
            raise DefinitionError(f"{cls.__name__}: {'; '.join(faults)}") from None


class Spec(BaseModel, metaclass=_SpecType):
    """
    A frozen, validated value.

    A field declared with ``Field(kw_only=False)`` may be positional. Fields take more than their types say,
    such as seconds for a ``timedelta``, so each public spec gives type checkers a looser ``__init__``.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_options(cls, data: Any) -> Any:
        if isinstance(data, dict) and (unknown := [key for key in data if key not in cls.model_fields]):
            name = str(unknown[0])
            raise FieldError(f'there is no option "{name}". {suggest(name, cls.model_fields)}', name)
        return data

    def to_json(self) -> dict[str, Any]:
        """Return the spec as plain JSON, the same in every process. Stored forms hold this."""
        return self.model_dump(mode="json", exclude_defaults=True)


class TriggerSpec(Spec):
    """Something that starts runs of a DAG."""

    def describe(self) -> str:
        """Say in a line of plain words when runs start."""
        raise NotImplementedError
