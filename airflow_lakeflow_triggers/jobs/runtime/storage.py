"""Files in a folder or a bucket, reached with the connections that the settings name."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.locations import Locations

_CHUNK = 8 << 20
_FILE_SCHEME = re.compile(r"^file:/+")
_VARIABLE_PREFIXES = {"s3": ["AWS_"], "az": ["AZURE_", "AZURE_STORAGE_"]}
_CLIENT_OPTIONS = ("allow_http", "allow_invalid_certificates", "proxy_")


class Item(NamedTuple):
    """A file or folder in a listing. ``modified`` is in milliseconds."""

    name: str
    is_folder: bool
    size: int = 0
    modified: int = 0


class DiskPath:
    """A path on this machine."""

    def __init__(self, path: str) -> None:
        self._path = Path(path)

    def item(self) -> Item | None:
        """Describe it, if it exists."""
        if not self._path.exists():
            return None
        found, is_folder = self._path.stat(), self._path.is_dir()
        return Item(self._path.name, is_folder, 0 if is_folder else found.st_size, found.st_mtime_ns // 10**6)

    def children(self) -> list[Item]:
        """List a folder. What is not one has no children."""
        paths = sorted(self._path.iterdir()) if self._path.is_dir() else []
        return list(filter(None, (DiskPath(str(each)).item() for each in paths)))

    def read(self) -> Iterator[bytes]:
        """Yield a file's bytes."""
        with self._path.open("rb") as file:
            yield from iter(lambda: file.read(_CHUNK), b"")

    def write(self, chunks: Iterable[bytes]) -> None:
        """Write a file, which appears whole or not at all."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=self._path.parent) as hidden:
            draft = Path(hidden, ".draft")
            with draft.open("wb") as file:
                file.writelines(chunks)
            draft.replace(self._path)

    def make_folder(self) -> None:
        """Make it a folder."""
        self._path.mkdir(parents=True, exist_ok=True)

    def remove(self) -> None:
        """Remove it, and all below it, at one stroke."""
        if self._path.is_dir() and not self._path.is_symlink():
            hidden = tempfile.mkdtemp(prefix=".", dir=self._path.parent)
            self._path.replace(hidden)
            shutil.rmtree(hidden)
        else:
            self._path.unlink(missing_ok=True)


class BucketPath:
    """A key or prefix in a bucket. It does what a :class:`DiskPath` does."""

    def __init__(self, store: Any, key: str) -> None:
        self._store = store
        self._key = key.strip("/")

    def item(self) -> Item | None:
        if not self._key or any(self._store.list(self._key, chunk_size=1)):
            return Item(self._key.rpartition("/")[2], is_folder=True)
        try:
            return self._file(self._store.head(self._key))
        except FileNotFoundError:
            return None

    def children(self) -> list[Item]:
        found = self._store.list_with_delimiter(self._key)
        folders = [Item(each.rpartition("/")[2], is_folder=True) for each in found["common_prefixes"]]
        return sorted(
            [*folders, *(self._file(each) for each in found["objects"] if each["path"] != self._key)]
        )

    def read(self) -> Iterator[bytes]:
        return map(bytes, self._store.get(self._key).stream(_CHUNK))

    def write(self, chunks: Iterable[bytes]) -> None:
        # Through a file, as obstore cannot read one object from within its write of another.
        with tempfile.TemporaryFile() as file:
            file.writelines(chunks)
            file.seek(0)
            self._store.put(self._key, file)

    def make_folder(self) -> None:
        """Do nothing: a bucket has no folders."""

    def remove(self) -> None:
        for page in self._store.list(self._key, chunk_size=1000):
            self._store.delete([each["path"] for each in page])
        if self._key and self.item():
            self._store.delete(self._key)

    @staticmethod
    def _file(found: Any) -> Item:
        modified = int(found["last_modified"].timestamp() * 1000)
        return Item(found["path"].rpartition("/")[2], False, found["size"], modified)


@cache
def _open_bucket(scheme: str, name: str, options: tuple[tuple[str, str], ...]) -> Any:
    from obstore import store

    kind: Any = {"s3": store.S3Store, "az": store.AzureStore, "gs": store.GCSStore}.get(scheme)
    if kind is None:
        raise LakeflowError(f"A task cannot reach {scheme}:// paths. Use a folder, S3, Azure Storage or GCS.")
    client = {key: value for key, value in options if key.startswith(_CLIENT_OPTIONS)}
    config = {key: value for key, value in options if key not in client}
    return kind(name, config=config, client_options=client)


class Storage:
    """
    The files that a task can reach.

    :param sign_in: Returns a URL as deltalake spells it, and the options that reach it.
    :param engine_is_remote: Whether Spark is a server, which has credentials of its own.
    """

    def __init__(
        self,
        locations: Locations,
        sign_in: Callable[[str], tuple[str, dict[str, str]]],
        *,
        engine_is_remote: bool = False,
    ) -> None:
        self.locations = locations
        self._sign_in = sign_in
        self._engine_is_remote = engine_is_remote
        self._engine_identities: dict[str, dict[str, str]] = {}

    def locate(self, path: str) -> tuple[str, dict[str, str]]:
        """Return a path's absolute path or URL, and its storage options as deltalake and obstore take them."""
        url = _FILE_SCHEME.sub("/", self.locations.resolve(path))
        if "://" not in url:
            return os.path.abspath(url), {}
        url, options = self._sign_in(url)
        return url, options

    def open(self, path: str) -> DiskPath | BucketPath:
        """Return a file or folder, which need not exist."""
        url, options = self.locate(path)
        scheme, is_url, rest = url.partition("://")
        if not is_url:
            return DiskPath(url)
        bucket, _, key = rest.partition("/")
        return BucketPath(_open_bucket(scheme, bucket, tuple(options.items())), key)

    def for_engine(self, path: str) -> str:
        """Return a path as the embedded engine takes it. It signs in by environment variables, which are set."""
        url, options = self.locate(path)
        scheme = url.partition("://")[0]
        if self._engine_is_remote or not options:
            return url
        if scheme == "gs":
            # It takes no token, and would silently act as the machine.
            if "GOOGLE_APPLICATION_CREDENTIALS" not in os.environ:
                raise LakeflowError(
                    f"The engine cannot reach {path} through a connection. "
                    "Set GOOGLE_APPLICATION_CREDENTIALS on the worker, or in spark_env_vars."
                )
            return url
        variables = {
            prefix + name.upper().removeprefix(prefix): value
            for prefix in _VARIABLE_PREFIXES[scheme]
            for name, value in options.items()
        }
        if self._engine_identities.setdefault(scheme, variables) != variables:
            raise LakeflowError(
                f"{path} needs another identity than the {scheme}:// paths that this task's Spark has used, and the "
                "engine has one for each cloud. Give them one connection, or copy the files with dbutils.fs.cp."
            )
        if "AWS_ACCESS_KEY_ID" in variables:
            os.environ.pop("AWS_SESSION_TOKEN", None)  # The worker's own would not go with these keys.
        os.environ.update(variables)
        return url

    def table_for_engine(self, path: str) -> str:
        """Do the same for a Delta table. Sail would keep one whose path needs escaping in another folder."""
        url = self.for_engine(path)
        if odd := re.search(r"[^\w/:.@=+,~-]", url, re.ASCII):
            raise LakeflowError(
                f'The engine cannot keep a Delta table at {url}, because of the "{odd[0]}". '
                "Use a path of ASCII letters, digits and -_.=, or a link with such a path."
            )
        return url
