"""
Watching for a sensor: one task at a time takes what is new, and keeps it for its run.

There is no scheduler to commit for a sensor, so it writes the receipt itself. That is safe only because
Airflow lets one instance of the task be on a worker at a time.
"""

import time
from collections.abc import Callable, Sequence
from datetime import datetime

from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.base import BEGINNING, Change, Details
from airflow_lakeflow_triggers.sources.opening import Connections, Purpose
from airflow_lakeflow_triggers.sources.stores.base import Listing
from airflow_lakeflow_triggers.specs.data import DataTrigger
from airflow_lakeflow_triggers.stored import StateStore
from airflow_lakeflow_triggers.watching.health import describe_errors
from airflow_lakeflow_triggers.watching.memory import SensorMemory
from airflow_lakeflow_triggers.watching.tracker import Surroundings, Tracker


class Sensing:
    """
    One sensor's search for changes.

    :param store: Where the cursor is kept, or ``None`` to look from the spec's ``since`` and keep nothing.
    :param wake: For one that stays to look again: called on any thread when it should do so at once.
    """

    def __init__(
        self,
        spec: DataTrigger,
        connections: Connections,
        store: StateStore | None = None,
        *,
        purpose: Purpose = "sensor",
        progress: Callable[[Listing], Listing] = iter,
        wake: Callable[[], None] | None = None,
    ) -> None:
        self._memory = memory = SensorMemory(spec, store) if store else None
        self._tracker = Tracker(
            [spec],
            Surroundings(connections, purpose, progress, state=store, wake=wake),
            memory.load() if memory else {},
            dict.fromkeys(spec.places, spec.since or BEGINNING),
            resuming=[spec.key] if memory and memory.has_more else [],
        )
        self._tracked = self._tracker.triggers[spec.key]
        self._redact = connections.redact
        self._has_looked = False

    @property
    def next_look(self) -> datetime:
        """When to look again."""
        return self._tracker.next_look or utc_now()

    @property
    def missing(self) -> list[str]:
        """The sources that do not exist yet."""
        return self._tracker.missing

    def look(self, *, everywhere: bool = True) -> bool:
        """Look once, at every place or at those that are due, and return whether there are changes to take."""
        self._tracker.look(everywhere=everywhere)
        if message := describe_errors(self._tracker.errors, self._redact):
            raise SourceError(message)
        tracked, held = self._tracked, self._tracked.held
        is_still = all(each.has_seen_all and not each.last_poll.stirred for each in tracked.followers)
        if held and tracked.spec.lull and is_still:
            tracked.last_change = self._last_change(held)
        self._tracker.release(self._tracker.review()[0])
        return self._tracker.has_released

    def _last_change(self, held: Sequence[Change]) -> datetime | None:
        """Go by the data's own times, or else by when it was first seen: a sensor is not always running."""
        seen_at, is_first = self._tracked.last_change, not self._has_looked
        self._has_looked = True
        times = [change.at for change in held if change.at]
        if len(times) == len(held) and max(times) <= utc_now():
            return max(times) if is_first else seen_at
        if self._memory is None or seen_at is None:
            return seen_at
        return self._memory.first_seen([each.position for each in held], seen_at)

    def look_fully(self) -> bool:
        """Look until nothing is left unread, and what was about to settle has had its time to."""
        waits = 0
        while True:
            found, followers = self.look(), self._tracked.followers
            if any(follower.is_reading_on for follower in followers):
                continue
            delays = [each.last_poll.again_in for each in followers if each.last_poll.again_in]
            # A marker takes two more looks. Files that keep coming must not keep the task here.
            if not delays or waits >= (1 if found else 2):
                return found
            time.sleep(max(delays).total_seconds())
            waits += 1

    def recall(self, run: str) -> list[Details] | None:
        """Return the changes that this run took before, if it did."""
        return self._memory.recall(run) if self._memory else None

    def take(self, run: str = "", limit: int | None = None) -> list[Details]:
        """Take the changes that were found: all, unless there is a limit. One write gives them to ``run``."""
        if self._memory is None:
            return list(self._tracker.take(None, None).changes)
        taken = self._tracker.take(limit, self._memory.most_characters())
        self._memory.commit(taken, run, has_more=bool(self._tracker.unfinished))
        return list(taken.changes)

    def pass_over(self) -> None:
        """Save what a look that found nothing has seen, so that the next can tell what has changed since."""
        if self._memory and self._tracker.has_silent:
            self._memory.commit(self._tracker.take_silent(), None, has_more=bool(self._tracker.unfinished))
