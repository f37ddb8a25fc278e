"""ADF's three kinds of trigger, read into specs."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from airflow_lakeflow_triggers.jobs.findings import FindingError
from airflow_lakeflow_triggers.jobs.plan import JobTrigger
from airflow_lakeflow_triggers.jobs.reading.locations import mapped_folder
from airflow_lakeflow_triggers.jobs.reading.report import Report, validate
from airflow_lakeflow_triggers.jobs.reading.tree import Map
from airflow_lakeflow_triggers.jobs.reading.triggers import report_doubts
from airflow_lakeflow_triggers.jobs.settings import AZURE_ACCOUNT, Settings, longest_prefix
from airflow_lakeflow_triggers.specs.clock import Recurrence
from airflow_lakeflow_triggers.specs.files import FileArrival
from airflow_lakeflow_triggers.specs.windows import TumblingWindow

_WINDOW_FIELDS = {
    "start": "startTime", "size": "interval", "end": "endTime", "delay": "delay",
    "max_concurrency": "maxConcurrency", "depends_on": "dependsOn", "retries": "retryPolicy",
    "retry_delay": "retryPolicy",
}  # fmt: skip
_BLOB_EVENTS = {
    "microsoft.storage.blobcreated": ("created", "modified"),
    "microsoft.storage.blobdeleted": ("deleted",),
}
_BLOB_NAMES = {
    "url": "blobPathBeginsWith", "prefix": "blobPathBeginsWith", "suffix": "blobPathEndsWith",
    "ignore_empty": "ignoreEmptyBlobs",
}  # fmt: skip
_BLOB_FIELDS = ("blobPathBeginsWith", "blobPathEndsWith", "ignoreEmptyBlobs", "events", "scope")


@dataclass(frozen=True)
class TriggerContext:
    """What a trigger is read with."""

    name: str
    settings: Settings
    root: Path
    report: Report


def known_fields(written: Map, names: Iterable[str], report: Report) -> Map:
    """Return an object's fields under their proper names, as ADF does not mind letter case. Warn of the rest."""
    proper = {name.lower(): name for name in names}
    fields = Map(written.place)
    for name, value in written.items():
        fields.put(proper.get(name.lower(), name), value, written.at(name))
    report.unknown_keys(fields, proper.values())
    return fields


def _schedule(fields: Map, around: TriggerContext) -> JobTrigger:
    fields = known_fields(fields, ["recurrence"], around.report)
    written = fields.section("recurrence")
    spec = validate(Recurrence, {"adf": written}, written)
    rule = spec.rule
    if rule.end and rule.end < datetime.now(UTC):
        around.report.note(
            "warning", written.at("endTime"), f"it ended on {rule.end:%Y-%m-%d}, so it will not fire again."
        )
    times = {name: str(value) for name, value in written.items() if name.lower() in ("starttime", "endtime")}
    for name, text in times.items():
        if rule.zone is not UTC and text.strip().upper().endswith("Z"):
            message = (
                f'{name} ends in "Z", so it is read in UTC, though the rest is read in {rule.zone}. '
                'If it is meant as local time, remove the "Z".'
            )
            around.report.note("warning", written.at(name), message)
    return JobTrigger(spec)


def _tumbling(fields: Map, around: TriggerContext) -> JobTrigger:
    fields = known_fields(fields, ["frequency", *_WINDOW_FIELDS.values()], around.report)
    frequency, interval = str(fields.get("frequency")).lower(), fields.get("interval", 1)
    if frequency not in ("minute", "hour", "month"):
        raise FindingError(
            fields.at("frequency"), f'frequency is "{fields.get("frequency")}". Use Minute, Hour or Month.'
        )
    if not str(interval).isdecimal():
        raise FindingError(fields.at("interval"), f'interval is "{interval}". Use a whole number.')
    policy = known_fields(fields.section("retryPolicy"), ("count", "intervalInSeconds"), around.report)
    options: dict[str, Any] = {field: fields.get(name) for field, name in _WINDOW_FIELDS.items()}
    options.update(
        size=f"{interval} {frequency}",
        retries=policy.get("count"),
        retry_delay=policy.get("intervalInSeconds"),
        depends_on=[_dependency(each, around) for each in fields.sections("dependsOn")],
        cutover=around.settings.cutover_of(around.name),
    )
    spec = validate(
        TumblingWindow,
        {key: each for key, each in options.items() if each is not None},
        fields,
        _WINDOW_FIELDS,
    )
    now = datetime.now(UTC)
    if spec.cutover is None and (done := len(spec.due_by(now))):
        message = (
            f"ADF may already have run its {done:,} windows so far. Set cutover in lakeflow.yml to when you stop "
            "the trigger there or, to run them all again, to its start."
        )
        around.report.note("setting", fields.at("startTime"), message, "cutover", f"{now:%Y-%m-%dT%H:%M:00Z}")
        around.report.blocked = True
    return JobTrigger(spec)


