"""A session with any fsspec file system."""

import posixpath
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.stores.base import Stamp, make_stamp, nanoseconds
from airflow_lakeflow_triggers.sources.stores.served import FolderEntry, Kind, Session

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

# fsspec leaves these names to each file system.
_TIME_KEYS = ("LastModified", "last_modified", "updated", "mtime", "modify", "modificationTime")
_ETAG_KEYS = ("ETag", "etag")


class FsspecSession(Session):
    """Lists without fsspec's cache, which would hide new files."""

    def __init__(self, fs: AbstractFileSystem) -> None:
        self._fs = fs

    def path_of(self, url: str) -> str:
        """Return a folder's path, as the file system writes it."""
        path: str = self._fs._strip_protocol(url)
        return path.rstrip("/") or path

    def entries(self, folder: str) -> list[FolderEntry]:
        self._forget()
        # Not fs.find(): it passes over a folder that it cannot list, whose files would then look deleted.
        found = self._fs.ls(folder, detail=True)
        return [
            self._entry(info)
            for info in found
            if info["type"] in ("file", "directory") and info["name"].strip("/") != folder.strip("/")
        ]

    def follow(self, path: str) -> FolderEntry:
        self._forget()
        return self._entry(self._fs.info(path))

    def read(self, path: str) -> bytes:
        return bytes(self._fs.cat_file(path))

    def close(self) -> None:
        """Do nothing: a file system hangs up when it is dropped."""

    def _forget(self) -> None:
        self._fs.invalidate_cache()
        # Not every file system that fills this also clears it.
        self._fs.dircache.clear()

    def _entry(self, info: dict[str, Any]) -> FolderEntry:
        name = posixpath.basename(info["name"].rstrip("/"))
        if info["type"] == "directory":
            return FolderEntry(name, Kind.FOLDER)
        return FolderEntry(name, Kind.FILE, self._stamp(info))

    def _stamp(self, info: dict[str, Any]) -> Stamp:
        moment = next((info[key] for key in _TIME_KEYS if info.get(key) is not None), None)
        etag = next((info[key] for key in _ETAG_KEYS if info.get(key)), "")
        try:
            when = _as_time(self._fs.modified(info["name"]) if moment is None else moment)
        except NotImplementedError:
            raise SourceError(
                "its file system gives no modified times. Watch it by another protocol."
            ) from None
        return make_stamp(int(info["size"] or 0), nanoseconds(when), etag)


def _as_time(moment: datetime | float | str) -> datetime:
    if isinstance(moment, str):
        moment = datetime.fromisoformat(moment)
    if isinstance(moment, datetime):
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    # HDFS counts in milliseconds.
    return datetime.fromtimestamp(moment / 1000 if moment > 1e11 else moment, UTC)
