"""The triggers in an ARM export, with the template's parameters and variables filled in."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.jobs.adf.expressions import Functions, check, evaluate, parse_expression
from airflow_lakeflow_triggers.jobs.adf.functions import FUNCTIONS
from airflow_lakeflow_triggers.jobs.adf.secrets import REASON_WITHHELD, secure_parameters
from airflow_lakeflow_triggers.jobs.findings import FindingError, Place
from airflow_lakeflow_triggers.jobs.reading.documents import MAX_NODES, TOO_MANY_NODES, parse_map, read_bytes
from airflow_lakeflow_triggers.jobs.reading.report import Report
from airflow_lakeflow_triggers.jobs.reading.tree import Keys, Map


class Template:
    """An ARM template. Parameters come from ``given``, then its parameter file, then its defaults."""

    def __init__(self, document: Map, given: Mapping[str, Any], report: Report) -> None:
        self._document = document
        declared = document.section("parameters")
        self._defaults = {
            name.lower(): each.get("defaultValue") for name, each in declared.items() if isinstance(each, Map)
        }
        self._values: dict[str, Any] = {}
        if file := _parameter_file(document.place.file):
            saved = parse_map(file, read_bytes(file), report.add).section("parameters")
            self._values = {
                name: each["value"]
                for name, each in saved.items()
                if isinstance(each, Map) and "value" in each
            }
        self._values = {name.lower(): value for name, value in {**self._values, **given}.items()}
        self._secure = secure_parameters(document)
        self._secure_at: set[Keys] = set()
        self._steps = 0

    def resources(self, kind: str) -> Iterator[tuple[str, Map]]:
        """Yield the name and the resource of each of the ``triggers`` or ``pipelines``."""
        resources = self._document.sections("resources")
        for resource in [*resources, *(child for each in resources for child in each.sections("resources"))]:
            if str(resource.get("type")).lower().rpartition("/")[2] == kind:
                # The factory's name may be unknown, and only the part after it is wanted.
                name = self.resolve(resource.get("name"), resource.at("name"), lenient=True)
                yield str(name).rpartition("/")[2], resource

    def properties(self, resource: Map) -> tuple[Map, set[Keys]]:
        """Return a trigger's properties, and where in them a secure parameter is used."""
        self._secure_at = set()
        return self.resolve(resource.section("properties"), resource.place), self._secure_at

    def resolve(
        self, value: Any, place: Place, keys: Keys = (), *, lenient: bool = False, trail: tuple[str, ...] = ()
    ) -> Any:
        """Return a value with each ``[expression]`` evaluated."""
        self._steps += 1
        if self._steps > MAX_NODES // 10:
            raise FindingError(place, TOO_MANY_NODES)
        if isinstance(value, Map):
            resolved = value.copy()
            resolved.update(
                {
                    key: self.resolve(each, value.at(key), keys if trail else (*keys, key), trail=trail)
                    for key, each in value.items()
                }
            )
            return resolved
        if isinstance(value, list):
            return [
                self.resolve(each, place, keys if trail else (*keys, index), trail=trail)
                for index, each in enumerate(value)
            ]
        if not (isinstance(value, str) and value.startswith("[") and value.endswith("]")):
            return value
        if value.startswith("[["):
            return value[1:]

        def follow(kind: str, values: Mapping[str, Any], name: str) -> Any:
            if kind == "parameter" and name.lower() in self._secure:
                if lenient:
                    return None
                if "parameters" not in keys[:3] or keys[0] not in ("pipeline", "pipelines"):
                    message = (
                        f'the parameter "{name}" is secure, and Airflow would show it here. Make it a string.'
                    )
                    raise FindingError(place, message, "setting")
                self._secure_at.add(keys)
            # Only what the template itself holds can be an expression.
            is_given = kind == "parameter" and name.lower() in self._values
            found = (self._values if is_given else values).get(name.lower())
            if f"{kind}:{name}" in trail or len(trail) > 20:
                raise FindingError(place, f'the {kind} "{name}" is defined by itself. Correct it.')
            if found is None and not lenient:
                message = f'the {kind} "{name}" has no value. Give it one under variables in lakeflow.yml.'
                raise FindingError(place, message, "setting", ("variables", name, '""'))
            if is_given:
                return found
            return self.resolve(found, place, keys, lenient=lenient, trail=(*trail, f"{kind}:{name}"))

        variables = {name.lower(): each for name, each in self._document.section("variables").items()}
        functions: Functions = {
            **FUNCTIONS,
            "parameters": lambda name: follow("parameter", self._defaults, name),
            "variables": lambda name: follow("variable", variables, name),
            "format": lambda text, *values: _format(text, values),
        }
        try:
            expression = parse_expression(value[1:-1])
            check(expression, functions)
            return evaluate(expression, functions)
        except FindingError:
            raise
        except DefinitionError as error:
            raise FindingError(place, REASON_WITHHELD if keys in self._secure_at else str(error)) from None


def _format(text: str, values: tuple[Any, ...]) -> str:
    for index, value in enumerate(values):
        text = text.replace(f"{{{index}}}", str(value))
    return text


def _parameter_file(template: Path) -> Path | None:
    names = (template.name.replace("Template", "TemplateParameters"), f"{template.stem}.parameters.json")
    return next(
        (file for name in names if name != template.name and (file := template.with_name(name)).is_file()),
        None,
    )