def _dependency(written: Map, around: TriggerContext) -> dict[str, Any]:
    written = known_fields(written, ("type", "referenceTrigger", "offset", "size"), around.report)
    upstream = written.section("referenceTrigger").get("referenceName")
    if not upstream and not str(written.get("type")).lower().startswith("self"):
        raise FindingError(
            written.place, "a dependency has no referenceTrigger. Name the trigger that it waits for."
        )
    return {
        "dag_id": upstream and around.settings.dag_id(str(upstream)),
        "offset": written.get("offset"),
        "size": written.get("size"),
    }


def _blob_events(fields: Map, around: TriggerContext) -> JobTrigger:
    fields = known_fields(fields, _BLOB_FIELDS, around.report)
    begins, ends = (str(fields.get(name) or "") for name in _BLOB_FIELDS[:2])
    if not (begins or ends):
        raise FindingError(fields.place, "it has neither blobPathBeginsWith nor blobPathEndsWith. Add one.")
    events = fields.get("events")
    if (
        not isinstance(events, list)
        or not events
        or any(str(each).lower() not in _BLOB_EVENTS for each in events)
    ):
        raise FindingError(
            fields.at("events"), "events must list Microsoft.Storage.BlobCreated, BlobDeleted or both."
        )

    # Paths are /container/blobs/name. A suffix in that form is one whole name.
    if (whole := re.fullmatch(r"/([^/]+)/blobs/(.+)", ends)) and not begins:
        begins, ends = ends, whole[2].rpartition("/")[2]
    start = re.fullmatch(r"/?([^/]*)(?:/(?:blobs(?:/(.*))?)?)?", begins)
    if start is None:
        raise FindingError(
            fields.at("blobPathBeginsWith"),
            f'"{begins}" can match no blob. Write it as /container/blobs/folder/.',
        )
    folder, _, prefix = (start[2] or "").rpartition("/")
    if "/" in ends:
        # Such a suffix may reach above the folder, so both are matched from the container.
        folder, prefix = "", start[2] or ""
    location = "/".join(filter(None, (start[1], folder)))
    options = {
        **_locate(fields, location, around),
        "prefix": prefix,
        "suffix": ends,
        "events": [kind for each in events for kind in _BLOB_EVENTS[each.lower()]],
        "ignore_empty": fields.get("ignoreEmptyBlobs", True),
        "case_sensitive": False,
        "ignore": (),
        "per_file": True,
    }
    spec = validate(FileArrival, options, fields, _BLOB_NAMES)
    report_doubts(spec, fields, around.report, _BLOB_NAMES)
    return JobTrigger(spec, location=location)


def _locate(fields: Map, location: str, around: TriggerContext) -> dict[str, Any]:
    scope = re.search(r"/storageAccounts/([^/]+)", str(fields.get("scope")), re.IGNORECASE)
    if scope is None:
        raise FindingError(
            fields.at("scope"), f'scope is "{fields.get("scope")}". Give a storage account\'s resource id.'
        )
    settings = around.settings
    if not (mapped := longest_prefix(f"{scope[1]}/{location}", settings.locations)):
        message = f'the storage account "{scope[1]}" has no connection. Give it one under locations in lakeflow.yml.'
        raise FindingError(
            fields.at("scope"), message, "setting", ("locations", scope[1], "{conn_id: wasb_default}")
        )
    found = settings.locations[mapped[0]]
    if found.url == AZURE_ACCOUNT and not location:
        message = (
            "it watches every container, and a watcher lists one. "
            "Add blobPathBeginsWith, with a trigger for each."
        )
        raise FindingError(fields.at("blobPathEndsWith"), message, "setting")
    options = mapped_folder(found, mapped[1], settings, around.root)
    return options | {"url": found.url + location} if found.url == AZURE_ACCOUNT else options


READERS: dict[str, Callable[[Map, TriggerContext], JobTrigger]] = {
    "scheduletrigger": _schedule,
    "tumblingwindowtrigger": _tumbling,
    "blobeventstrigger": _blob_events,
}

REFUSED = {
    "customeventstrigger": "Have the Event Grid subscription start a DAG through Airflow's REST API",
    "chainingtrigger": "Schedule a DAG on assets that the earlier pipelines' DAGs update",
    "reruntumblingwindowtrigger": "Use airflow lakeflow rerun",
    "blobtrigger": "Make it a BlobEventsTrigger",
}
"""The other kinds, and what to do instead."""
