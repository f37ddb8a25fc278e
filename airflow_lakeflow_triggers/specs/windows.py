"""Specs for tumbling windows and what they depend on."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import MAXYEAR, datetime, timedelta, tzinfo
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, Self

from pydantic import Field, TypeAdapter, field_validator, model_validator

from airflow_lakeflow_triggers.calendars import words
from airflow_lakeflow_triggers.calendars.spans import Months, Span, Window, describe_span, shift
from airflow_lakeflow_triggers.calendars.zones import FIRST_YEAR, exists, find_zone, wall_clock
from airflow_lakeflow_triggers.errors import FieldError
from airflow_lakeflow_triggers.specs.base import (
    Instant,
    InstantLike,
    OneOrMore,
    OneOrMoreLike,
    Spec,
    TriggerSpec,
)
from airflow_lakeflow_triggers.specs.clock import Zone, zone_name
from airflow_lakeflow_triggers.specs.lengths import Duration, DurationLike, Interval, Offset, Size, SpanLike
from airflow_lakeflow_triggers.specs.options import Option, option
from airflow_lakeflow_triggers.windows.grid import Grid

# Month lengths repeat after four years, so this many windows show every case.
_SAMPLE = 48
_SHORTEST_MONTH = timedelta(days=28)
_DATETIME = TypeAdapter(datetime)


class WindowDependency(Spec):
    """
    Makes a window that starts at W wait for every window that overlaps [W + offset, W + offset + size).

    :param dag_id: The window DAG to wait for. By default, the window's own.
    :param offset: By default none or, on the window's own DAG, such that the range ends at W.
    :param size: By default, the waiting window's own size.
    """

    dag_id: str | None = Field(default=None, kw_only=False, min_length=1)
    offset: Option[Offset | None, SpanLike | None] = option(default=None, kw_only=False)
    size: Option[Size | None, SpanLike | None] = option(default=None, kw_only=False)

    def range_for(self, window: Window) -> Window:
        """Return the stretch of time that must have succeeded before this window runs."""
        if self.offset is None and self.dag_id is None:
            start = shift(window.start, self.size, -1) if self.size else window.start - timedelta.resolution
            return Window(start, window.start)
        offset = self.offset or timedelta(0)
        start = shift(window.start, offset)
        if self.size is None:
            # Several days can fall on the last of a shorter month, and each keeps its length there.
            length = window.end - window.start
            return Window(start, start + length if length < _SHORTEST_MONTH else shift(window.end, offset))
        if type(offset) is type(self.size):
            # In one step, or a short month on the way would move the end.
            return Window(start, shift(window.start, offset + self.size))  # type: ignore[operator]
        return Window(start, shift(start, self.size))

    def describe(self) -> str:
        """Name what is waited for."""
        parts = [
            f"{name} {describe_span(span)}"
            for name, span in (("offset", self.offset), ("size", self.size))
            if span
        ]
        return (self.dag_id or "itself") + (f" ({', '.join(parts)})" if parts else "")


class TumblingWindow(TriggerSpec):
    """
    Runs once for every window of time since a start, oldest first.

    :param start: The start of the first window. It may be long past.
    :param size: Seconds, a ``timedelta``, or text like "15 minutes" or "1 month".
    :param end: Only windows that end by this run.
    :param delay: How long after its end a window is due.
    :param max_concurrency: How many windows may execute at once. Waiting ones do not count.
    :param depends_on: What must have succeeded first.
    :param dependency_timeout: How long a window waits for that before it fails.
    :param retries: The default for each task's ``retries``.
    :param retry_delay: The default for each task's ``retry_delay``, where there are retries.
    :param cutover: Windows that end by this were run by another system: they count as done, and do not run.
    :param timezone: Windows of a day or more follow this zone's clock, and a time without a zone is in it.
    """

    start: Option[Instant, InstantLike] = option(kw_only=False)
    size: Option[Size, SpanLike] = option(kw_only=False)
    end: Option[Instant | None, InstantLike | None] = option(default=None, kw_only=False)
    delay: Option[Duration, DurationLike] = option(default=timedelta(0), kw_only=False)
    max_concurrency: int = Field(default=50, ge=1, le=1000, kw_only=False)
    depends_on: Option[OneOrMore[WindowDependency], OneOrMoreLike[WindowDependency]] = option(
        default=(), kw_only=False
    )
    dependency_timeout: Option[Interval, DurationLike] = option(default=timedelta(days=7))
    retries: int = Field(default=0, ge=0)
    retry_delay: Option[Duration, DurationLike] = option(default=timedelta(seconds=30))
    cutover: Option[Instant | None, InstantLike | None] = option(default=None)
    timezone: Option[Zone | None, str | tzinfo | None] = option(default=None)

    @field_validator("size")
    @classmethod
    def _refuse_slivers(cls, size: Span) -> Span:
        if isinstance(size, timedelta) and size < timedelta(seconds=1):
            raise ValueError("a window is at least one second long.")
        return size

    @model_validator(mode="before")
    @classmethod
    def _read_times_in_zone(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.get("timezone") is None:
            return data
        data = dict(data)
        for name in ("start", "end", "cutover"):
            try:
                time, zone = _DATETIME.validate_python(data.get(name)), find_zone(zone_name(data["timezone"]))
            except ValueError:
                continue  # That field's own check says what is wrong.
            if time.tzinfo is None:
                data[name] = time.replace(tzinfo=zone)
                if name == "start" and FIRST_YEAR <= time.year < MAXYEAR and not exists(time, zone):
                    raise FieldError(f"clocks in {zone} skip the start, {time}. Begin on another day.", name)
        return data

    @model_validator(mode="wrap")
    @classmethod
    def _check_zone_of_start(cls, data: Any, build: Callable[[Any], Self]) -> Self:
        spec = build(data)
        if isinstance(data, dict) and spec.timezone is None:
            _refuse_drift(spec.grid, _DATETIME.validate_python(data["start"]))
        return spec

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.end and self.end < self.grid.window(0).end:
            raise ValueError(f"end is before the first window ({self.grid.window(0)}) closes. Move it later.")
        for dependency in self.depends_on:
            for window in map(self.grid.window, range(_SAMPLE) if dependency.dag_id is None else ()):
                needed = self.range_for(dependency, window)
                if needed.end > window.start:
                    raise ValueError(
                        f"the window {window} would wait for {needed}, and so for itself. "
                        "Give a negative offset that is at least as long as the size."
                    )
        return self

    @cached_property
    def grid(self) -> Grid:
        """The windows."""
        return Grid(self.start, self.size, self.end, self.cutover, find_zone(self.timezone or "UTC"))

    @property
    def upstream_ids(self) -> list[str]:
        """The other DAGs that this waits for."""
        return sorted({each.dag_id for each in self.depends_on if each.dag_id})

    @property
    def is_self_dependent(self) -> bool:
        """Whether a window waits for earlier ones of its own DAG."""
        return any(each.dag_id is None for each in self.depends_on)

    def needs(self, window: Window) -> list[tuple[str | None, Window]]:
        """Return each range that must have succeeded before a window runs, with its DAG or ``None`` for this one."""
        return [(each.dag_id, self.range_for(each, window)) for each in self.depends_on]

    def range_for(self, dependency: WindowDependency, window: Window) -> Window:
        """Return the time that one of these windows waits for, with offset and size measured on their clock."""
        if dependency.dag_id is None and dependency.offset is None and dependency.size is None:
            return dependency.range_for(window)
        return self.grid.from_clock(
            dependency.range_for(self.grid.on_clock(self.grid.index_at(window.start)))
        )

    def due_at(self, window: Window) -> datetime:
        """Return when a window may start."""
        return window.end + self.delay

    def due_by(self, moment: datetime) -> range:
        """Return the numbers of the windows that may have started by a moment."""
        return self.grid.closed_by(moment - self.delay)

    def window_of_run(self, logical_date: datetime | None, run_after: datetime) -> Window:
        """Return the window that starts at a run's logical date or, failing that, the last to close before it."""
        moment = logical_date or run_after
        index = self.grid.index_at(moment)
        window = self.grid.window(index)
        return window if window.start == logical_date else self.grid.window(index - 1)

    def describe(self, relation: str = "waiting for") -> str:
        """Say when runs start. ``relation`` leads into the dependencies."""
        start = wall_clock(self.start, self.grid.zone)
        parts = [
            f"Windows of {describe_span(self.size)} from {start:%Y-%m-%d %H:%M:%S} {self.timezone or 'UTC'}"
        ]
        if self.end:
            # The calendar's last hours have no local time east of Greenwich.
            end = wall_clock(self.end, self.grid.zone) if self.end.year < MAXYEAR else self.end
            parts.append(f"until {end:%Y-%m-%d %H:%M:%S}")
        if self.delay:
            parts.append(f"{words.duration(self.delay)} after each closes")
        if self.depends_on:
            parts.append(f"{relation} {words.listing(each.describe() for each in self.depends_on)}")
        return ", ".join(parts)


