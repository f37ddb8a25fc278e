"""
What a watcher sends to the scheduler, each as an asset event.

Airflow drops events in a crash and for a paused DAG, so each is sent until its effect shows in stored state,
and none does anything the second time. Events are small: they name changes, and never hold them.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from airflow_lakeflow_triggers.calendars.spans import back_off
from airflow_lakeflow_triggers.stored import Format2

_FIRST_RESEND, _SLOWEST_RESEND = timedelta(seconds=5), timedelta(minutes=10)


class _Message(Format2):
    """:param sender: The :func:`sender_of` the watcher's triggers. One that an edit has replaced is not heard."""

    sender: str


def sender_of(trigger_keys: Iterable[str]) -> str:
    """Name one definition of a watcher."""
    return sha256(" ".join(sorted(set(trigger_keys))).encode()).hexdigest()[:12]


class Proposal(_Message):
    """Commit the batch that is stored under this key."""

    kind: Literal["batch"] = "batch"
    key: str


class FirstSeenRequest(_Message):
    """
    Say when Airflow first saw the places that this watcher has not looked at yet.

    :param started: When the watcher started.
    :param last_report: When it last reported before that, and so did not have those places yet.
    :param looks_back: Whether the time for which its DAG was paused counts. If not, say when that was first live.
    """

    kind: Literal["first seen"] = "first seen"
    started: datetime
    last_report: datetime | None
    looks_back: bool


class Alarm(_Message):
    """
    Start a run that fails with this reason.

    :param cause: What is wrong. It is not raised again for the same ``since``.
    :param covers: It also stands for what began to go wrong within this long after ``since``.
    """

    kind: Literal["alarm"] = "alarm"
    cause: str
    since: datetime
    covers: timedelta = timedelta(0)
    reason: str


class Nudge(_Message):
    """The DAG's condition has changed, so it may hold over what the ledger has already."""

    kind: Literal["nudge"] = "nudge"


Message = Proposal | FirstSeenRequest | Alarm | Nudge
MESSAGES: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="kind")])


class Resending:
    """When to send what has had no answer: at once, and then less and less often."""

    def __init__(self) -> None:
        self.times = 0
        self.next_at: datetime | None = None

    def is_due(self, now: datetime) -> bool:
        """Return whether to send now and, if so, count that."""
        if self.next_at and now < self.next_at:
            return False
        self.next_at = now + back_off(_FIRST_RESEND, self.times, _SLOWEST_RESEND)
        self.times += 1
        return True
