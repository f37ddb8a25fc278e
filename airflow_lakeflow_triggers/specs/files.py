"""The spec for files arriving in a folder."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from airflow_lakeflow_triggers.errors import FieldError
from airflow_lakeflow_triggers.file_names import UNFINISHED
from airflow_lakeflow_triggers.specs import globs
from airflow_lakeflow_triggers.specs.base import OneOrMore, OneOrMoreLike
from airflow_lakeflow_triggers.specs.data import DataTrigger, WatchedPlace
from airflow_lakeflow_triggers.specs.lengths import Duration, DurationLike, Interval
from airflow_lakeflow_triggers.specs.locations import (
    ConnId,
    LocationLike,
    Url,
    normalise_url,
    with_own_connection,
)
from airflow_lakeflow_triggers.specs.options import Option, option

FileEvent = Literal["created", "modified", "deleted"]


class FileArrival(DataTrigger):
    """
    Starts a run when files change anywhere below a folder. It has every option of :class:`DataTrigger`.

    Filters apply to a file's path relative to ``url``, and a file must pass all that are set.

    :param url: The folder: a URL, an absolute local path or an ``ObjectStoragePath``.
    :param pattern: Globs, one of which must match. One without a ``/`` matches the file's name at any
        depth; in one with a ``/``, ``*`` stays within a folder and ``**`` crosses folders.
    :param prefix: What the relative path must begin with.
    :param suffix: What the relative path must end with.
    :param case_sensitive: Whether those three filters, and the marker, mind letter case.
    :param recursive: Whether files in the folders below count too.
    :param ignore: Globs for names of files and folders that are never looked at.
    :param events: Which of ``created``, ``modified`` and ``deleted`` fire.
    :param ignore_empty: Treat a file of no bytes as not there yet.
    :param settle: How long a file must be unchanged to count as finished. By default 30 s, and no wait
        where the store shows that by itself.
    :param min_count: Hold changes until there are this many.
    :param marker: A glob for a flag file, such as ``_SUCCESS``. Changes are held until one is written in
        their folder or a folder above it. With ``{name}`` or ``{stem}`` in it, each file has its own.
    :param per_file: Start one run for each file.
    :param queue: The URL of an SQS or Azure Storage queue that gets the folder's events, and that nothing
        but this triggerer reads. They then replace listing.
    :param reconcile_interval: With a queue, how often a full listing catches what the events missed.
    :param storage_conn_id: For a ``/Volumes`` path that is looked up in Unity Catalog through ``conn_id``,
        the connection to the volume's storage.
    """

    source: ClassVar[str] = "airflow_lakeflow_triggers.sources.folders:open_source"
    past = "things"

    url: Option[Url, LocationLike] = option(kw_only=False)
    pattern: Option[OneOrMore[str], OneOrMoreLike[str]] = option(default=())
    prefix: str = ""
    suffix: str = ""
    case_sensitive: bool = True
    recursive: bool = True
    ignore: Option[OneOrMore[str], OneOrMoreLike[str]] = option(default=UNFINISHED)
    events: Option[OneOrMore[FileEvent], OneOrMoreLike[FileEvent]] = option(
        default=("created", "modified"), min_length=1
    )
    ignore_empty: bool = False
    settle: Option[Duration | None, DurationLike | None] = option(default=None)
    min_count: int = Field(default=1, ge=1)
    marker: str | None = Field(default=None, min_length=1)
    per_file: bool = False
    queue: str | None = None
    reconcile_interval: Option[Interval, DurationLike] = option(default=timedelta(hours=1))
    storage_conn_id: ConnId | None = None

    @model_validator(mode="before")
    @classmethod
    def _take_the_paths_connection(cls, data: Any) -> Any:
        return with_own_connection(data)

    @field_validator("url")
    @classmethod
    def _check_folder(cls, url: str) -> str:
        return globs.refuse_slips(url, globs.FOLDER_SLIPS)

    @field_validator("pattern")
    @classmethod
    def _check_patterns(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(globs.refuse_slips(each, globs.GLOB_SLIPS) for each in patterns)

    @field_validator("marker")
    @classmethod
    def _check_marker(cls, marker: str | None) -> str | None:
        return marker and globs.refuse_slips(marker, globs.GLOB_SLIPS)

    @field_validator("prefix", "suffix")
    @classmethod
    def _check_text(cls, text: str) -> str:
        return globs.refuse_slips(text, globs.TEXT_SLIPS)

    @model_validator(mode="after")
    def _refuse_filters_that_nothing_passes(self) -> Self:
        filters = [("pattern", each, each) for each in self.pattern]
        if self.prefix:
            filters.append(("prefix", self.prefix, f"{self.prefix}*"))
        if self.suffix:
            filters.append(("suffix", self.suffix, f"*{self.suffix}"))
        for name, given, glob in filters:
            if ignored := globs.hidden_by(glob, self.ignore):
                raise FieldError(
                    f'the {name} "{given}" can match nothing, as ignore has "{ignored}". '
                    'Give a list without that, such as ignore=[".*"] or ignore=[].',
                    name,
                )
            if not self.recursive and "/" in given.removeprefix("**/").lstrip("/"):
                raise FieldError(f'the {name} "{given}" is of a folder below. Remove recursive=False.', name)
        return self

    @field_validator("events")
    @classmethod
    def _order_events(cls, events: tuple[FileEvent, ...]) -> tuple[FileEvent, ...]:
        # A set has another order in each process, and a trigger whose arguments differ is restarted.
        return tuple(sorted(set(events)))

    @model_validator(mode="after")
    def _refuse_coalescing_single_files(self) -> Self:
        if self.per_file and self.coalesce:
            raise ValueError("per_file and coalesce contradict each other. Remove one.")
        return self

    @field_validator("queue")
    @classmethod
    def _check_queue(cls, queue: str | None) -> str | None:
        if queue is not None and not queue.startswith(("https://", "http://")):
            raise ValueError("it is not a URL. Give the queue's URL, not its name, ARN or connection string.")
        return queue and normalise_url(queue)

    @model_validator(mode="after")
    def _check_storage(self) -> Self:
        if self.queue and not (self.storage_conn_id or self.url.startswith(("s3", "abfs", "az", "wasb"))):
            raise ValueError("a queue works with S3 and Azure Storage only. Remove it.")
        if self.conn_id and self.url.startswith("/Volumes/") and not self.storage_conn_id:
            raise ValueError("a volume is listed in its own storage. Give storage_conn_id too.")
        if self.storage_conn_id and not (
            self.conn_id and self.url.startswith("/Volumes/") and self.url.count("/") >= 4
        ):
            raise ValueError(
                "storage_conn_id goes with a /Volumes/catalog/schema/volume path, and a Databricks conn_id."
            )
        return self

    @property
    def doubts(self) -> list[FieldError]:
        marker = (self.marker or "").replace("{name}", "*").replace("{stem}", "*")
        found = [
            ("url", globs.find_slip(self.url, globs.FOLDER_DOUBTS)),
            *(("pattern", globs.find_slip(each, globs.GLOB_DOUBTS)) for each in self.pattern),
            ("prefix", globs.find_slip(self.prefix, globs.PREFIX_DOUBTS)),
            ("suffix", globs.find_slip(self.suffix, globs.TEXT_DOUBTS)),
            ("marker", globs.find_slip(marker, globs.GLOB_DOUBTS)),
        ]
        return [FieldError(f"{name}: {doubt}", name) for name, doubt in found if doubt]

    @property
    def identity(self) -> str:
        return self.url

    @property
    def places(self) -> Sequence[WatchedPlace]:
        conn_id = self.conn_id if "://" in self.url or self.storage_conn_id else None
        names_a_host = bool(self.url.partition("://")[2].partition("/")[0])
        return [WatchedPlace(conn_id, self.url, self.url, is_absolute=names_a_host)]

    def lacks(self, changes: Sequence[Mapping[str, Any]]) -> str | None:
        missing = self.min_count - len(changes)
        return f"{missing} more of {self.min_count} files" if missing > 0 else None

    @property
    def lull(self) -> timedelta:
        # A marker has waited for the quiet period before its files are reported.
        return timedelta(0) if self.marker else self.quiet_period

    @property
    def timeless(self) -> str | None:
        if "deleted" in self.events:
            return "deletions"
        return None if "created" in self.events else "whether a file is new or modified"

    @property
    def batch_size(self) -> int:
        return 1 if self.per_file else self.max_changes

    @property
    def default_active_runs(self) -> int:
        return 16 if self.per_file else 1

    def describe(self) -> str:
        matching = ", ".join(
            [*self.pattern, *([f"{self.prefix}*{self.suffix}"] if self.prefix or self.suffix else [])]
        )
        files = f"files ({matching})" if matching else "files"
        return f"When {files} are {' or '.join(self.events)} in {self.url}"
