"""Errors that are meant for people: each says where, what, and what to do."""

from importlib import import_module
from types import ModuleType


class LakeflowError(Exception):
    """A fault whose message is complete and free of secrets, and so is shown without a traceback."""


class DefinitionError(LakeflowError, ValueError):
    """A trigger, job or setting is wrong as written."""


class FieldError(DefinitionError):
    """
    A fault in one field of a mapping. The message names the field for people.

    :param keys: The path to the field, for a reader that knows on which line it was written.
    """

    def __init__(self, message: str, *keys: str | int) -> None:
        super().__init__(message)
        self.keys = keys


class DefinitionWarning(UserWarning):
    """A trigger is allowed as written, but will probably never fire."""


class SourceError(LakeflowError):
    """Something that is watched could not be read. Nothing is known about what changed."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise LakeflowError(
            f"{module} cannot be imported ({error}). Install airflow-lakeflow-triggers[{extra}]."
        ) from error
