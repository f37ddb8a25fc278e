"""The cooldown, counted from the end of the previous run."""

from datetime import datetime, timedelta

from airflow_lakeflow_triggers.stored import StateStore

_KEY = "idle"


class Cooldown:
    """A watcher cannot read when a run ended, so this saves the moment when it first finds none active."""

    def __init__(self, store: StateStore) -> None:
        self._store = store
        self._busy = False
        stored = store.get(_KEY)
        self._after: str | None = stored and stored["after"]
        self._idle_since = datetime.fromisoformat(stored["since"]) if stored else None

    def observe(self, now: datetime, *, busy: bool, last_fired: str | None) -> None:
        """Note whether runs are active. ``last_fired`` reveals a run that came and went unseen."""
        if not busy and (self._busy or last_fired != self._after):
            self._store.set(_KEY, {"version": 1, "after": last_fired, "since": now.isoformat()})
            self._after, self._idle_since = last_fired, now
        self._busy = busy

    def ends_at(self, now: datetime, length: timedelta) -> datetime | None:
        """Return the earliest end of the cooldown, or ``None`` if it is over."""
        start = now if self._busy else self._idle_since
        return start + length if start and start + length > now else None
