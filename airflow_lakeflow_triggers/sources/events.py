"""
File events from a queue, in place of listing.

A message is only a hint to look at a path. What fires is what the store then says, compared with the
cursor, so repeated, late and reordered messages are harmless, and a lost one waits for the next listing.
"""

import json
import logging
import time
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Protocol
from urllib.parse import unquote, unquote_plus, urlsplit

from airflow_lakeflow_triggers.sources.base import Cursor, Poll
from airflow_lakeflow_triggers.sources.files import FileSource

VISIBILITY_SECONDS = 300

_MESSAGES_PER_POLL = 2000
_FULL_REPLY = 10
_PAUSE = timedelta(seconds=1)
_SOONEST_RELIST = 60

log = logging.getLogger(__name__)


class Message(NamedTuple):
    """A message, and the handle that deletes it."""

    id: str
    handle: str
    body: str


class Queue(Protocol):
    """A queue that nothing outside this process reads."""

    def receive(self) -> list[Message]:
        """Return some messages, hidden from others for ``VISIBILITY_SECONDS``; none if it is empty."""
        ...

    def delete(self, messages: Sequence[Message]) -> None:
        """Delete messages."""
        ...


class EventSource:
    """
    Files, found through their events and an occasional full listing.

    :param location: The bucket or container, a slash, and the watched prefix.
    """

    def __init__(
        self,
        files: FileSource,
        queue: Queue,
        location: str,
        reconcile: timedelta,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._files = files
        self._queue = queue
        self._location = location.rstrip("/") + "/"
        self._reconcile = reconcile.total_seconds()
        self._clock = clock
        self._listed_at = self._list_at = float("-inf")
        self._unsaved: dict[str, tuple[Message, set[str]]] = {}

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        received: dict[str, tuple[Message, set[str]]] = {}
        while len(received) < _MESSAGES_PER_POLL and (messages := self._queue.receive()):
            received.update({each.id: (each, self._paths_in(each)) for each in messages})
            # A trickle never lets the queue come back empty. A backlog fills each reply, and is read on.
            if len(messages) < _FULL_REPLY:
                break
        paths = {path for _, named in received.values() for path in named}
        # A marker's event may overtake those of the files that it releases.
        if self._clock() >= self._list_at or self._files.needs_listing(paths):
            found = self._files.poll(cursor, since)
            self._listed_at = self._clock()
            self._list_at = self._listed_at + self._reconcile
        else:
            found = self._files.poll(cursor, since, only=paths)
        self._unsaved.update(received)
        return replace(found, pause=_PAUSE)

    def acknowledge(self, is_saved: Callable[[str], bool]) -> None:
        """Delete the messages whose changes are all in the stored cursor."""
        done = [message for message, paths in self._unsaved.values() if all(map(is_saved, paths))]
        if done:
            self._queue.delete(done)
        for message in done:
            del self._unsaved[message.id]

    def _paths_in(self, message: Message) -> set[str]:
        try:
            names = list(objects_in(message.body))
        except ValueError, LookupError, TypeError, AttributeError:
            log.warning("Message %s is not a file event. The folder will be listed instead.", message.id)
            names = [None]
        if None in names:
            self._list_at = min(self._list_at, self._listed_at + _SOONEST_RELIST)
        inside = (
            name.removeprefix(self._location) for name in names if name and name.startswith(self._location)
        )
        return {path for path in inside if path and not path.endswith("/")}


def objects_in(body: str) -> Iterator[str | None]:
    """Yield ``bucket/key`` for each object in a message, or ``None`` where a whole folder has changed."""
    # Event Grid writes to a queue in base64.
    document: Any = json.loads(body if body.lstrip()[:1] in "{[" else b64decode(body))
    for event in document if isinstance(document, list) else [document]:
        if "Message" in event:  # By way of SNS.
            yield from objects_in(event["Message"])
        elif "Records" in event:
            for record in event["Records"]:
                yield f"{record['s3']['bucket']['name']}/{unquote_plus(record['s3']['object']['key'])}"
        elif "detail" in event:  # By way of EventBridge. Its docs disagree on whether the key is encoded.
            bucket, key = event["detail"]["bucket"]["name"], event["detail"]["object"]["key"]
            yield from {f"{bucket}/{key}", f"{bucket}/{unquote_plus(key)}"}
        elif "Directory" in event.get("eventType", event.get("type", "")):
            yield None
        elif event.get("Event") != "s3:TestEvent":
            container, _, name = event["subject"].split("/containers/", 1)[1].partition("/blobs/")
            yield f"{container}/{name}"
            if renamed_from := (event.get("data") or {}).get("sourceUrl"):
                yield unquote(urlsplit(renamed_from).path[1:])
