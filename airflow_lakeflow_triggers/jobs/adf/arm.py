"""The triggers in an ARM template and in those that it deploys, with parameters and variables filled in."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.jobs.adf.expression_functions import FUNCTIONS, bounded
from airflow_lakeflow_triggers.jobs.adf.expressions import Functions, check, evaluate, parse_expression
from airflow_lakeflow_triggers.jobs.adf.secrets import REASON_WITHHELD, secure_parameters
from airflow_lakeflow_triggers.jobs.findings import FindingError, Place
from airflow_lakeflow_triggers.jobs.reading.budget import Budget
from airflow_lakeflow_triggers.jobs.reading.documents import parse_map, read_bytes
from airflow_lakeflow_triggers.jobs.reading.report import Report
from airflow_lakeflow_triggers.jobs.reading.tree import Keys, Map

_DEEPEST = 20
# An expression takes far longer than a plain value, so it counts as this many.
_EXPRESSION_COST = 30
_LINKED_FILE = re.compile(r"[^/'\"]+\.json", re.IGNORECASE)


@dataclass(frozen=True)
class _Site:
    """
    Where in a resource a value is wanted.

    :param trail: The parameters and variables that have been followed to get here.
    :param lenient: Whether a parameter whose value is not known stands for nothing, and is no fault.
    :param secure_at: Collects the keys at which a secure parameter is used.
    """

    place: Place
    keys: Keys = ()
    trail: tuple[str, ...] = ()
    lenient: bool = False
    secure_at: set[Keys] = field(default_factory=set)

    def below(self, key: str | int, place: Place) -> _Site:
        return replace(self, place=place, keys=self.keys if self.trail else (*self.keys, key))


class Template:
    """
    An ARM template. A parameter's value is in ``given``, or else in ``passed``, or else it is its default.

    :param passed: The entries of its parameter file, or of the deployment by which ``parent`` deploys it.
    """

    def __init__(
        self,
        document: Map,
        given: Mapping[str, Any],
        passed: Map,
        report: Report,
        parent: Template | None = None,
    ) -> None:
        self._document, self._report, self._parent = document, report, parent
        self._given, self._passed = _by_lower_name(given), _by_lower_name(passed)
        self._declared = _by_lower_name(document.section("parameters"))
        self._variables = _by_lower_name(document.section("variables"))
        self._secure = secure_parameters(document)
        self._budget: Budget = parent._budget if parent else Budget()
        self._depth: int = parent._depth + 1 if parent else 0

    def resources(self, kind: str) -> list[Resource]:
        """Return each of the ``triggers`` or ``pipelines`` that it deploys."""
        return [each for each in self._resources if _kind(each.written) == kind]

    @cached_property
    def _resources(self) -> list[Resource]:
        return list(self._deployed_by(self._document))

    def _deployed_by(self, holder: Map) -> Iterator[Resource]:
        for written in _resources_in(holder):
            self._budget.spend(written.place, _EXPRESSION_COST, 0)
            is_wanted = _kind(written) in ("triggers", "deployments")
            if is_wanted and self.resolve(written.get("condition"), _Site(written.at("condition"))) is False:
                continue
            if not written.get("existing"):
                yield Resource(self, written)
            if _kind(written) == "deployments":
                yield from self._nested(written.section("properties"))
            yield from self._deployed_by(written)

    def _nested(self, deployment: Map) -> Iterator[Resource]:
        """Yield the resources of a linked template, or of one that is written in place, as Bicep's modules are."""
        if self._depth >= _DEEPEST:
            raise FindingError(deployment.place, "templates deploy each other in a circle. Remove one link.")
        if "templateLink" in deployment:
            file = _linked_file(deployment)
            if file is None:
                message = "the template that this links to is not beside it. Copy that here."
                self._report.note("invalid", deployment.at("templateLink"), message)
                return
            data = read_bytes(file)
            self._budget.spend(deployment.place, 0, len(data))
            document = parse_map(file, data, self._report.add)
        else:
            document = deployment.section("template")
            if str(deployment.section("expressionEvaluationOptions").get("scope")).lower() != "inner":
                yield from self._deployed_by(document)
                return
        # A setting may stand in for a parameter at any depth, unless the deployment passes one.
        passed = deployment.section("parameters")
        given = {name: value for name, value in self._given.items() if name not in _by_lower_name(passed)}
        yield from Template(document, given, passed, self._report, self)._resources

    def resolve(self, value: Any, site: _Site) -> Any:
        """Return a value with each ``[expression]`` evaluated."""
        self._budget.spend(site.place, 1, len(value) if isinstance(value, str) else 0)
        if isinstance(value, Map):
            resolved = value.copy()
            for key, each in value.items():
                resolved[key] = self.resolve(each, site.below(key, value.at(key)))
            return resolved
        if isinstance(value, list):
            return [self.resolve(each, site.below(index, site.place)) for index, each in enumerate(value)]
        if not (isinstance(value, str) and value.startswith("[") and value.endswith("]")):
            return value
        return value[1:] if value.startswith("[[") else self._evaluate(value[1:-1], site)

    def _evaluate(self, text: str, site: _Site) -> Any:
        functions: Functions = {
            **FUNCTIONS,
            "parameters": partial(self._parameter, site),
            "variables": partial(self._variable, site),
            "format": _format,
        }
        if site.keys[-1:] == ("scope",):
            # Only the account's name is read from a scope. Anywhere else, half an id would be a wrong value.
            functions = {**functions, "resourceid": lambda *parts: "/" + "/".join(parts)}
        try:
            expression = parse_expression(text)
            check(expression, functions)
            value = evaluate(expression, functions)
        except DefinitionError as error:
            if site.lenient and site.trail:
                return None
            if isinstance(error, FindingError):
                raise
            raise FindingError(
                site.place, REASON_WITHHELD if site.keys in site.secure_at else str(error)
            ) from None
        self._budget.spend(site.place, _EXPRESSION_COST, len(str(value)))
        return value

    def _parameter(self, site: _Site, name: str) -> Any:
        key = name.lower()
        if key in self._secure:
            if site.lenient:
                return None
            if "parameters" not in site.keys[:3] or site.keys[0] not in ("pipeline", "pipelines"):
                message = (
                    f'the parameter "{name}" is secure, and Airflow would show it here. Make it a string.'
                )
                raise FindingError(site.place, message, "setting")
            site.secure_at.add(site.keys)
        inner = self._following(site, "parameter", name)
        # Only what a template itself holds can be an expression.
        if self._given.get(key) is not None:
            return self._given[key]
        if key in self._passed:
            entry = self._passed[key]
            # An entry without a value points into a key vault. The default is not what was deployed.
            found = entry.get("value") if isinstance(entry, Map) else None
            found = self._parent.resolve(found, inner) if self._parent else found
        else:
            declared = self._declared.get(key)
            found = self.resolve(declared.get("defaultValue"), inner) if isinstance(declared, Map) else None
        if found is None and not site.lenient:
            message = f'the parameter "{name}" has no value. Give it one under variables in lakeflow.yml.'
            raise FindingError(site.place, message, "setting", ("variables", name, '""'))
        return found

    def _variable(self, site: _Site, name: str) -> Any:
        if name.lower() not in self._variables:
            raise FindingError(site.place, f'the variable "{name}" is not defined. Add it to the template.')
        return self.resolve(self._variables[name.lower()], self._following(site, "variable", name))

    def _following(self, site: _Site, kind: str, name: str) -> _Site:
        step = f"{self._depth} {kind} {name.lower()}"
        if step in site.trail or len(site.trail) > _DEEPEST:
            raise FindingError(site.place, f'the {kind} "{name}" is defined by itself. Correct it.')
        return replace(site, trail=(*site.trail, step))


