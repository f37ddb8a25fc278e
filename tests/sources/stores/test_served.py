"""What every fsspec file system is held to, on one that keeps a cache, loses its session and hides its failures."""

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.hooks.storage import open_store
from tests.support import write


@pytest.fixture
def system(tmp_path):
    class Unreliable(LocalFileSystem):
        protocol = "unreliable"
        sessions, failing = [], set()

        def __init__(self):
            super().__init__()
            self.is_lost = False
            self.sessions.append(self)

        @classmethod
        def _strip_protocol(cls, path):
            return path.removeprefix("unreliable://")

        def ls(self, path, detail):
            if self.is_lost:
                raise EOFError
            if path in self.failing:
                raise FileNotFoundError(path)
            if path not in self.dircache:
                self.dircache[path] = super().ls(path, detail)
            return self.dircache[path]

    fsspec.register_implementation("unreliable", Unreliable, clobber=True)
    write(tmp_path / "sub/a")
    return Unreliable


def names(store):
    return sorted(dict(store.walk(lambda name: False)))


def test_session_is_reused_without_its_cache_and_replaced_when_lost(system, tmp_path):
    store = open_store(f"unreliable://{tmp_path}", None)
    assert names(store) == ["sub/a"]
    write(tmp_path / "b")
    assert names(store) == ["b", "sub/a"]
    [session] = system.sessions
    session.is_lost = True
    assert names(store) == ["b", "sub/a"]
    assert len(system.sessions) == 2


@pytest.mark.parametrize("folder", ["", "sub"])
def test_folder_that_is_there_but_said_not_to_be_is_an_error(system, tmp_path, folder):
    system.failing.add(str(tmp_path / folder))
    with pytest.raises(SourceError, match="may not read"):
        names(open_store(f"unreliable://{tmp_path}", None))


def test_folder_that_is_removed_during_a_listing_is_left_out(system, tmp_path):
    write(tmp_path / "b")
    listing = open_store(f"unreliable://{tmp_path}", None).walk(lambda name: False)
    assert next(listing)[0] == "b"
    (tmp_path / "sub/a").unlink()
    (tmp_path / "sub").rmdir()
    assert list(listing) == []


def test_missing_folder_is_missing(system, tmp_path):
    with pytest.raises(FileNotFoundError):
        names(open_store(f"unreliable://{tmp_path}/not/yet", None))
