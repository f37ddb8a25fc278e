"""
How a spec declares an option that takes more than it holds, such as 30 or "15 minutes" for a ``timedelta``.

    quiet_period: Option[Duration, DurationLike] = option(default=timedelta(0))

Pydantic sees only the first type. A type checker sees a descriptor, and so takes the second type for the
constructor's argument and the first for the attribute. An option that holds just what it takes needs neither.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate

from pydantic import Field

if TYPE_CHECKING:

    class Option[Held, Given]:
        """An option that holds one type, and is given as another."""

        def __get__(self, spec: object, owner: type) -> Held: ...
        def __set__(self, spec: object, value: Given) -> None: ...

    def option(*, default: object = ..., kw_only: bool = ..., **limits: Any) -> Any:
        """Do what pydantic's ``Field`` does, with a default that need not be an :class:`Option`."""

else:
    option = Field

    class Option:
        """An option that holds one type, and is given as another."""

        def __class_getitem__(cls, types):
            return types[0]


def takes_options_of[**Options](
    spec: Callable[Options, object],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, Options], None]]:
    """Give an ``__init__`` that passes all its arguments to a spec the signature of that spec."""
    return lambda init: init
