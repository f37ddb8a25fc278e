"""What holds for a trigger that is read from either product's files."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.jobs.findings import Finding
from airflow_lakeflow_triggers.jobs.reading.report import Report
from airflow_lakeflow_triggers.jobs.reading.tree import Map
from airflow_lakeflow_triggers.specs.base import TriggerSpec
from airflow_lakeflow_triggers.specs.clock import ClockTrigger
from airflow_lakeflow_triggers.specs.data import DataTrigger

# After this a schedule drops missed times again, as both products do. Otherwise a cutover that is left in
# the settings would make every later pause, and every job that is added, run a backlog.
_CATCHES_UP_FOR = timedelta(days=7)


def from_cutover[S: TriggerSpec](spec: S, cutover: datetime | None) -> S:
    """Return a trigger that starts where the old product stopped, unless it says where it starts."""
    if cutover is None:
        return spec
    if isinstance(spec, DataTrigger) and spec.since is None:
        return spec.model_copy(update={"since": cutover})
    if (
        isinstance(spec, ClockTrigger)
        and spec.backfill_from is None
        and utc_now() - cutover < _CATCHES_UP_FOR
    ):
        # The old product has run a time that falls on the cutover.
        return spec.model_copy(update={"backfill_from": cutover + timedelta(seconds=1)})
    return spec


def report_doubts(
    spec: TriggerSpec, written: Map, report: Report, names: Mapping[str, str] | None = None
) -> None:
    """
    Warn of each option that is allowed, but that may keep the trigger from ever firing.

    :param names: The file's name for each option that it calls something else.
    """
    for doubt in spec.doubts:
        keys = [(names or {}).get(str(key), key) for key in doubt.keys]
        report.add(Finding("warning", written.at(*keys), str(doubt), field=tuple(keys)))
