"""What all specs share: positional arguments, subclassing, and errors that name the remedy."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence, Set
from datetime import date, datetime
from difflib import get_close_matches
from functools import cached_property, partial
from inspect import Parameter, Signature, signature
from operator import attrgetter
from types import FunctionType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar, dataclass_transform

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic.fields import FieldInfo

from airflow_lakeflow_triggers.calendars.zones import FIRST_YEAR, LAST_MOMENT, plain
from airflow_lakeflow_triggers.errors import DefinitionError, DefinitionWarning, FieldError
from airflow_lakeflow_triggers.specs.conditions import Combinable
from airflow_lakeflow_triggers.specs.options import option

PACKAGE = "airflow_lakeflow_triggers"

T = TypeVar("T")


def _as_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, Sequence | Set) and not isinstance(value, str) else (value,)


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

type OneOrMoreLike[T] = Sequence[T] | Set[T] | T
"""What may be given as :data:`OneOrMore`."""

InstantLike = datetime | date | str
"""What may be given as an :data:`Instant`."""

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


def _is_ours(module: str) -> bool:
    return module.startswith(f"{PACKAGE}.")


@dataclass_transform(kw_only_default=True, field_specifiers=(Field, option))
class _SpecType(ModelMetaclass):
    """Lets a user's subclass set an option to another default, and still have it read and checked as before."""

    def __new__(mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **kwargs: Any) -> type:
        inherited: dict[str, FieldInfo] = {}
        defaults: dict[str, Any] = {}
        for base in reversed(bases):
            if isinstance(base, _SpecType) and not _is_ours(namespace["__module__"]):
                inherited |= base.model_fields  # type: ignore[attr-defined]
                defaults |= base.own_defaults  # type: ignore[attr-defined]
        redefined = {key: namespace.pop(key) for key in inherited if key in namespace}
        cls: Any = super().__new__(mcs, name, bases, namespace, **kwargs)
        for key, value in redefined.items():
            cls.model_fields[key] = inherited[key]
            defaults[key] = (
                value.get_default(call_default_factory=True) if isinstance(value, FieldInfo) else value
            )
        cls.own_defaults = defaults
        _refuse_lost_behaviour(cls)
        return cls  # type: ignore[no-any-return]

    @property
    def __signature__(cls: Any) -> Signature:
        """What ``help()`` shows. Pydantic's own has no positional options."""
        if cls.__init__ is not Spec.__init__:
            return signature(partial(cls.__init__, None))
        parameters = []
        for name, field in cls.model_fields.items():
            kind = Parameter.POSITIONAL_OR_KEYWORD if field.kw_only is False else Parameter.KEYWORD_ONLY
            default = Parameter.empty if field.is_required() else field.default
            parameters.append(Parameter(name, kind, default=cls.own_defaults.get(name, default)))
        return Signature(sorted(parameters, key=attrgetter("kind")), __validate_parameters__=False)

    @__signature__.setter
    def __signature__(cls, _: object) -> None:
        pass


def _refuse_lost_behaviour(cls: type[Spec]) -> None:
    """Refuse a method that the scheduler and the triggerer would never call, as they cannot import it."""
    kind = cls.kind()
    for name, member in vars(cls).items() if kind is not cls else ():
        is_method = isinstance(member, FunctionType | property | cached_property)
        is_behaviour = hasattr(kind, name) and not hasattr(BaseModel, name) and name != "describe"
        if is_method and is_behaviour and not name.startswith("_"):
            raise DefinitionError(
                f"{cls.__name__} cannot override {name}: Airflow stores only its options, and runs it as a "
                f"{kind.__name__}. Set options in the subclass instead."
            )


class Spec(BaseModel, metaclass=_SpecType):
    """
    A frozen, validated value.

    A field declared with ``kw_only=False`` may be positional. One that takes more than it holds is declared
    as an :class:`~airflow_lakeflow_triggers.specs.options.Option`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, defer_build=True)

    own_defaults: ClassVar[Mapping[str, Any]]
    """The options that a user's subclass sets, as they were written."""

    def __init__(self, /, *args: Any, **options: Any) -> None:
        cls = type(self)
        positional = [name for name, field in cls.model_fields.items() if field.kw_only is False]
        if len(args) > len(positional):
            raise DefinitionError(f"{cls.__name__}: only {positional} may be positional. Name the others.")
        given = dict(**dict(zip(positional, args, strict=False)), **options)
        try:
            super().__init__(**{**cls.own_defaults, **given})
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, path))}: {text}" if path else text for path, text in explain(error)
            )
            raise DefinitionError(f"{cls.__name__}: {'; '.join(faults)}") from None
        for doubt in self.doubts:
            warnings.warn(f"{cls.__name__}: {doubt}", DefinitionWarning, stacklevel=2)

    # Or pydantic would build nested values through __init__ too, and their errors would lose their paths.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_options(cls, data: Any) -> Any:
        if isinstance(data, dict) and (unknown := [key for key in data if key not in cls.model_fields]):
            name = str(unknown[0])
            raise FieldError(f'there is no option "{name}". {suggest(name, cls.model_fields)}', name)
        return data

    @classmethod
    def kind(cls) -> type[Spec]:
        """Return the class that this is stored as. Only its DAG's file may know a subclass of that."""
        return next(each for each in cls.__mro__ if _is_ours(each.__module__))

    @property
    def doubts(self) -> list[FieldError]:
        """What is allowed, but probably not meant."""
        return []

    def to_json(self) -> dict[str, Any]:
        """Return the spec as plain JSON that its :meth:`kind` reads, the same in every process."""
        kind = self.kind()
        plain = kind.model_construct(**{name: getattr(self, name) for name in kind.model_fields})
        return plain.model_dump(mode="json", exclude_defaults=True)


class TriggerSpec(Spec, Combinable):
    """Something that starts runs of a DAG."""

    def describe(self) -> str:
        """Say in a line of plain words when runs start."""
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        # Airflow compares a schedule that it does not know with "@once", and then only calls it invalid.
        if isinstance(other, str) and other == "@once":
            name = type(self).__name__
            raise DefinitionError(
                f"{name} is not a schedule of Airflow's own. Write LakeflowDag(..., trigger={name}(...)) in place "
                f"of DAG, or @lakeflow_dag(trigger={name}(...)) in place of @dag."
            )
        return super().__eq__(other)
