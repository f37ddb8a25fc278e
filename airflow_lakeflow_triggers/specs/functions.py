"""The spec for a source that is a function of the user's own."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from hashlib import sha256
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, JsonValue, field_validator, model_validator

from airflow_lakeflow_triggers.specs.base import OneOrMore, OneOrMoreLike
from airflow_lakeflow_triggers.specs.data import DataTrigger, WatchedPlace
from airflow_lakeflow_triggers.specs.options import Option, option

KeyEvent = Literal["created", "modified", "deleted"]

_FUNCTION_PATH = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*(\.[^\W\d]\w*)*")
# Airflow imports a DAG's file under a name that begins like the second.
_NOT_IMPORTABLE = ("__main__", "unusual_prefix_")
_SECRET_NAME = re.compile(r"(^|_)(password|passwd|secret|token|api_?key|private_key)$", re.IGNORECASE)


def _path_of(function: Any) -> str:
    path = function
    if callable(function):
        path = f"{function.__module__}:{getattr(function, '__qualname__', '')}"
    if not isinstance(path, str) or not _FUNCTION_PATH.fullmatch(path) or path.startswith(_NOT_IMPORTABLE):
        raise ValueError(
            "the triggerer must be able to import it. Define it at the top of a module other than the DAG's "
            'file, and name it like "my_module:my_function".'
        )
    return path


class Watch(DataTrigger):
    """
    Starts a run when what a function returns changes. The first look is the baseline.

    It has every option of :class:`DataTrigger` but ``since``.

    :param function: ``"module:function"``, or that function itself. It returns ``{key: version}`` for all that
        there is, or raises.
    :param arguments: Its keyword arguments, as plain JSON.
    :param events: Which of ``created``, ``modified`` and ``deleted`` start a run.
    :param conn_id: If given, it is passed to the function as ``conn_id``.
    """

    source: ClassVar[str] = "airflow_lakeflow_triggers.sources.functions:open_source"

    function: Option[Annotated[str, BeforeValidator(_path_of)], str | Callable[..., Any]] = option(
        kw_only=False
    )
    arguments: Option[dict[str, JsonValue], Mapping[str, Any]] = option(default={}, kw_only=False)
    events: Option[OneOrMore[KeyEvent], OneOrMoreLike[KeyEvent]] = option(
        default=("created", "modified"), min_length=1
    )

    @field_validator("arguments")
    @classmethod
    def _refuse_secrets(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        for name in filter(_SECRET_NAME.search, arguments):
            raise ValueError(
                f'"{name}" would be stored and shown. Put it in an Airflow connection, and give conn_id.'
            )
        return arguments

    @model_validator(mode="after")
    def _refuse_since(self) -> Self:
        if self.since:
            raise ValueError("since needs changes that have a time, and a function's have none. Remove it.")
        return self

    @property
    def identity(self) -> str:
        digest = sha256(json.dumps(self.arguments, sort_keys=True).encode()).hexdigest()[:12]
        return f"{self.function} {digest}"

    @property
    def places(self) -> Sequence[WatchedPlace]:
        return [WatchedPlace(self.conn_id, self.identity, self.function)]

    def describe(self) -> str:
        return f"When what {self.function} returns changes"
