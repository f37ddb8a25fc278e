import os
from datetime import UTC, datetime

import fsspec
import pytest

from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.sources import snapshots
from airflow_lakeflow_triggers.sources.stores.local import LocalStore
from tests.support import write
from tests.watching.world import World


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["A.CSV", "_SUCCESS", "a.csv", "b.txt", "c.csv", "d.csv"]),
        ({"pattern": "*.csv"}, ["a.csv", "c.csv", "d.csv"]),
        ({"pattern": ["*.txt", "sub/*.csv"]}, ["b.txt", "c.csv"]),
        ({"pattern": "sub/**/*.csv"}, ["c.csv", "d.csv"]),
        ({"prefix": "sub/d"}, ["d.csv"]),
        ({"suffix": "a.csv", "case_sensitive": False}, ["A.CSV", "a.csv"]),
        ({"pattern": "_*", "ignore_empty": True, "ignore": []}, []),
        ({"pattern": "*.tmp", "ignore": []}, ["e.tmp"]),
    ],
)
def test_filters(tmp_path, options, expected):
    for name in (
        "a.csv",
        "up/A.CSV",
        "b.txt",
        "sub/c.csv",
        "sub/deep/d.csv",
        "e.tmp",
        ".f.csv",
        "_temporary/g.csv",
    ):
        write(tmp_path / name)
    write(tmp_path / "_SUCCESS", "")
    assert World(FileArrival(tmp_path, **options)).names() == ([expected] if expected else [])


def test_change_describes_the_file(tmp_path):
    os.utime(write(tmp_path / "a.csv", "abc"), (0, 1_800_000_000.5))
    [[change]] = World(FileArrival(f"file://{tmp_path}/", since="2020-01-01")).wait()
    assert change == {
        "kind": "created",
        "path": str(tmp_path / "a.csv"),
        "size": 3,
        "modified_at": datetime.fromtimestamp(1_800_000_000.5, UTC).isoformat(),
    }


def test_file_that_is_opened_again_and_again_fires_only_once_it_has_stopped_growing(tmp_path):
    world = World(FileArrival(tmp_path, poll_interval=1))
    for size in range(1, 20):
        write(tmp_path / "a", "x" * size)
        assert world.wait(0.4 if size == 1 else 1) == []
    assert [[change["size"] for change in run] for run in world.wait()] == [[19]]


def test_replaced_file_and_recreated_empty_flag_each_fire(tmp_path):
    write(tmp_path / "data", "1", age=3600)
    write(tmp_path / "flag", "", age=3600)
    world = World(FileArrival(tmp_path))
    world.wait()
    write(tmp_path / "data", "2")
    assert world.kinds() == [[("modified", "data")]]
    (tmp_path / "flag").unlink()
    write(tmp_path / "flag", "")
    assert world.kinds() == [[("modified", "flag")]]


def test_empty_file_that_gets_its_content_fires_once(tmp_path):
    world = World(FileArrival(tmp_path, ignore_empty=True, events="created"))
    write(tmp_path / "a", "")
    assert world.wait(100) == []
    write(tmp_path / "a", "content")
    assert world.kinds(100) == [[("created", "a")]]


def test_unmounted_volume_is_an_error_and_not_deletions(tmp_path, monkeypatch):
    share = tmp_path / "share"
    write(share / "a", age=3600)
    monkeypatch.setattr(LocalStore, "is_mounted", lambda store: (share / "a").exists())
    world = World(FileArrival(share, events=["created", "deleted"]))
    world.wait()
    share.rename(tmp_path / "away")
    assert world.wait() == []
    assert "has vanished" in world.health["error"]
    share.mkdir()
    assert world.wait(100) == []
    assert "is not mounted" in world.health["error"]
    (tmp_path / "away").rename(share)
    assert world.wait(100) == []
    assert world.health["error"] is None


def test_folder_that_cannot_be_read_is_an_error_and_the_cursor_stays(tmp_path, monkeypatch):
    write(tmp_path / "sub" / "a", age=3600)
    world = World(FileArrival(tmp_path, events=["created", "deleted"]))
    world.wait()
    real_open = os.open

    def denied(path, *rest):  # Permissions do not stop root, whom CI may run as.
        if path.endswith("sub/"):
            raise PermissionError(13, "Permission denied", path)
        return real_open(path, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", denied)
        assert world.wait() == []
    assert "Permission denied" in world.health["error"]
    assert world.wait(100) == []


def test_links_are_followed_but_not_in_circles(tmp_path):
    write(tmp_path / "elsewhere" / "a")
    (tmp_path / "in").mkdir()
    for name, target in {
        "folder": "../elsewhere",
        "circle": ".",
        "broken": "nowhere",
        "self": "self",
    }.items():
        (tmp_path / "in" / name).symlink_to(target)
    os.mkfifo(tmp_path / "in" / "pipe")
    assert World(FileArrival(tmp_path / "in")).names() == [["a"]]


def test_linked_share_that_drops_out_is_an_error_and_fires_nothing_again(tmp_path):
    write(tmp_path / "share/sub/a")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/partner").symlink_to(tmp_path / "share")
    world = World(FileArrival(tmp_path / "in", events=["created", "deleted"]))
    assert world.names() == [["a"]]
    (tmp_path / "share").rename(tmp_path / "away")
    assert world.wait() == []
    assert "the link partner leads nowhere" in world.health["error"]
    world.restart(FileArrival(tmp_path / "in", ignore="partner"))
    assert (world.wait(100), world.health["error"]) == ([], None)
    (tmp_path / "away").rename(tmp_path / "share")
    world.restart(FileArrival(tmp_path / "in", events=["created", "deleted"]))
    assert world.wait(100) == []
    (tmp_path / "in/partner").unlink()
    assert world.kinds() == [[("deleted", "a")]]


@pytest.mark.parametrize(
    "url",
    ["s3://key:hunter/2@lake/in", "sftp://me:hunter#2@host/in", "simplecache::sftp://me:hunter@host/in"],
)
def test_url_with_any_password_is_refused_without_showing_it(url):
    with pytest.raises(DefinitionError, match="could hold a secret") as raised:
        FileArrival(url)
    assert "hunter" not in str(raised.value)


@pytest.mark.parametrize("url", ["s3://lake/12:00/a@b", "sftp://host/a@b", "sftp://me@host:22/in"])
def test_url_that_only_looks_as_if_it_had_a_password_is_taken(url):
    assert FileArrival(url).url == url


def test_too_many_files_are_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_FILES", 2)
    for name in "abc":
        write(tmp_path / name)
    world = World(FileArrival(tmp_path))
    assert world.wait() == []
    assert "more than 2 files, the limit" in world.health["error"]


def test_any_fsspec_url_can_be_watched(tmp_path):
    url, memory = f"memory://{tmp_path.name}", fsspec.filesystem("memory")
    world = World(FileArrival(url, events=["created", "deleted"]))
    world.wait()
    memory.pipe(f"{url}/sub/a b.csv", b"x")
    memory.pipe(f"{url}-sibling/b.csv", b"x")
    assert [[change["path"] for change in run] for run in world.wait(40)] == [[f"{url}/sub/a b.csv"]]
