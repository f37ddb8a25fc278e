"""Makes each ADF trigger a job, with one task for each pipeline that it starts."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.jobs.adf.arm import Resource, Template, linked_files
from airflow_lakeflow_triggers.jobs.adf.bindings import AdfFiring, check_binding
from airflow_lakeflow_triggers.jobs.adf.parameter_files import saved_parameters
from airflow_lakeflow_triggers.jobs.adf.secrets import REASON_WITHHELD, Secrets, pipeline_files, pipeline_in
from airflow_lakeflow_triggers.jobs.adf.triggers import READERS, REFUSED, TriggerContext, known_fields
from airflow_lakeflow_triggers.jobs.findings import Finding, FindingError, Place
from airflow_lakeflow_triggers.jobs.model import Job, Task
from airflow_lakeflow_triggers.jobs.plan import JobTrigger, Plan, ProjectEntry, Step
from airflow_lakeflow_triggers.jobs.reading.documents import parse_map, read_bytes
from airflow_lakeflow_triggers.jobs.reading.report import Report, validate
from airflow_lakeflow_triggers.jobs.reading.settings import absolute
from airflow_lakeflow_triggers.jobs.reading.tree import Keys, Map
from airflow_lakeflow_triggers.jobs.reading.triggers import from_cutover
from airflow_lakeflow_triggers.jobs.settings import Settings, slug
from airflow_lakeflow_triggers.jobs.task_types import ADF, DAG
from airflow_lakeflow_triggers.specs.base import suggest
from airflow_lakeflow_triggers.specs.windows import TumblingWindow

# ADF starts a trigger's runs without limit. This is Airflow's own default.
_CONCURRENT_RUNS = 16
_STATES = ("Started", "Stopped", "Disabled")
_PROPERTIES = (
    "type",
    "typeProperties",
    "pipeline",
    "pipelines",
    "runtimeState",
    "description",
    "annotations",
)


def read_factory(
    root: Path, files: list[Path], settings: Settings, report: Report, only: str | None
) -> list[ProjectEntry]:
    """Read the triggers in some files. With ``only``, read no more than the DAG with that id needs."""
    named = [file for file in files if settings.dag_id(file.stem) == only]
    documents, linked = [], set()
    for file in named or files:
        with report.catching():
            documents.append(parse_map(file, read_bytes(file), report.add))
            linked |= linked_files(documents[-1]) - {file}
    entries, files_near = [], cache(pipeline_files)
    # A linked template is read through the one that passes it its parameters.
    for document in [each for each in documents if each.place.file not in linked] or documents:
        with report.catching():
            if "resources" in document:
                found = _triggers_of_template(document, root, settings, report)
            else:
                found = _trigger_of_file(document, files_near)
            for name, place, read in found:
                if only in (None, settings.dag_id(name)) and not settings.of_job(name).skip:
                    entry = ProjectEntry(name, settings.dag_id(name), place, from_adf=True)
                    around = TriggerContext(name, settings, root, Report(entry.findings, name))
                    with around.report.catching():
                        _plan(entry, *read(), around)
                    entries.append(entry)
    return entries


class _Written(NamedTuple):
    """A trigger in a file. ``read`` gives its properties, or raises a finding that is about it alone."""

    name: str
    place: Place
    read: Callable[[], tuple[Map, Secrets]]


def _triggers_of_template(
    document: Map, root: Path, settings: Settings, report: Report
) -> Iterator[_Written]:
    chosen = Path(absolute(settings.parameter_file, root)) if settings.parameter_file else None
    template = Template(document, settings.variables, saved_parameters(document, chosen, report), report)
    pipelines = cache(lambda: {each.name.lower(): each.written for each in template.resources("pipelines")})

    def read(resource: Resource) -> tuple[Map, Secrets]:
        properties, secure_at = resource.properties()
        return properties, Secrets(secure_at, lambda name: pipelines().get(name))

    for resource in template.resources("triggers"):
        yield _Written(resource.name, resource.written.place, partial(read, resource))


def _trigger_of_file(document: Map, files_near: Callable[[Path], dict[str, Path]]) -> Iterator[_Written]:
    """Yield a file's trigger, unless it holds a pipeline or a template's parameters."""
    file = document.place.file
    if "properties" in document and "activities" not in document.section("properties"):
        secrets = Secrets(set(), lambda name: pipeline_in(files_near(file.parent).get(name)))
        name = str(document.get("name") or file.stem)
        yield _Written(name, document.place, lambda: (document.section("properties"), secrets))
    elif "properties" not in document and "parameters" not in document:
        message = 'it has no "properties", so it is not a trigger. Export it again, or move it.'
        raise FindingError(document.place, message)


def _is_stopped(properties: Map) -> bool:
    state = str(properties.get("runtimeState") or "Started")
    if state.title() not in _STATES:
        message = f'runtimeState is "{state}". {suggest(state, _STATES)}'
        raise FindingError(properties.at("runtimeState"), message, field=("runtimeState",))
    return state.title() != "Started"


def _plan(entry: ProjectEntry, properties: Map, secrets: Secrets, around: TriggerContext) -> None:
    report, settings = around.report, around.settings
    properties = known_fields(properties, _PROPERTIES, report)
    kind = str(properties.get("type"))
    attached = properties.sections("pipelines")
    if not attached and properties.get("pipeline"):
        attached = [properties.section("pipeline")]
    attached = [known_fields(each, ("pipelineReference", "parameters"), report) for each in attached]
    names = [str(each.section("pipelineReference").get("referenceName") or "") for each in attached]
    entry.tasks = _task_keys(names)
    if kind.lower() in REFUSED:
        message = f"a {kind} is not supported. {REFUSED[kind.lower()]}, and set skip for this trigger in lakeflow.yml."
        raise FindingError(properties.at("type"), message, "setting", ("jobs", entry.key, "skip", "true"))
    if kind.lower() not in READERS:
        known = ("ScheduleTrigger", "TumblingWindowTrigger", "BlobEventsTrigger")
        raise FindingError(
            properties.at("type"), f'"{kind}" is not a type of trigger. {suggest(kind, known)}'
        )
    read = partial(READERS[kind.lower()], properties.section("typeProperties"))
    if not attached:
        # One that starts nothing needs no settings, and can do no harm.
        with suppress(FindingError):
            entry.triggers = [read(replace(around, report=Report([])))]
        report.note("warning", entry.place, "it has no pipeline, so it gets no DAG.")
        return
    with report.catching():
        trigger = read(around)
        entry.triggers = [replace(trigger, spec=from_cutover(trigger.spec, settings.cutover_of(entry.key)))]

    tasks, secret_ones = [], []
    for index, (key, name, reference) in enumerate(zip(entry.tasks, names, attached, strict=True)):
        if not name:
            raise FindingError(reference.place, "a pipeline has no pipelineReference.referenceName. Add it.")
        parameters = reference.section("parameters")
        at: Keys = ("pipelines", index) if properties.get("pipelines") else ("pipeline",)
        secret_ones.append(partial(secrets.passed, at, name, parameters))
        _check_parameters(parameters, secret_ones[-1], kind, entry.triggers, around)
        body = {"name": name, "parameters": parameters}
        tasks.append({"task_key": key, "adf_pipeline_task": body})
    annotations = properties.get("annotations")
    written = {
        "name": entry.key,
        "description": properties.get("description"),
        "tags": dict.fromkeys(map(str, annotations), "") if isinstance(annotations, list) else {},
        "max_concurrent_runs": _CONCURRENT_RUNS,
        "tasks": tasks,
    }
    job = validate(Job, written, properties)
    steps = {
        task.task_key: _step(task, reference, secret, around)
        for task, reference, secret in zip(job.tasks, attached, secret_ones, strict=True)
    }
    paused = _is_stopped(properties)
    if not report.blocked:
        triggers = () if settings.of_job(entry.key).manual else tuple(entry.triggers)
        entry.plan = Plan(entry.key, entry.dag_id, job, settings, around.root, triggers, paused, steps)


def _task_keys(pipelines: list[str]) -> list[str]:
    """Name a task for each pipeline. A trigger may start the same one twice."""
    seen: Counter[str] = Counter()
    keys = []
    for key in (slug(name).replace(".", "_")[:90] for name in pipelines):
        seen[key] += 1
        keys.append(key if seen[key] == 1 else f"{key}__{seen[key]}")
    return keys


def _check_parameters(
    parameters: Map,
    secret: Callable[[], list[str]],
    kind: str,
    triggers: list[JobTrigger],
    around: TriggerContext,
) -> None:
    now = datetime.now(UTC)
    spec = triggers[0].spec if triggers else None
    window = spec.grid.window(0) if isinstance(spec, TumblingWindow) else None
    blob = "container/folder/file.csv" if kind.lower() == "blobeventstrigger" else None
    for name, value in parameters.items() if spec or blob else ():
        try:
            check_binding(value, AdfFiring(around.name, now, now, now, window, blob))
        except DefinitionError as error:
            reason = REASON_WITHHELD if name in secret() else error
            around.report.note("invalid", parameters.at(name), f'the parameter "{name}": {reason}')


def _step(task: Task, reference: Map, secret: Callable[[], list[str]], around: TriggerContext) -> Step:
    assert task.adf_pipeline_task is not None
    name, settings = task.adf_pipeline_task.name, around.settings
    now = settings.pipelines.get(name) or settings.pipelines.get("*")
    if now is None:
        message = (
            f'what the pipeline "{name}" is now is not known. Say adf, '
            f"{{dag: ID}} or {{job: KEY}} under pipelines in lakeflow.yml."
        )
        problem = Finding("setting", reference.place, message, around.name, ("pipelines", name, "adf"))
    elif now.adf:
        return Step(task, ADF, name)
    elif names := secret():
        message = (
            f'the pipeline "{name}" is passed a secret in "{names[0]}", '
            "which a DAG run would show. Remove it, and use an Airflow connection."
        )
        problem = Finding("setting", reference.at("parameters"), message, around.name)
    else:
        return Step(task, DAG, now.dag or settings.dag_id(str(now.job)))
    around.report.add(problem)
    return Step(task, ADF, problem=str(problem))
