"""Lengths of time, fixed or in months, and stretches of it."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from airflow_lakeflow_triggers.calendars import words


@dataclass(frozen=True)
class Months:
    """A number of calendar months."""

    count: int

    def __add__(self, other: Months) -> Months:
        return Months(self.count + other.count)


Span = timedelta | Months


def shift(moment: datetime, span: Span, times: int = 1) -> datetime:
    """Move a moment by a span. A day that the month lacks becomes its last."""
    return moment + (relativedelta(months=span.count * times) if isinstance(span, Months) else span * times)


def describe_span(span: Span) -> str:
    """Write a span as in "15 minutes"."""
    return words.counted(span.count, "month") if isinstance(span, Months) else words.duration(span)


class Window(NamedTuple):
    """A stretch of time that includes its start and not its end."""

    start: datetime
    end: datetime

    def overlaps(self, other: Window) -> bool:
        """Return whether the two share any time."""
        return self.start < other.end and other.start < self.end

    def __str__(self) -> str:
        return f"{self.start:%Y-%m-%dT%H:%M:%SZ} to {self.end:%Y-%m-%dT%H:%M:%SZ}"


def back_off(first: timedelta, attempts: int, limit: timedelta) -> timedelta:
    """Return a delay that doubles with each attempt, up to a limit."""
    return min(first * (1 << min(attempts, 20)), max(limit, first))
