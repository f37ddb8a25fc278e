"""A job's ``schedule``, ``trigger``, ``triggers`` and ``continuous``, read into specs."""

from collections.abc import Callable, Iterator
from typing import Any

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.jobs.bundle.batch_sizes import lists_changes
from airflow_lakeflow_triggers.jobs.bundle.draft import Draft
from airflow_lakeflow_triggers.jobs.bundle.job_conditions import query_options, upstream_options
from airflow_lakeflow_triggers.jobs.findings import FindingError
from airflow_lakeflow_triggers.jobs.model import as_text
from airflow_lakeflow_triggers.jobs.plan import JobTrigger
from airflow_lakeflow_triggers.jobs.reading.locations import locate_folder, locate_table
from airflow_lakeflow_triggers.jobs.reading.report import validate
from airflow_lakeflow_triggers.jobs.reading.tree import Map
from airflow_lakeflow_triggers.jobs.reading.triggers import from_cutover, report_doubts
from airflow_lakeflow_triggers.specs.base import TriggerSpec, suggest
from airflow_lakeflow_triggers.specs.clock import Continuous, Cron, Periodic, Recurrence
from airflow_lakeflow_triggers.specs.completions import JobCompletion
from airflow_lakeflow_triggers.specs.files import FileArrival
from airflow_lakeflow_triggers.specs.mixes import check_mix
from airflow_lakeflow_triggers.specs.models import ModelUpdate
from airflow_lakeflow_triggers.specs.sql import SqlChange
from airflow_lakeflow_triggers.specs.sql_condition import SqlCondition
from airflow_lakeflow_triggers.specs.tables import TableUpdate
from airflow_lakeflow_triggers.specs.windows import TumblingWindow

# The file's name for each field of a spec that Databricks calls something else.
_NAMES = {
    "expression": "quartz_cron_expression",
    "timezone": "timezone_id",
    "cooldown": "min_time_between_triggers_seconds",
    "quiet_period": "wait_after_last_change_seconds",
    "tables": "table_names",
    "model": "securable_name",
    "status": "if_status",
    "query_id": "sql_query_id",
}
_FIELDS = {written: field for field, written in _NAMES.items()}
_BESIDE = ("pause_status", "overrides", "sql_condition")


def read_triggers(draft: Draft) -> tuple[list[JobTrigger], bool]:
    """Return a job's triggers, and whether it starts paused. A paused trigger beside live ones is left out."""
    found: list[tuple[JobTrigger, bool]] = []
    for kind, body, holder in _written(draft):
        status = str(holder.get("pause_status", body.get("pause_status", ""))).upper()
        if status not in ("", "PAUSED", "UNPAUSED"):
            raise FindingError(holder.at("pause_status"), "pause_status must be PAUSED or UNPAUSED.")
        draft.report.unknown_keys(holder.section("overrides"), ["job_parameters"])
        overrides = holder.section("overrides").section("job_parameters")
        location = str(body.get("url")) if kind == "file_arrival" else None
        spec = _READERS[kind](body, draft)
        report_doubts(spec, body, draft.report)
        trigger = JobTrigger(
            from_cutover(spec, draft.settings.cutover_of(draft.entry.key)),
            {name: str(as_text(value)) for name, value in overrides.items()},
            location,
            None if kind == "sql_condition" else _condition_beside(spec, body, holder, draft),
        )
        found.append((trigger, status == "PAUSED" or (not status and draft.pause_by_default)))
    live = [trigger for trigger, paused in found if not paused]
    triggers = live or [trigger for trigger, _ in found]
    try:
        check_mix([trigger.spec for trigger in triggers])
    except DefinitionError as error:
        raise FindingError(draft.node.at("triggers"), str(error)) from None
    return triggers, bool(found) and not live


