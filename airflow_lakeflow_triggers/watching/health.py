"""What a watcher says about itself."""

import logging
import re
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from weakref import WeakSet

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.stored import StateStore, Stored

HEALTH_KEY = "health"

_RECOUNT = timedelta(seconds=30)
# A write costs the triggerer a pass of its loop, so the more watchers it has, the less often each reports.
_SHORTEST_SILENCE, _SILENCE_PER_WATCHER = timedelta(minutes=1), timedelta(seconds=1.2)
_reporters: "WeakSet[Reporter]" = WeakSet()
_URL_SECRETS = re.compile(r"(?<=://)[^/\s:@]*:(?!\d+/)[^\s@]*(?=@)|(?<=[\w/]\?)[^\s\"')]*=[^\s\"')]*")

log = logging.getLogger(__name__)


class Health(Stored):
    """
    A watcher's report.

    :param reported_at: When this was written.
    :param silence: After how long a live watcher writes again, if nothing changes.
    :param error: What is failing now.
    :param last_error: The latest failure, kept after it has healed.
    :param held: How many changes have no run yet.
    :param waiting_for: What those changes wait for.
    """

    reported_at: datetime
    silence: timedelta = _SHORTEST_SILENCE
    source: str = ""
    last_good_poll: datetime | None = None
    error: str | None = None
    last_error: str | None = None
    last_error_at: datetime | None = None
    held: int = 0
    waiting_for: str | None = None


def describe_errors(errors: Mapping[str, Exception], redact: Callable[[str], str] = str) -> str | None:
    """Put failures, by source, in one line without passwords or signed URLs."""
    lines = []
    for name, error in errors.items():
        text = str(error) if isinstance(error, LakeflowError) else f"{type(error).__name__}: {error}"
        if isinstance(error, PermissionError):
            text += ". Give Airflow leave to read it, or check the connection."
        elif isinstance(error, NotADirectoryError):
            text += ". Watch the folder that holds the file, and give its name as the pattern."
        lines.append(f"{name}: {' '.join(text.split())}")
    return _storable(_URL_SECRETS.sub("***", redact("; ".join(lines)))) or None


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()[:2000]


class Reporter:
    """Saves a watcher's health when it changes, and otherwise only now and then: a write is not cheap."""

    def __init__(self, store: StateStore, source: str, redact: Callable[[str], str] = str) -> None:
        self._store = store
        self._source = _storable(source)
        self._redact = redact
        self._saved: Health | None = None
        _reporters.add(self)

    def report(
        self,
        now: datetime,
        errors: Mapping[str, Exception],
        last_good_poll: datetime | None = None,
        held: int = 0,
        waiting_for: str | None = None,
    ) -> None:
        """Record how things stand."""
        error = describe_errors(errors, self._redact) if errors else None
        saved = self._saved
        if saved and (bool(error), waiting_for) == (bool(saved.error), saved.waiting_for):
            same = (error, held) == (saved.error, saved.held) and (saved.last_good_poll or not last_good_poll)
            if now - saved.reported_at < (saved.silence if same else _RECOUNT):
                return
        if error:
            log.error("Cannot watch %s", error)
        if saved is None:
            saved = Health.model_validate(self._store.get(HEALTH_KEY) or {"reported_at": now})
        health = Health(
            reported_at=now,
            silence=max(_SHORTEST_SILENCE, _SILENCE_PER_WATCHER * len(_reporters)),
            source=self._source,
            last_good_poll=last_good_poll or saved.last_good_poll,
            error=error,
            last_error=error or saved.last_error,
            last_error_at=now if error else saved.last_error_at,
            held=held,
            waiting_for=waiting_for and _storable(waiting_for),
        )
        self._store.set(HEALTH_KEY, health.model_dump(mode="json"))
        self._saved = health