@dataclass(frozen=True)
class Resource:
    """A resource as it is written, and the template whose parameters it uses."""

    template: Template
    written: Map

    @property
    def name(self) -> str:
        """Its own name. The factory's, which goes before that, may be unknown."""
        place = self.written.at("name")
        full = self.template.resolve(self.written.get("name"), _Site(place, lenient=True))
        name = str(full or "").rpartition("/")[2]
        # If its own part is not known either, this says which parameter lacks a value.
        return name or str(self.template.resolve(self.written.get("name"), _Site(place))).rpartition("/")[2]

    def properties(self) -> tuple[Map, set[Keys]]:
        """Return its properties, and where in them a secure parameter is used."""
        if "copy" in self.written:
            raise FindingError(
                self.written.at("copy"), "a copy loop is not supported. Export the deployed factory."
            )
        site = _Site(self.written.place)
        return self.template.resolve(self.written.section("properties"), site), site.secure_at


def linked_files(template: Map) -> set[Path]:
    """Return the templates beside one that it links to."""
    deployments = [
        each.section("properties") for each in _resources_in(template) if _kind(each) == "deployments"
    ]
    return set(filter(None, map(_linked_file, deployments)))


def _linked_file(deployment: Map) -> Path | None:
    """Return the file that a link names. Its URL is known only at deployment, and is never fetched."""
    link = deployment.section("templateLink")
    names = _LINKED_FILE.findall(str(link.get("relativePath") or link.get("uri")))
    own = deployment.place.file
    files = [folder / name for name in names for folder in (own.parent, own.parent / "linkedTemplates")]
    return next((file for file in files if file.is_file()), None)


def _resources_in(holder: Map) -> list[Map]:
    """Return a template's resources, or a resource's children. Bicep's output keys them by name."""
    if isinstance(holder.get("resources"), Map):
        return [holder["resources"].section(name) for name in holder["resources"]]
    return holder.sections("resources")


def _kind(resource: Map) -> str:
    return str(resource.get("type")).lower().rpartition("/")[2]


def _by_lower_name(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {name.lower(): value for name, value in entries.items()}


def _format(text: str, *values: Any) -> str:
    def fill(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0][0]  # A doubled brace stands for one.
        value = values[int(match[1])]
        return "" if value is None else str(value)

    bounded(text.count("{") * max((len(str(each)) for each in values), default=0))
    return re.sub(r"\{\{|\}\}|\{(\d+)\}", fill, text)