def _refuse_drift(grid: Grid, start: datetime) -> None:
    """Refuse a start in a zone whose clock the windows would leave, as they are counted in UTC."""
    if start.tzinfo is None or start.tzname() == "UTC":
        return  # As every stored start is, so the scheduler does none of this.
    local = replace(grid, zone=start.tzinfo)
    for month in range(_SAMPLE) if local.follows_clock else ():
        index = grid.index_at(shift(grid.start, Months(month)))
        found, meant = grid.window(index).end, local.window(index).end
        if found != meant and not (grid.end and found > grid.end):
            shown = [f"{wall_clock(each, local.zone):%Y-%m-%d %H:%M}" for each in (found, meant)]
            raise FieldError(
                f"windows are counted in UTC, so one would end at {shown[0]} local time, and not at {shown[1]}. "
                f'To follow the local clock, add timezone="{zone_name(local.zone)}". To keep to UTC, write the '
                f'start as "{grid.start:%Y-%m-%dT%H:%M:%SZ}".',
                "start",
            )


def find_cycle(dag_id: str, upstreams_of: Callable[[str], Iterable[str]]) -> str | None:
    """Describe a cycle among the window DAGs that this one waits for, if there is one."""
    graph: dict[str, Iterable[str]] = {}
    pending = [dag_id]
    while pending:
        if (each := pending.pop()) not in graph:
            graph[each] = list(upstreams_of(each))
            pending += graph[each]
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return f"windows wait for each other in a cycle: {' -> '.join(reversed(error.args[1]))}. Remove one dependency."
    return None
