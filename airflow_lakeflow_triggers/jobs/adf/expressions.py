"""
A parser for the expression language of ADF bindings, which ARM templates share.

    expression = (string | number | true | false | null | name "(" [expression {"," expression}] ")") {access}
    access     = ["?"] ("." name | "[" expression "]")
"""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.specs.base import suggest

Functions = Mapping[str, Callable[..., Any]]
"""What an expression may call, by lower-case name."""

_MAX_DEPTH = 100
_TOKEN = re.compile(r"\s*('(?:[^']|'')*'|-?[0-9]{1,18}(?:\.[0-9]+)?|[A-Za-z_]\w*|\S|$)")
_CONSTANTS = {"true": True, "false": False, "null": None}


@dataclass(frozen=True)
class Constant:
    """A literal."""

    value: Any


@dataclass(frozen=True)
class Call:
    """A function call."""

    name: str
    arguments: tuple[Expression, ...]


@dataclass(frozen=True)
class Access:
    """A property or an item. An optional one gives null where it is missing."""

    target: Expression
    key: Expression
    optional: bool


Expression = Constant | Call | Access


class _Parser:
    def __init__(self, text: str, position: int) -> None:
        self.text = text
        self.position = position

    def _next(self, *, peek: bool = False) -> str:
        match = _TOKEN.match(self.text, self.position)
        assert match is not None
        self.position = self.position if peek else match.end()
        return match[1]

    def _accept(self, token: str) -> bool:
        return self._next(peek=True) == token and self._next() == token

    def _wrong(self, expected: str) -> DefinitionError:
        # Nothing that is in quotes is repeated, as it may be a secret.
        token = self._next(peek=True)
        found = f'"{token}"' if token else "the end"
        if token.startswith("'"):
            found = "a text"
        return DefinitionError(
            f"expected {expected} at character {self.position + 1} of the expression, not {found}."
        )

    def expect(self, token: str) -> None:
        if not self._accept(token):
            raise self._wrong(f'"{token}"' if token else "the end")

    def expression(self, depth: int = 0) -> Expression:
        found = self._primary(depth)
        while self._next(peek=True) in ("?", ".", "["):
            depth, optional = self._deeper(depth), self._accept("?")
            if self._accept("["):
                found = Access(found, self.expression(depth), optional)
                self.expect("]")
            else:
                self.expect(".")
                if not self._next(peek=True).isidentifier():
                    raise self._wrong("a property's name")
                found = Access(found, Constant(self._next()), optional)
        return found

    def _deeper(self, depth: int) -> int:
        if depth >= _MAX_DEPTH:
            raise DefinitionError(f"an expression is nested more than {_MAX_DEPTH} levels deep, the limit.")
        return depth + 1

    def _primary(self, depth: int) -> Expression:
        token = self._next(peek=True)
        if len(token) > 1 and token[0] == "'":
            return Constant(self._next()[1:-1].replace("''", "'"))
        if re.fullmatch(r"-?[0-9.]*[0-9]", token):
            return Constant(float(token) if "." in self._next() else int(token))
        if not token.isidentifier():
            raise self._wrong("a value or a function")
        if self._next().lower() in _CONSTANTS:
            return Constant(_CONSTANTS[token.lower()])
        self.expect("(")
        arguments: list[Expression] = []
        while not self._accept(")"):
            if arguments and not self._accept(","):
                raise self._wrong('"," or ")"')
            arguments.append(self.expression(self._deeper(depth)))
        return Call(token, tuple(arguments))


def parse_expression(text: str, start: int = 0) -> Expression:
    """Parse the rest of a text as one expression."""
    parser = _Parser(text, start)
    expression = parser.expression()
    parser.expect("")
    return expression


def parse_binding(text: str) -> Expression:
    """Parse a binding: ``@expression`` keeps its type, ``@{...}`` is written into text, and ``@@`` escapes."""
    if text.startswith("@") and text[1:2] not in ("@", "{", ""):
        return parse_expression(text, 1)
    is_escaped = text.startswith("@@") and not text.startswith("@@{")
    position = 1 if is_escaped else 0
    parts: list[Expression] = []
    while (start := text.find("@{", position)) >= 0:
        if start > position and text[start - 1] == "@":
            parts.append(Constant(text[position:start] + "{"))
            position = start + 2
            continue
        parser = _Parser(text, start + 2)
        parts += [Constant(text[position:start]), parser.expression()]
        parser.expect("}")
        position = parser.position
    return Call("concat", (*parts, Constant(text[position:]))) if parts else Constant(text[position:])


def calls(expression: Expression) -> Iterator[Call]:
    """Yield every call in an expression."""
    if isinstance(expression, Call):
        yield expression
    children = (
        (expression.target, expression.key)
        if isinstance(expression, Access)
        else getattr(expression, "arguments", ())
    )
    for child in children:
        yield from calls(child)


def check(expression: Expression, functions: Functions) -> None:
    """Refuse an unknown function, or the wrong number of arguments."""
    for call in calls(expression):
        if call.name.lower() not in functions:
            raise DefinitionError(
                f"the function {call.name} is not supported. {suggest(call.name.lower(), functions)}"
            )
        try:
            inspect.signature(functions[call.name.lower()]).bind(*call.arguments)
        except TypeError as error:
            raise DefinitionError(
                f"{call.name} cannot take {len(call.arguments)} arguments: {error}."
            ) from None


def evaluate(expression: Expression, functions: Functions) -> Any:
    """Return the value of an expression that has passed :func:`check`."""
    match expression:
        case Constant(value):
            return value
        case Access(target, key, optional):
            return _member(evaluate(target, functions), evaluate(key, functions), optional)
        case Call(name, (condition, then, otherwise)) if name.lower() == "if":
            return evaluate(then if evaluate(condition, functions) else otherwise, functions)
    values = [evaluate(each, functions) for each in expression.arguments]
    try:
        return functions[expression.name.lower()](*values)
    except DefinitionError:
        raise
    except (TypeError, ValueError, ArithmeticError, LookupError, AttributeError, RecursionError) as error:
        raise DefinitionError(f"{expression.name} failed: {error}") from None


def _member(target: Any, key: Any, optional: bool) -> Any:
    if isinstance(target, Mapping):
        # ADF does not mind the letter case of a property.
        for name, value in target.items():
            if name.lower() == str(key).lower():
                return value
    elif isinstance(target, list) and isinstance(key, int) and 0 <= key < len(target):
        return target[key]
    if optional:
        return None
    remedy = f" {suggest(str(key), target)}" if isinstance(target, Mapping) and target else ""
    raise DefinitionError(f'there is no "{key}" to read here.{remedy}')
