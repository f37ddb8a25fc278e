"""Which held changes may start a run, and when: pure functions of the spec and the time."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from airflow_lakeflow_triggers.sources.base import Change
from airflow_lakeflow_triggers.sources.markers import marked
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.specs.files import FileArrival
from airflow_lakeflow_triggers.specs.tables import TableUpdate

FASTEST_POLL = timedelta(seconds=5)
SLOWEST_POLL = timedelta(seconds=60)


def complete(
    spec: DataTrigger, held: Sequence[Change], unsettled: Collection[str], *, resuming: bool = False
) -> tuple[Sequence[Change], str | None]:
    """
    Return the held changes that make up a complete batch or, if there are none, what they wait for.

    :param unsettled: Keys that are changing again. A run would read them half-written.
    :param resuming: Whether these are the rest of a backlog that has already been found complete.
    """
    ready = [change for change in held if change.key not in unsettled]
    if not ready:
        return [], "files that are still being written"
    if isinstance(spec, FileArrival):
        if spec.marker and not (ready := marked(ready)):
            return [], f"the marker {spec.marker}"
        files = sum(change.details is not None for change in ready)
        if 0 < files < spec.min_count and not resuming:
            return [], f"{spec.min_count - files} more of {spec.min_count} files"
    if isinstance(spec, TableUpdate) and spec.condition == "ALL_UPDATED" and not resuming:
        updated = {change.details["table"] for change in ready if change.details}
        if missing := [table.label for table in spec.tables if table.label not in updated]:
            return [], f"a commit to {', '.join(missing)}"
    return ready, None


def next_poll(spec: DataTrigger, now: datetime, cost: timedelta, suggested: timedelta | None) -> datetime:
    """Return when to look again: after the set interval, the source's, or ten times what a look takes."""
    if interval := spec.poll_interval or suggested:
        return now + interval
    # On the second, so that watchers wake together: waking costs more than a small look does.
    return (now + min(max(cost * 10, FASTEST_POLL), SLOWEST_POLL)).replace(microsecond=0)


def quiet_at(spec: DataTrigger, last_change: datetime | None) -> datetime | None:
    """Return when a look that finds nothing new would end the quiet period, if there is one."""
    return last_change + spec.quiet_period if last_change and spec.quiet_period else None
