"""Finds the jobs in a bundle or in loose files, and puts each together from its parts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from airflow_lakeflow_triggers.jobs.bundle.config import Config
from airflow_lakeflow_triggers.jobs.bundle.draft import Draft
from airflow_lakeflow_triggers.jobs.bundle.fields import check_fields
from airflow_lakeflow_triggers.jobs.bundle.file_path import LocalFiles
from airflow_lakeflow_triggers.jobs.bundle.includes import DefinitionFiles, included, is_export
from airflow_lakeflow_triggers.jobs.bundle.interpolation import Interpolator
from airflow_lakeflow_triggers.jobs.bundle.planning import plan_job
from airflow_lakeflow_triggers.jobs.findings import FindingError, Place
from airflow_lakeflow_triggers.jobs.model import TASK_TYPES, as_text
from airflow_lakeflow_triggers.jobs.plan import ProjectEntry
from airflow_lakeflow_triggers.jobs.reading.report import Report
from airflow_lakeflow_triggers.jobs.reading.tree import Map, merge
from airflow_lakeflow_triggers.jobs.settings import Settings, slug

_MERGED_BY = {
    "tasks": "task_key",
    "job_clusters": "job_cluster_key",
    "parameters": "name",
    "environments": "environment_key",
}
_OF_THE_ONE_TASK = (
    "new_cluster", "existing_cluster_id", "libraries", "max_retries", "min_retry_interval_millis", "retry_on_timeout",
)  # fmt: skip


def read_jobs(
    root: Path,
    root_file: Path | None,
    loose: list[Path],
    settings: Settings,
    report: Report,
    only: str | None,
) -> list[ProjectEntry]:
    """Read a bundle and any loose files. With ``only``, read no more than the job with that DAG id needs."""
    of_bundle = [root_file] if root_file else []
    files = DefinitionFiles(of_bundle, report)
    if root_file:
        document = files.document(root_file)
        if document is None:
            return []
        of_bundle += included(document, report)
    files.add([*of_bundle, *loose])
    shared = files.shared(set(of_bundle))
    if shared is None:
        # Without that file's targets or variables, the other jobs could run with the wrong values.
        return []
    config = Config(root, files, shared, settings, report, loose=root_file is None)
    if only is None:
        _check_bundle(files, root_file, config, settings, report)

    def read(word: str) -> list[ProjectEntry]:
        found = [*_bundled(config, settings, word), *_exported(files, config, settings, word)]
        return [
            entry()
            for key, entry in found
            if only in (None, settings.dag_id(key)) and not settings.of_job(key).skip
        ]

    if only is None:
        return read("")
    named = (key for key, each in settings.jobs.items() if each.dag_id == only)
    return read(next(named, only.removeprefix(settings.dag_id_prefix))) or read("")


def _check_bundle(
    files: DefinitionFiles, root_file: Path | None, config: Config, settings: Settings, report: Report
) -> None:
    for document in files.mentioning():
        if is_export(document):
            if "jobs" in document and (mark := _page_mark(document)):
                message = "this is one page of a list, and the other jobs are not loaded. Export those too"
                report.note("warning", document.at(mark), f'{message}, and remove "{mark}".')
            continue
        check_fields(document, report)
        if "include" in document and document.place.file != root_file:
            report.note(
                "warning", document.at("include"), "only the root file can include others. Move this there."
            )
        for holder in (document, document.get("experimental")):
            if isinstance(holder, Map) and "python" in holder:
                message = (
                    "jobs that Python code defines are not loaded, and its changes to others are not made. "
                    'Deploy them, and load what "databricks jobs get" prints.'
                )
                report.note("warning", holder.at("python"), message)
    for name in settings.variables:
        if root_file and name not in (config.declared or ()):
            report.note(
                "warning",
                Place(root_file),
                f'the variable "{name}" is set, but not declared. Check its name.',
            )


def _bundled(config: Config, settings: Settings, word: str) -> Iterator[tuple[str, partial[ProjectEntry]]]:
    holders: dict[str, list[Map]] = defaultdict(list)
    for key, holder in config.definitions("jobs", word):
        holders[key].append(holder)
    overrides = config.overrides("jobs")
    for key in {**holders, **{key: None for holder in overrides for key in holder}}:
        changed = [each for each in overrides if key in each]
        yield key, partial(_read_bundled, key, holders[key], changed, config, settings)


def _read_bundled(
    key: str, holders: list[Map], overrides: list[Map], config: Config, settings: Settings
) -> ProjectEntry:
    entry = ProjectEntry(key, settings.dag_id(key), (holders or overrides)[0].at(key))
    report = Report(entry.findings, key)
    with report.catching():
        if len(holders) > 1:
            raise FindingError(
                holders[1].at(key), f"{entry.place.file} has a job with this key too. Rename one."
            )
        parts = [holder.section(key) for holder in (*holders, *overrides)]
        written = _with_presets(_combine(parts, entry.place), config.presets)
        interpolator = Interpolator(
            config.lookup, config.budget, LocalFiles(key, written, config, settings, report)
        )
        job = interpolator.resolve(written, entry.place)
        draft = Draft(entry, job, report, settings, config, interpolator.gaps)
        plan_job(replace(draft, pause_by_default=config.presets.get("trigger_pause_status") == "PAUSED"))
    return entry


def _combine(parts: list[Map], place: Place) -> Map:
    job = merge(parts)
    job.place = place
    for name, identity in _MERGED_BY.items():
        items = job.get(name)
        if isinstance(items, list) and all(isinstance(each, Map) and identity in each for each in items):
            groups: dict[str, list[Map]] = defaultdict(list)
            for item in items:
                groups[str(as_text(item[identity]))].append(item)
            job[name] = [merge(group) if len(group) > 1 else group[0] for group in groups.values()]
    return job


def _with_presets(job: Map, presets: Map) -> Map:
    if prefix := presets.get("name_prefix"):
        job.put("name", f"{prefix}{job.get('name') or 'Untitled'}")
    if presets.get("tags"):
        job.put("tags", merge([presets.section("tags"), job.section("tags")]))
    if job.get("max_concurrent_runs") is None and presets.get("jobs_max_concurrent_runs"):
        job.put("max_concurrent_runs", presets["jobs_max_concurrent_runs"])
    return job


def _page_mark(reply: Map) -> str | None:
    """Return the key by which a reply of the Jobs API says that it is not complete."""
    return next((key for key in ("has_more", "next_page_token") if reply.get(key)), None)


def _exported(
    files: DefinitionFiles, config: Config, settings: Settings, word: str
) -> Iterator[tuple[str, partial[ProjectEntry]]]:
    """Yield the jobs of files that hold one job, a ``jobs get`` reply or a ``jobs list`` reply."""
    for document in filter(is_export, files.mentioning(word)):
        listed = document.get("jobs")
        if isinstance(listed, Map):
            continue
        for export in listed if isinstance(listed, list) else [document]:
            if isinstance(export, Map):
                job = export["settings"] if isinstance(export.get("settings"), Map) else export
                key = slug(str(job.get("name") or export.place.file.stem))
                yield key, partial(_read_export, key, job, export, config, settings)


def _read_export(key: str, written: Map, export: Map, config: Config, settings: Settings) -> ProjectEntry:
    entry = ProjectEntry(key, settings.dag_id(key), written.place)
    report = Report(entry.findings, key)
    with report.catching():
        if mark := _page_mark(export):
            message = "this is one page of the job, so tasks or parameters are missing. Add the other pages"
            raise FindingError(export.at(mark), f'{message}, and remove "{mark}".')
        written = _with_tasks(written, key)
        interpolator = Interpolator(
            config.lookup, config.budget, LocalFiles(key, written, config, settings, report)
        )
        job = interpolator.resolve(written, entry.place)
        job.pop("job_id", None)
        # Unlike a bundle, the API queues only if asked.
        job.put("queue", job.get("queue", {"enabled": False}))
        # The API gives back whom a job runs as beside its settings. A service principal's name is not an address.
        identity = export.get("run_as_user_name")
        if identity and "run_as" not in job:
            run_as = Map(export.at("run_as_user_name"))
            run_as.put("user_name" if "@" in str(identity) else "service_principal_name", identity)
            job.put("run_as", run_as, run_as.place)
        deployed_id = str(export["job_id"]) if export.get("job_id") else None
        plan_job(
            Draft(
                entry,
                job,
                report,
                settings,
                config,
                interpolator.gaps,
                deployed_id=deployed_id,
                exported=True,
            )
        )
    return entry


def _with_tasks(written: Map, key: str) -> Map:
    """Give a job of the Jobs API 2.0, whose one task is at its top level, the list that later versions have."""
    if "tasks" in written or TASK_TYPES.isdisjoint(written):
        return written
    job, task = written.copy(), Map(written.place)
    task.put("task_key", key.replace(".", "_")[:100])
    for name in written:
        if name in TASK_TYPES or name in _OF_THE_ONE_TASK:
            task.put(name, job.pop(name), written.at(name))
    job.put("tasks", [task])
    return job
