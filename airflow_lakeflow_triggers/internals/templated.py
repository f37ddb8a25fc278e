"""
Keeps secrets out of operators' templated fields, which Airflow stores and shows both as written and as rendered.

Airflow renders a field by assigning to it, for a mapped task too. So a refused assignment is never stored.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import BaseOperator

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.specs.locations import check_conn_id, location_text, refuse_secrets

if TYPE_CHECKING:
    from airflow.sdk.definitions.mappedoperator import OperatorPartial

_EXPRESSION = re.compile(r"\{\{.*?\}\}", re.DOTALL)
_STATEMENT = re.compile(r"\s*\{%.*?%\}\s*", re.DOTALL)


def is_template(value: object) -> bool:
    """Return whether a field's value is known only once its task starts."""
    if isinstance(value, list | tuple):
        return any(map(is_template, value))
    is_reference = hasattr(value, "resolve") and hasattr(value, "iter_references")
    return is_reference or any(opening in str(value) for opening in ("{{", "{%", "{#"))


class LocationsOperator(BaseOperator):
    """An operator whose ``location_fields``, and whose fields that end in ``conn_id``, cannot hold a secret."""

    location_fields: ClassVar[Sequence[str]] = ()

    def __setattr__(self, name: str, value: Any) -> None:
        self._refuse_secrets(name, value)
        super().__setattr__(name, value)

    @classmethod
    def partial(cls, **kwargs: Any) -> OperatorPartial:
        """Begin a mapped task, whose arguments Airflow stores without building the operator."""
        for name, value in kwargs.items():
            cls._refuse_secrets(name, value)
        return super().partial(**kwargs)

    @classmethod
    def _refuse_secrets(cls, name: str, value: object) -> None:
        if not (name.endswith("conn_id") or name in cls.location_fields):
            return
        check = check_conn_id if name.endswith("conn_id") else refuse_secrets
        try:
            for each in value if isinstance(value, list | tuple | set) else [value]:
                check_conn_id(getattr(each, "conn_id", None) or "")
                if isinstance(text := location_text(each), str):
                    # A digit can stand for any part of a location, even its port.
                    for piece in _STATEMENT.sub("0\0", _EXPRESSION.sub("0", text)).split("\0"):
                        check(piece)
        except DefinitionError as error:
            raise DefinitionError(f"{cls.__name__}: {name}: {error}") from None
