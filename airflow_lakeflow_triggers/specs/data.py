"""Options that every data trigger has, whatever it watches."""

import re
from datetime import timedelta
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from airflow_lakeflow_triggers.specs.base import Instant, TriggerSpec
from airflow_lakeflow_triggers.specs.durations import Duration, Interval

# A URL parser misses a password with "/", "?" or "#" in it, and one in a chained URL.
_PASSWORD = re.compile(r"://[^/@:\[]*:(?!\d+/)[^@]*@")


def normalise_url(url: str) -> str:
    """Return ``url`` without its trailing slash, or refuse one that no watcher could use safely."""
    if "://" not in url:
        if not url.startswith("/"):
            raise ValueError(
                f'"{url}" is not a URL or an absolute path. Write it like "s3://bucket/in" or "/data/in".'
            )
        return url.rstrip("/") or "/"
    scheme, _, rest = url.partition("://")
    parts = urlsplit(url)
    if parts.password or _PASSWORD.search(url) or re.search("sig(nature)?=", parts.query.lower()):
        raise ValueError("the URL holds a secret. Put it in an Airflow connection, and pass conn_id.")
    if scheme.lower() in ("file", "local"):
        return normalise_url(rest)
    if not scheme or not rest.strip("/"):
        raise ValueError(f'"{url}" names no location. Write it like "s3://bucket/in".')
    return f"{scheme.lower()}://{rest.rstrip('/')}"


Url = Annotated[
    str, BeforeValidator(lambda url: getattr(url, "__fspath__", lambda: url)()), AfterValidator(normalise_url)
]
"""An fsspec URL, or an absolute local path."""


class DataTrigger(TriggerSpec):
    """
    Starts runs when data changes.

    :param conn_id: The Airflow connection that reaches the data.
    :param quiet_period: Wait until nothing has changed for this long.
    :param cooldown: Wait this long after the end of the previous run.
    :param poll_interval: How often to look. By default 5 s, stretching to 60 s as a look gets costly.
    :param since: On the first look, what changed after this moment fires and older data does not. By
        default, five minutes before the watcher first started.
    :param max_changes: The most changes that one run takes. The rest follow at once.
    :param coalesce: Take any backlog as one run, and tell it only the newest change of each table or folder.
    """

    conn_id: str | None = None
    quiet_period: Duration = timedelta(0)
    cooldown: Duration = timedelta(0)
    poll_interval: Interval | None = None
    since: Instant | None = None
    max_changes: int = Field(default=1000, ge=1, le=100_000)
    coalesce: bool = False

    @property
    def identity(self) -> str:
        """Name what is watched. Stored state is kept for as long as this stays the same."""
        raise NotImplementedError

    @property
    def timeless(self) -> str | None:
        """Name what this fires for that only two looks can show, and no time, if there is such a thing."""
        return None

    @property
    def batch_size(self) -> int:
        """The most changes that one run takes."""
        return self.max_changes

    @property
    def default_active_runs(self) -> int:
        """How many runs may be active at once, unless the DAG says otherwise."""
        return 1