def _written(draft: Draft) -> Iterator[tuple[str, Map, Map]]:
    """Yield each trigger's kind, its own fields, and the mapping that holds its pause status."""
    node = draft.node
    others = [key for key in ("schedule", "trigger", "continuous") if key in node]
    if others and node.get("triggers"):
        raise FindingError(
            node.at(others[0]), f'"{others[0]}" cannot stand beside "triggers". Move it into the list.'
        )
    for kind in ("schedule", "continuous"):
        if kind in node:
            yield kind, node.section(kind), node.section(kind)
    holders = [node.section("trigger")] if node.get("trigger") else node.sections("triggers")
    for holder in holders:
        kinds = [key for key in holder if key in _READERS and key != "sql_condition"]
        if not kinds and "sql_condition" in holder and holder.keys() <= set(_BESIDE):
            kinds = ["sql_condition"]
        if len(kinds) > 1:
            raise FindingError(
                holder.at(kinds[1]),
                f'a trigger has one kind, not {" and ".join(kinds)}. List them under "triggers".',
            )
        if not kinds:
            guess = next((key for key in holder if key not in _BESIDE), "")
            raise FindingError(
                holder.at(guess), f'"{guess}" is not a kind of trigger. {suggest(guess, _READERS)}'
            )
        draft.report.unknown_keys(holder, [*kinds, *_BESIDE])
        yield kinds[0], holder.section(kinds[0]), holder


def _options(kind: type[TriggerSpec], body: Map, draft: Draft, *ignored: str) -> dict[str, Any]:
    """Return a trigger's fields by the spec's names, and warn of the rest."""
    known = [*(_NAMES.get(name, name) for name in kind.model_fields), *_BESIDE, *ignored]
    draft.report.unknown_keys(body, known + [name for name in body if name in kind.model_fields])
    renamed = {_FIELDS.get(key, key): value for key, value in body.items()}
    return {name: value for name, value in renamed.items() if name in kind.model_fields}


def _build[S: TriggerSpec](kind: type[S], options: dict[str, Any], body: Map) -> S:
    return validate(kind, options, body, {field: name for field, name in _NAMES.items() if field not in body})


def _data_options(kind: type[TriggerSpec], body: Map, draft: Draft) -> dict[str, Any]:
    """As in Lakeflow, a run takes any backlog, unless the job bounds it or asks for the list."""
    options = _options(kind, body, draft)
    listed = lists_changes(draft.node)
    bounded = any(options.get(name) for name in ("max_changes", "max_characters", "per_file"))
    return {"coalesce": not (listed or bounded), **options}


def _schedule(body: Map, draft: Draft) -> TriggerSpec:
    if "repeat_interval" in body:
        return _build(Recurrence, _options(Recurrence, body, draft), body)
    cron = _build(Cron, _options(Cron, body, draft), body)
    if "timezone_id" not in body:
        draft.report.note(
            "warning", body.place, "timezone_id is missing, so the schedule is read in UTC. Add it."
        )
    return cron


def _continuous(body: Map, draft: Draft) -> TriggerSpec:
    if "maintenance_window" in body:
        draft.report.note(
            "warning", body.at("maintenance_window"), "the job keeps running in its maintenance window."
        )
    cutover = draft.settings.cutover_of(draft.entry.key)
    if cutover and cutover > utc_now():
        draft.report.note(
            "warning", body.place, "a continuous job does not wait for the cutover. Unpause it then."
        )
    if body.get("task_retry_mode") == "ON_FAILURE":
        draft.node.put("max_retries", draft.node.get("max_retries", 3))
    return _build(
        Continuous, _options(Continuous, body, draft, "task_retry_mode", "maintenance_window"), body
    )


def _periodic(body: Map, draft: Draft) -> TriggerSpec:
    if "unit" not in body:
        raise FindingError(body.place, "unit is missing. Add MINUTES, HOURS, DAYS or WEEKS.")
    return _build(Periodic, {"key": draft.entry.dag_id, **_options(Periodic, body, draft)}, body)


