"""Services that run work for a task, behind one small interface."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, NamedTuple, Protocol

from airflow_lakeflow_triggers.calendars.zones import plain, utc_now
from airflow_lakeflow_triggers.errors import LakeflowError

_BUSY_PATIENCE_SECONDS = 600
_UNANSWERED_TRIES = 5
_LONGEST_PAUSE_SECONDS = 30

log = logging.getLogger(__name__)


class Status(NamedTuple):
    """
    How a remote run stands.

    :param succeeded: ``None`` while it has not ended.
    :param message: Its state, or why it failed.
    """

    succeeded: bool | None
    message: str
    url: str | None = None


class Remote(Protocol):
    """A service. Its constructor takes plain JSON and no secrets, so that a trigger can rebuild it."""

    def submit(self, request: dict[str, Any], token: str) -> str:
        """Start a run and return its id. Where the service can, the same token gives the same run."""
        ...

    def find(self, request: dict[str, Any], asked_at: datetime, others: Collection[str]) -> str | None:
        """
        Return the run that an unanswered request started. A service that takes the token need not look.

        :param others: Runs that are known not to be it.
        """
        return None

    def status(self, run_id: str) -> Status:
        """Return how a run stands."""
        ...

    def cancel(self, run_id: str) -> None:
        """Ask a run to stop. It may take a while."""
        ...


class RefusedError(LakeflowError):
    """The service did nothing, and would answer the same again."""


class UnansweredError(LakeflowError):
    """It is not known whether the service did what was asked."""


class BusyError(LakeflowError):
    """The service did nothing, and asks to be tried again after some seconds."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


def patiently[T](ask: Callable[[], T]) -> T:
    """Ask again while a service is busy, for up to ten minutes, and a few times if it does not answer."""
    give_up_at = time.monotonic() + _BUSY_PATIENCE_SECONDS
    back_off, unanswered = 1.0, 0
    while True:
        try:
            return ask()
        except BusyError as error:
            pause = error.seconds or back_off
            if time.monotonic() + pause > give_up_at:
                raise
            log.info("The service is busy. Asking again in %g s.", pause)
        except UnansweredError:
            pause, unanswered = back_off, unanswered + 1
            if unanswered == _UNANSWERED_TRIES:
                raise
            log.info("The service did not answer. Asking again in %g s.", pause)
        time.sleep(pause)
        back_off = min(back_off * 2, _LONGEST_PAUSE_SECONDS)


def failure(what: str, cause: str, status: int | None, headers: Mapping[str, str]) -> LakeflowError:
    """
    Return the error for a request that failed.

    :param what: The service and its connection, in words.
    :param status: The reply's HTTP status, if there was a reply.
    """
    cause = " ".join(cause.split())[:1000].rstrip(".")
    if status is None:
        return UnansweredError(f"{what} did not answer: {cause}. Check its address, and the network.")
    message = f"{what} answered {status}: {cause}."
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return BusyError(message, _seconds_until(headers.get("Retry-After", "")))
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.REQUEST_TIMEOUT:
        return UnansweredError(f"{message} Try again later.")
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return RefusedError(f"{message} Check the connection's credentials, and its rights.")
    return RefusedError(f"{message} Correct the job or its settings.")


def _seconds_until(retry_after: str) -> float:
    """Read a ``Retry-After`` header, which is seconds or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        return max((plain(parsedate_to_datetime(retry_after)) - utc_now()).total_seconds(), 0)
    except ValueError:
        return 0
