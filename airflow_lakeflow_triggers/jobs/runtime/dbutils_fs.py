"""The stand-in for ``dbutils.fs``."""

from typing import NamedTuple

from airflow_lakeflow_triggers.jobs.runtime.storage import Item, Storage


class FileInfo(NamedTuple):
    """An entry of ``dbutils.fs.ls``. A folder's path and name end with a slash."""

    path: str
    name: str
    size: int
    modificationTime: int  # noqa: N815

    def isDir(self) -> bool:  # noqa: N802
        return self.name.endswith("/")

    def isFile(self) -> bool:  # noqa: N802
        return not self.isDir()


class FileUtilities:
    """The calls of ``dbutils.fs``, under the names that Databricks gives their arguments."""

    NAMES = ("ls", "head", "put", "mkdirs", "cp", "mv", "rm")

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def ls(self, path: str) -> list[FileInfo]:
        found = self._existing(path)
        shown = f"dbfs:{path}" if path.startswith("/Volumes/") else path
        if not found.is_folder:
            return [FileInfo(shown, found.name, found.size, found.modified)]
        listed = []
        for each in self._storage.open(path).children():
            name = f"{each.name}/" if each.is_folder else each.name
            listed.append(FileInfo(_join(shown, name), name, each.size, each.modified))
        return listed

    def head(self, file: str, max_bytes: int = 65_536) -> str:
        start = b""
        for chunk in self._storage.open(file).read():
            start += chunk
            if len(start) >= max_bytes:
                break
        return start[:max_bytes].decode(errors="replace")

    def put(self, file: str, contents: str, overwrite: bool = False) -> bool:
        target = self._storage.open(file)
        if not overwrite and target.item():
            raise FileExistsError(f"java.io.FileAlreadyExistsException: {file} exists. Pass overwrite=True.")
        target.write([contents.encode()])
        return True

    def mkdirs(self, dir: str) -> bool:  # noqa: A002
        self._storage.open(dir).make_folder()
        return True

    def cp(self, source: str, dest: str, recurse: bool = False) -> bool:
        found, there = self._existing(source), self._storage.open(dest).item()
        if found.is_folder and not recurse:
            raise IsADirectoryError(f"{source} is a folder. Pass recurse=True.")
        if not found.is_folder and (dest.endswith("/") or (there and there.is_folder)):
            dest = _join(dest, found.name)
        source_url, dest_url = (_join(self._storage.locate(each)[0], "") for each in (source, dest))
        if dest_url.startswith(source_url):
            raise OSError(f"{source} cannot be copied or moved into itself.")
        self._copy(found, source, dest)
        return True

    def mv(self, source: str, dest: str, recurse: bool = False) -> bool:
        return self.cp(source, dest, recurse) and self.rm(source, recurse)

    def rm(self, dir: str, recurse: bool = False) -> bool:  # noqa: A002
        target = self._storage.open(dir)
        if not target.item():
            return False
        # On Databricks such a path is in DBFS. Here it would be the worker's own folder.
        if dir.rstrip("/").count("/") < 2 and not self._storage.locations.find(dir):
            raise PermissionError(f"{dir} is too near the worker's root to remove. Map it under locations.")
        if not recurse and target.children():
            raise OSError(f"{dir} is not empty. Pass recurse=True.")
        target.remove()
        return True

    def _copy(self, found: Item, source: str, dest: str) -> None:
        if not found.is_folder:
            self._storage.open(dest).write(self._storage.open(source).read())
            return
        self.mkdirs(dest)
        for each in self._storage.open(source).children():
            self._copy(each, _join(source, each.name), _join(dest, each.name))

    def _existing(self, path: str) -> Item:
        found = self._storage.open(path).item()
        if found is None:
            # Notebooks tell a missing path by this name in the message.
            raise FileNotFoundError(f"java.io.FileNotFoundException: {path} does not exist.")
        return found


def _join(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}"