def _file_arrival(body: Map, draft: Draft) -> TriggerSpec:
    options = _data_options(FileArrival, body, draft)
    if isinstance(url := options.get("url"), str):
        options = {
            **options,
            **locate_folder(url, body.at("url"), draft.settings, draft.config.root, options),
        }
    return _build(FileArrival, options, body)


def _table_update(body: Map, draft: Draft) -> TriggerSpec:
    options = _data_options(TableUpdate, body, draft)
    names = options.get("tables")
    if isinstance(names, list):
        options["tables"], unknown = [], []
        for name in names:
            try:
                options["tables"].append(
                    locate_table(str(name), body.at("table_names"), draft.settings, draft.config.root)
                )
            except FindingError as error:
                unknown.append(error)
        draft.report.raise_all(unknown)
        if len(names) > 1 and "condition" not in options:
            message = "with no condition, a run waits for all the tables. Write ALL_UPDATED or ANY_UPDATED."
            draft.report.note("warning", body.at("table_names"), message)
    return _build(TableUpdate, options, body)


def _model(body: Map, draft: Draft) -> TriggerSpec:
    connections = draft.settings.connections
    options = {
        "conn_id": connections.mlflow or connections.databricks,
        **_data_options(ModelUpdate, body, draft),
    }
    if not options["conn_id"]:
        message = "the model registry is not known. Set connections.mlflow in lakeflow.yml."
        raise FindingError(body.place, message, "setting", ("connections", "mlflow", "mlflow_default"))
    return _build(ModelUpdate, options, body)


def _sql_change(body: Map, draft: Draft) -> TriggerSpec:
    return _build(
        SqlChange, {"conn_id": draft.settings.connections.sql, **_data_options(SqlChange, body, draft)}, body
    )


def _job_completion(body: Map, draft: Draft) -> TriggerSpec:
    written = _options(JobCompletion, body, draft, "jobs")
    return _build(JobCompletion, {**upstream_options(body, draft), **written}, body)


def _sql_condition(body: Map, draft: Draft) -> SqlCondition:
    written = _options(SqlCondition, body, draft, "file")
    # Whether these two are used depends on the connection.
    own = {name: value for name, value in written.items() if name not in ("query_id", "warehouse_id")}
    return _build(SqlCondition, {**query_options(body, draft), **own}, body)


def _condition_beside(spec: TriggerSpec, body: Map, holder: Map, draft: Draft) -> SqlCondition | None:
    owner = holder if "sql_condition" in holder else body
    if "sql_condition" not in owner:
        return None
    if isinstance(spec, Continuous | TumblingWindow):
        message = "sql_condition cannot hold back a continuous job or a window. Check it in a first task."
        raise FindingError(owner.at("sql_condition"), message)
    return _sql_condition(owner.section("sql_condition"), draft)


def _tumbling_window(body: Map, draft: Draft) -> TriggerSpec:
    options = _options(TumblingWindow, body, draft)
    # Databricks has run none of these windows, so the project's cutover is not about them.
    options.setdefault("cutover", draft.settings.of_job(draft.entry.key).cutover)
    needs = []
    for written in body.sections("depends_on"):
        need = {key: value for key, value in written.items() if key != "job"}
        if written.get("job") not in (None, draft.entry.key):
            need["dag_id"] = draft.settings.dag_id(str(written["job"]))
        needs.append(need)
    return _build(TumblingWindow, {**options, "depends_on": needs}, body)


_READERS: dict[str, Callable[[Map, Draft], TriggerSpec]] = {
    "schedule": _schedule,
    "continuous": _continuous,
    "periodic": _periodic,
    "file_arrival": _file_arrival,
    "table_update": _table_update,
    "model": _model,
    "job_completion": _job_completion,
    "sql_change": _sql_change,
    "sql_condition": _sql_condition,
    "tumbling_window": _tumbling_window,
}
