"""Writes docs/reference from the code: its docstrings, its commands' help and its settings. Run ``make reference``."""

import inspect
import json
import re
from argparse import ArgumentParser
from datetime import timedelta
from importlib import import_module
from textwrap import fill
from typing import Annotated, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from airflow_lakeflow_triggers.calendars.spans import describe_span
from airflow_lakeflow_triggers.cli.definition import get_cli_commands
from airflow_lakeflow_triggers.jobs.reading.settings import SCHEMA_FILE, json_schema
from airflow_lakeflow_triggers.jobs.settings import Section, Settings
from airflow_lakeflow_triggers.provider import get_provider_info
from airflow_lakeflow_triggers.sensors.data import DataSensor
from airflow_lakeflow_triggers.specs.data import DataTrigger
from tests.manual.pages import DOCS

PACKAGE = "airflow_lakeflow_triggers"
MODULES = (PACKAGE, f"{PACKAGE}.sensors", f"{PACKAGE}.operators", f"{PACKAGE}.timetables")
REQUIRED = inspect.Parameter.empty
FIELD = re.compile(r"^:(\w+) (\w+): (.*(?:\n +.*)*)", re.MULTILINE)
NOTICE = "<!-- Written by `make reference`. To change it, edit the code that it describes. -->"


def markdown(text):
    """Return one paragraph of a docstring as one line of Markdown."""
    text = re.sub(r":\w+:`(?:~[\w.]+\.)?([\w.]+)`", r"`\1`", " ".join(text.split()))
    return re.sub(r"(?<!`)\$\{[\w.]+\}", r"`\g<0>`", text.replace("``", "`"))


def paragraph(text):
    return fill(markdown(text), 120, break_long_words=False, break_on_hyphens=False)


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def names(items):
    return ", ".join(f"`{each}`" for each in items)


def shown(default, spell=repr):
    if default is REQUIRED:
        return "required"
    if isinstance(default, timedelta):
        return describe_span(default) if default else "`0`"
    if default in (None, "", (), [], {}):
        return ""
    return names(default) if isinstance(default, tuple) else f"`{spell(default)}`"


def described(meaning, name):
    assert meaning, f"{name} has no description. Give it one in its docstring or its help."
    return markdown(meaning)


def own_docstrings(thing):
    """Return its docstring, and those of its bases in this package, nearest first."""
    lineage = thing.__mro__ if inspect.isclass(thing) else [thing]
    return [inspect.cleandoc(each.__doc__ or "") for each in lineage if each.__module__.startswith(PACKAGE)]


def meanings_in(docstring):
    return {name: text for kind, name, text in FIELD.findall(docstring) if kind == "param"}


def parameters_of(thing):
    """Return the parameters that have names of their own. The rest are passed on to Airflow or to a trigger."""
    if inspect.isclass(thing) and not issubclass(thing, BaseModel):
        _, *parameters = inspect.signature(thing.__init__).parameters.values()
    else:
        parameters = inspect.signature(thing).parameters.values()
    return [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]


def options_of(thing):
    """Return a table of its options, without those that every data trigger has."""
    docstrings = own_docstrings(thing)
    own = meanings_in(docstrings[0])
    meanings = {}
    for docstring in docstrings:
        for name, text in meanings_in(docstring).items():
            meanings.setdefault(name, text)
    parameters = parameters_of(thing)
    if inspect.isclass(thing) and DataTrigger in thing.__mro__[1:]:
        parameters = [
            each for each in parameters if each.name in own or each.name not in DataTrigger.model_fields
        ]
    if not meanings:
        return None
    defaults = {each.name: each.default for each in parameters}
    for name in defaults:
        described(meanings.get(name), f"{thing.__name__}.{name}")
    passed_on = [
        each.name for each in inspect.signature(thing).parameters.values() if each.kind is each.VAR_KEYWORD
    ]
    rows = [
        (f"`{name}`", shown(defaults[name]), markdown(text))
        for name, text in meanings.items()
        if name in defaults
    ]
    rows += [(f"`**{name}`", "", markdown(own[name])) for name in passed_on if name in own]
    return table(("Option", "Default", "Meaning"), rows) if rows else None


def call_of(name, thing):
    """Return how it is called: the arguments that need no name, in their order."""
    parameters = parameters_of(thing)
    positional = [each.name for each in parameters if each.kind is not each.KEYWORD_ONLY]
    has_more = len(inspect.signature(thing).parameters) > len(positional)
    return f"`{name}({', '.join([*positional, '...'] if has_more else positional)})`"


def constructors_of(thing):
    for name, member in vars(thing).items():
        if isinstance(member, classmethod) and name.startswith("from_"):
            method = getattr(thing, name)
            yield paragraph(f"{call_of(f'{thing.__name__}.{name}', method)}: {method.__doc__}")


