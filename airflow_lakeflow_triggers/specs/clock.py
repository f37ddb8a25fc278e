"""Specs for triggers that go by the clock."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from hashlib import sha256
from typing import Annotated, Any, Self, TypedDict, Unpack

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from airflow_lakeflow_triggers.calendars import words
from airflow_lakeflow_triggers.calendars.adf import parse_adf, parse_time
from airflow_lakeflow_triggers.calendars.oracle import parse_oracle
from airflow_lakeflow_triggers.calendars.quartz import parse_quartz
from airflow_lakeflow_triggers.calendars.recurrence import Rule
from airflow_lakeflow_triggers.calendars.zones import find_zone
from airflow_lakeflow_triggers.specs.base import Instant, InstantLike, TriggerSpec
from airflow_lakeflow_triggers.specs.lengths import DurationLike, Interval
from airflow_lakeflow_triggers.specs.options import Option, option

CLOSEST_RUNS = timedelta(seconds=10)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_OFFSET = re.compile(r"[T ][\d:.,]+([+-][\d:]+)$")


def zone_name(zone: Any) -> Any:
    """Return the name of a zone that is given as an object or by its name."""
    return (
        zone
        if isinstance(zone, str)
        else getattr(zone, "key", None) or getattr(zone, "name", None) or str(zone)
    )


def _known_zone(name: str) -> str:
    find_zone(name)
    return name


Zone = Annotated[str, BeforeValidator(zone_name), AfterValidator(_known_zone)]
"""A time zone, or its IANA, Windows or Java name."""


class ClockOptions(TypedDict, total=False):
    """The option of :class:`ClockTrigger`, for functions that pass it on."""

    backfill_from: InstantLike | None


class OracleOptions(ClockOptions, total=False):
    """The options of :class:`Recurrence` that go with a repeat interval."""

    end: InstantLike | None
    timezone: str | tzinfo


class ClockTrigger(TriggerSpec):
    """
    Starts runs at set times. Times missed while the DAG is paused are dropped.

    :param backfill_from: Instead, run every time since this moment, oldest first.
    """

    backfill_from: Option[Instant | None, InstantLike | None] = option(default=None)

    def next_after(self, moment: datetime) -> datetime | None:
        """Return the first time later than ``moment``, or ``None`` if there are no more."""
        raise NotImplementedError

    def times_after(self, moment: datetime) -> Iterator[datetime]:
        """Yield the times at which runs start: those at least 10 seconds apart."""
        while time := self.next_after(moment):
            yield time
            moment = time + CLOSEST_RUNS - timedelta.resolution


class Cron(ClockTrigger):
    """
    Starts runs on a Quartz cron expression.

    :param expression: Second, minute, hour, day of the month, month, day of the week and an optional year.
    :param timezone: The zone whose clocks the expression reads.
    """

    expression: str = Field(kw_only=False)
    timezone: Option[Zone, str | tzinfo] = option(default="UTC", kw_only=False)

    @field_validator("expression")
    @classmethod
    def _parse(cls, expression: str) -> str:
        parse_quartz(expression)
        return expression

    def next_after(self, moment: datetime) -> datetime | None:
        return parse_quartz(self.expression).next_after(moment, find_zone(self.timezone))

    def describe(self) -> str:
        return f"{parse_quartz(self.expression).describe()} ({self.timezone})"


class Periodic(ClockTrigger):
    """
    Starts runs a fixed time apart, at a phase that depends only on ``key``, so jobs are spread out.

    :param interval: The time between runs or, with ``unit``, how many of that unit.
    :param unit: ``MINUTES``, ``HOURS``, ``DAYS`` or ``WEEKS``.
    :param key: What fixes the phase. By default, the DAG's id.
    """

    interval: Option[Interval, DurationLike] = option(kw_only=False)
    unit: str | None = Field(default=None, kw_only=False, exclude=True)
    key: str = ""

    @model_validator(mode="before")
    @classmethod
    def _apply_unit(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("unit") and "interval" in data:
            return {**data, "interval": f"{data['interval']} {data['unit']}", "unit": None}
        return data

    @field_validator("interval")
    @classmethod
    def _refuse_haste(cls, interval: timedelta) -> timedelta:
        if interval < CLOSEST_RUNS:
            raise ValueError('runs are at least 10 seconds apart. For hours, write Periodic(1, "HOURS").')
        return interval

    def next_after(self, moment: datetime) -> datetime:
        digest = int.from_bytes(sha256(self.key.encode()).digest()[:8])
        zero = _EPOCH + timedelta(seconds=digest % int(self.interval.total_seconds()))
        return zero + ((moment - zero) // self.interval + 1) * self.interval

    def describe(self) -> str:
        return f"Every {words.duration(self.interval).removeprefix('1 ')}"


class Recurrence(ClockTrigger):
    """
    Starts runs on an Oracle repeat interval, or on an ADF recurrence: see :meth:`from_adf`.

    :param repeat_interval: A DBMS_SCHEDULER calendaring expression.
    :param start: Oracle's ``start_date``: the first possible time, and the source of any time part that the
        expression leaves out. Without an offset, it is local to ``timezone``.
    :param end: Nothing fires at or after this.
    :param timezone: The zone whose clocks the expression reads. By default that of ``start``, or UTC.
    :param adf: A schedule trigger's ``recurrence`` object, in place of all the above.
    """

    repeat_interval: str | None = Field(default=None, kw_only=False)
    start: Option[Instant | None, InstantLike | None] = option(default=None, kw_only=False)
    end: Option[Instant | None, InstantLike | None] = option(default=None)
    timezone: Option[Zone, str | tzinfo] = option(default="UTC")
    adf: Option[dict[str, Any] | None, Mapping[str, Any] | None] = option(default=None)

    @classmethod
    def from_adf(cls, recurrence: Mapping[str, Any], **options: Unpack[ClockOptions]) -> Self:
        """Read the ``recurrence`` object of an ADF schedule trigger."""
        return cls(adf=dict(recurrence), **options)

    @classmethod
    def from_oracle(cls, repeat_interval: str, start: InstantLike, **options: Unpack[OracleOptions]) -> Self:
        """Read a DBMS_SCHEDULER ``repeat_interval`` and ``start_date``."""
        return cls(repeat_interval=repeat_interval, start=start, **options)

    @model_validator(mode="before")
    @classmethod
    def _localise(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.get("start") is None:
            return data
        start = data["start"]
        offset = found[1] if (found := _OFFSET.search(str(start).strip())) else "UTC"
        name = zone_name(data.get("timezone") or getattr(start, "tzinfo", None) or offset)
        times = {
            key: parse_time(data[key], find_zone(name), key) for key in ("start", "end") if data.get(key)
        }
        return {**data, **times, "timezone": name}

    @model_validator(mode="after")
    def _parse(self) -> Self:
        if self.start and self.end and self.end <= self.start:
            raise ValueError("end is not after start. Move it later.")
        if replace(self.rule, end=None).next_after(self.rule.start - timedelta(seconds=1)) is None:
            raise ValueError(
                "it never fires. Check that its days exist, and that its filters fit its interval."
            )
        return self

    @cached_property
    def rule(self) -> Rule:
        """The parsed recurrence."""
        if self.adf is not None and not (
            self.repeat_interval or self.start or self.end or self.timezone != "UTC"
        ):
            return parse_adf(self.adf)
        if self.adf is None and self.repeat_interval and self.start:
            return parse_oracle(self.repeat_interval, self.start, find_zone(self.timezone), self.end)
        raise ValueError(
            "give a repeat_interval and its start, or else an ADF recurrence, which holds its own zone."
        )

    def next_after(self, moment: datetime) -> datetime | None:
        return self.rule.next_after(moment)

    def describe(self) -> str:
        return f"{self.rule.describe()} ({self.rule.zone})"


class Continuous(TriggerSpec):
    """
    Keeps one run going. After a failure the next run waits, twice as long each time, until one succeeds.

    :param first_back_off: The wait after one failure.
    :param max_back_off: The longest wait.
    """

    first_back_off: Option[Interval, DurationLike] = option(default=timedelta(seconds=10))
    max_back_off: Option[Interval, DurationLike] = option(default=timedelta(hours=1))

    def describe(self) -> str:
        return "Continuously, one run at a time"
