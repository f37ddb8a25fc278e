"""What a watcher says about itself."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import Annotated, Any
from weakref import WeakSet

from pydantic import AfterValidator, BaseModel

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.sources.base import MOST_NAMED, Sample
from airflow_lakeflow_triggers.stored import Format2, StateError, StateStore
from airflow_lakeflow_triggers.watching.batches import is_format1

HEALTH_KEY = "health"

_MOST_HOLDS, _LONGEST_NAME = 6, 200
_RECOUNT = timedelta(seconds=30)
# A write costs the triggerer a pass of its loop, so the more watchers it has, the less often each reports.
_SHORTEST_SILENCE, _SILENCE_PER_WATCHER = timedelta(minutes=1), timedelta(seconds=1.2)
_reporters: WeakSet[Reporter] = WeakSet()

log = logging.getLogger(__name__)


def _shortened(name: str) -> str:
    """Keep the end of a long name, which says most."""
    text = storable(name[-_LONGEST_NAME:])
    return (
        text if len(name) <= _LONGEST_NAME and len(text) <= _LONGEST_NAME else f"…{text[1 - _LONGEST_NAME :]}"
    )


_Name = Annotated[str, AfterValidator(_shortened)]


class Hold(BaseModel):
    """
    Some changes that have no run yet.

    :param names: A few of them. A file's is its path below the folder.
    :param until: When they go if nothing else changes, if time is all that they wait for.
    :param in_ledger: Whether they have left their watcher, and wait for the rest of the DAG's condition.
    """

    waiting_for: _Name
    count: int
    names: tuple[_Name, ...] = ()
    until: datetime | None = None
    in_ledger: bool = False


class Health(Format2):
    """
    A watcher's report.

    :param reported_at: When this was written.
    :param silence: After how long a live watcher writes again, if nothing changes.
    :param error: What is failing now.
    :param failing_since: Since when each thing has failed without a break.
    :param last_error: The latest failure, kept after it has healed.
    :param overdue: Which expected data has not come.
    :param held: How many changes have no run yet.
    :param waiting_for: What those changes wait for.
    :param holds: Which they are, by what they wait for.
    :param missing: The places that do not exist.
    :param unmatched: How many arrivals no filter has matched.
    :param unmatched_names: The latest few of those, newest first.
    :param unmatched_at: When the last was seen.
    """

    reported_at: datetime
    silence: timedelta = _SHORTEST_SILENCE
    source: str = ""
    last_good_poll: datetime | None = None
    error: str | None = None
    failing_since: dict[str, datetime] = {}
    last_error: str | None = None
    last_error_at: datetime | None = None
    overdue: str | None = None
    held: int = 0
    waiting_for: str | None = None
    holds: tuple[Hold, ...] = ()
    missing: tuple[_Name, ...] = ()
    unmatched: int = 0
    unmatched_names: tuple[_Name, ...] = ()
    unmatched_at: datetime | None = None

    @classmethod
    def of(cls, stored: Any) -> Health | None:
        """Read a report. One that cannot be read is as good as none, since the next replaces it."""
        with suppress(StateError):
            return cls.parse({**stored, "version": 2} if is_format1(stored) else stored)
        return None


def describe_errors(errors: Mapping[str, Exception], redact: Callable[[str], str]) -> str | None:
    """Put failures, by source, in one line without secrets."""
    lines = []
    for name, error in errors.items():
        text = str(error) if isinstance(error, LakeflowError) else f"{type(error).__name__}: {error}"
        if isinstance(error, PermissionError):
            text += ". Give Airflow leave to read it, or check the connection."
        elif isinstance(error, NotADirectoryError):
            text += ". Watch the folder that holds the file, and give its name as the pattern."
        lines.append(f"{name}: {' '.join(redact(text).split())}")
    return storable("; ".join(lines)) or None


def storable(text: str) -> str:
    """Return a text as every database can hold it."""
    return text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")[:2000]


class Reporter:
    """Saves a watcher's health when it changes, and otherwise only now and then: a write is not cheap."""

    def __init__(self, store: StateStore, source: str, redact: Callable[[str], str]) -> None:
        self._store = store
        self._source = storable(source)
        self._redact = redact
        self._saved: Health | None = None
        self._unmatched = Sample()
        self._unmatched_at: datetime | None = None
        _reporters.add(self)

    @cached_property
    def earlier(self) -> Health | None:
        """The last report of the watcher before this one."""
        return Health.of(self._store.get(HEALTH_KEY))

    def is_due(self, now: datetime) -> bool:
        """Return whether the next report will be saved even if nothing has changed."""
        return self._saved is not None and now - self._saved.reported_at >= self._saved.silence

    def report(
        self,
        now: datetime,
        errors: Mapping[str, Exception],
        unknown: Collection[str] = (),
        *,
        last_good_poll: datetime | None = None,
        overdue: str | None = None,
        held: int = 0,
        waiting_for: str | None = None,
        holds: Sequence[Hold] = (),
        missing: Sequence[str] = (),
        unmatched: Iterable[Sample] = (),
    ) -> Health:
        """
        Record how things stand, and return what is on record.

        :param unknown: What has not been tried since this watcher started, and so may still be failing.
        :param unmatched: The arrivals that no filter has matched since the last call.
        """
        saved = self._saved or self.earlier or Health(reported_at=now)
        for sample in unmatched:
            if sample.total:
                self._unmatched, self._unmatched_at = _joined(sample, self._unmatched), now
        holds = tuple(holds[:_MOST_HOLDS])
        error = describe_errors(errors, self._redact) if errors else None
        failing = {name: saved.failing_since.get(name, now) for name in map(storable, errors)}
        failing |= {
            name: saved.failing_since[name] for name in map(storable, unknown) if name in saved.failing_since
        }
        waiting_for = waiting_for and storable(waiting_for)
        if self._saved and (failing, waiting_for, overdue) == (
            saved.failing_since,
            saved.waiting_for,
            saved.overdue,
        ):
            has_looked = saved.last_good_poll or not last_good_poll
            is_same = (error, held, holds) == (saved.error, saved.held, saved.holds) and has_looked
            is_same = is_same and not self._unmatched.total
            if now - saved.reported_at < (saved.silence if is_same else _RECOUNT):
                return saved
        if error:
            log.error("Cannot watch %s", error)
        all_unmatched = _joined(self._unmatched, Sample(saved.unmatched, saved.unmatched_names))
        health = Health(
            reported_at=now,
            silence=max(_SHORTEST_SILENCE, _SILENCE_PER_WATCHER * len(_reporters)),
            source=self._source,
            last_good_poll=last_good_poll or saved.last_good_poll,
            error=error,
            failing_since=failing,
            last_error=error or saved.last_error,
            last_error_at=now if error else saved.last_error_at,
            overdue=overdue,
            held=held,
            waiting_for=waiting_for,
            holds=holds,
            missing=tuple(missing[:MOST_NAMED]),
            unmatched=all_unmatched.total,
            unmatched_names=all_unmatched.names,
            unmatched_at=self._unmatched_at or saved.unmatched_at,
        )
        self._store.set(HEALTH_KEY, health.to_json())
        self._saved, self._unmatched = health, Sample()
        return health


def _joined(newer: Sample, older: Sample) -> Sample:
    names = dict.fromkeys([*newer.names, *older.names])
    return Sample(newer.total + older.total, Sample.of(names).names)