def entry(name, thing):
    prose = FIELD.sub("", own_docstrings(thing)[0]).strip()
    parts = [f"### {name}", call_of(name, thing), *map(paragraph, prose.split("\n\n"))]
    if inspect.isclass(thing) and issubclass(thing, DataSensor):
        parts.append(paragraph(f"Its options are {names(each.name for each in parameters_of(thing))}."))
    elif not name.endswith("Timetable"):  # A timetable has the options of its trigger.
        parts.append(options_of(thing))
    if templated := getattr(thing, "template_fields", None):
        parts.append(paragraph(f"These may be templates: {names(templated)}."))
    return [*filter(None, parts), *constructors_of(thing)]


def python_page():
    parts = [
        "# Python reference",
        paragraph(
            "This page lists every public name, under the module to import it from. A duration is a number of "
            'seconds, a `timedelta`, or text such as `"15 minutes"`. An empty default means that the option is not set.'
        ),
    ]
    modules = [import_module(each) for each in MODULES]
    index = [
        (f"`{module.__name__}`", ", ".join(f"[{name}](#{name.lower()})" for name in module.__all__))
        for module in modules
    ]
    parts.append(table(("Module", "Names"), index))
    parts += ["## Shared options", "### DataTrigger", "Every [data trigger](../data.md) has these options."]
    parts.append(options_of(DataTrigger))
    parts += [
        "### DataSensor",
        paragraph(
            "Every [data sensor](../data.md#sensors) has these options, those of Airflow's sensors, and most of "
            "its trigger's. Unless it is given `max_changes`, it returns every change."
        ),
        table(
            ("Option", "Meaning"),
            [
                (f"`{name}`", markdown(text))
                for each in own_docstrings(DataSensor)
                for name, text in meanings_in(each).items()
            ],
        ),
    ]
    for module in modules:
        parts.append(f"## {module.__name__}")
        for name in module.__all__:
            parts += entry(name, getattr(module, name))
    return parts


def commands_page():
    [group] = get_cli_commands()
    parts = [
        "# Command reference",
        "A `TIME` is in ISO 8601 form, such as `2027-01-01` or `2027-01-01T06:00+01:00`. Without a zone, it is in UTC.",
    ]
    for command in group.subcommands:
        parser, usage, rows = ArgumentParser(), [], []
        for argument in command.args:
            action = parser.add_argument(*argument.flags, **argument.kwargs)
            value = "" if action.nargs == 0 else action.metavar or action.dest.upper()
            if action.required or not action.option_strings:
                written = " ".join([*action.option_strings[:1], value])
                usage.append(written if action.required else f"[{written}]")
            spelt = f"{', '.join(action.option_strings)} {value}".strip()
            default = shown(REQUIRED if action.required else action.default or None)
            rows.append((f"`{spelt}`", default, described(action.help, f"{command.name} {spelt}")))
        parts += [
            f"## {command.name}",
            f"`{' '.join(['airflow', group.name, command.name, *usage])}`",
            f"{command.help}.",
            table(("Argument", "Default", "Meaning"), rows),
        ]
    return parts


def section_in(annotation):
    """Return the section that a setting holds, if any, and the step that leads to each if it holds several."""
    step = ""
    if get_origin(annotation) is dict:
        step, annotation = ".NAME", get_args(annotation)[1]
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    return (annotation if inspect.isclass(annotation) and issubclass(annotation, Section) else None), step


def setting_rows(section, prefix=""):
    for name, field in section.model_fields.items():
        inner, step = section_in(field.annotation)
        default = None if inner else to_jsonable_python(field.default)
        meaning = field.description or (inner and inner.__doc__)
        yield f"`{prefix}{name}`", shown(default, json.dumps), described(meaning, prefix + name)
        if inner:
            yield from setting_rows(inner, f"{prefix}{name}{step}.")


def settings_page():
    configuration = [
        (f"`[{section}] {name}`", f"`{option['default']}`", described(option["description"], name))
        for section, content in get_provider_info()["config"].items()
        for name, option in content["options"].items()
    ]
    return [
        "# Settings reference",
        "## Airflow's configuration",
        table(("Setting", "Default", "Meaning"), configuration),
        "[Operations](../operations.md) names the settings of Airflow's own that matter too.",
        "## lakeflow.yml",
        paragraph(
            "This file holds the settings of [imported jobs](../jobs.md#settings), and `load_jobs` takes the same "
            "keys. A dot leads to a nested key, and `NAME` stands for a name of your own. Relative paths start from "
            "the file's folder."
        ),
        table(("Key", "Default", "Meaning"), list(setting_rows(Settings))),
    ]


WRITERS = {"python.md": python_page, "commands.md": commands_page, "settings.md": settings_page}


def text_of(name):
    return "\n\n".join([NOTICE, *WRITERS[name]()]) + "\n"


if __name__ == "__main__":
    for page in WRITERS:
        (DOCS / "reference" / page).write_text(text_of(page))
    SCHEMA_FILE.write_text(json.dumps(json_schema(), indent=2) + "\n")
