"""A trigger's parameter bindings, and the values that a firing gives them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.jobs.adf.dotnet import format_time
from airflow_lakeflow_triggers.jobs.adf.expression_functions import FUNCTIONS
from airflow_lakeflow_triggers.jobs.adf.expressions import (
    Access,
    Call,
    Constant,
    Expression,
    Functions,
    check,
    evaluate,
    parse_binding,
)


@dataclass(frozen=True)
class AdfFiring:
    """
    What a trigger knows when it fires.

    :param blob: For a storage event, the container and then the blob's name.
    """

    name: str
    now: datetime
    started: datetime
    scheduled: datetime
    window: Window | None = None
    blob: str | None = None

    def functions(self) -> Functions:
        """Return all that a binding may call."""
        trigger: dict[str, Any] = {"name": self.name, "startTime": format_time(self.started), "outputs": {}}
        if self.blob is None:
            trigger["scheduledTime"] = format_time(self.scheduled)
        else:
            folder, _, file = self.blob.rpartition("/")
            trigger["outputs"]["body"] = {"fileName": file, "folderPath": folder}
        if self.window:
            trigger["outputs"].update(
                zip(("windowStartTime", "windowEndTime"), map(format_time, self.window), strict=True)
            )
        return {
            **FUNCTIONS,
            "trigger": lambda: trigger,
            "triggeroutputs": lambda: trigger["outputs"],
            "triggerbody": lambda: trigger["outputs"].get("body", {}),
            "utcnow": partial(format_time, self.now),
            "getfuturetime": partial(FUNCTIONS["addtotime"], format_time(self.now)),
            "getpasttime": partial(FUNCTIONS["subtractfromtime"], format_time(self.now)),
        }


def _each_text(value: Any, action: Any) -> Any:
    if isinstance(value, dict):
        if value.keys() == {"type", "value"} and str(value["type"]).lower() == "expression":
            return _each_text(value["value"], action)
        return {key: _each_text(each, action) for key, each in value.items()}
    if isinstance(value, list):
        return [_each_text(each, action) for each in value]
    return action(parse_binding(value)) if isinstance(value, str) else value


def bind(value: Any, firing: AdfFiring) -> Any:
    """Return a parameter's value. What an expression yields is never read as another."""
    functions = firing.functions()
    return _each_text(value, lambda expression: evaluate(expression, functions))


def check_binding(value: Any, sample: AdfFiring) -> None:
    """Refuse a binding that no firing of this kind of trigger could give a value."""
    functions = sample.functions()

    def check_one(expression: Expression) -> None:
        check(expression, functions)
        _check_paths(expression, functions)
        for part in [expression] if sample.blob is None else _fixed_parts(expression):
            evaluate(part, functions)

    _each_text(value, check_one)


def _fixed_parts(expression: Expression) -> Iterator[Expression]:
    """Yield the parts that are always evaluated, and that no blob's name could make work or fail."""
    if not _reads_blob(expression):
        yield expression
    elif isinstance(expression, Call) and expression.name.lower() != "if":
        for argument in expression.arguments:
            yield from _fixed_parts(argument)


def _reads_blob(expression: Expression) -> bool:
    match expression:
        case Access(Call(name), Constant(key)) if name.lower() == "trigger":
            return str(key).lower() == "outputs"
        case Access(target, index):
            return _reads_blob(target) or _reads_blob(index)
        case Call(name, arguments):
            return name.lower().startswith("trigger") or any(map(_reads_blob, arguments))
    return False


def _check_paths(expression: Expression, functions: Functions) -> None:
    root = expression
    while isinstance(root, Access):
        root = root.target
    if isinstance(root, Call) and root.name.lower().startswith("trigger"):
        try:
            evaluate(expression, functions)
        except DefinitionError as error:
            raise DefinitionError(f"for this type of trigger, {error}") from None
    for argument in getattr(root, "arguments", ()):
        _check_paths(argument, functions)
