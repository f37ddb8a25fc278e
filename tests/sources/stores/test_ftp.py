"""FTP, on a fake server. tests/contract has vsftpd."""

import json

import pytest

from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.hooks.storage import open_store
from airflow_lakeflow_triggers.sources.stores.base import make_stamp, nanoseconds
from airflow_lakeflow_triggers.sources.stores.ftp import parse_line
from airflow_lakeflow_triggers.sources.stores.served import Kind
from tests.fakes.ftp import FakeFtp
from tests.support import at
from tests.watching.world import World

FILE = "Type=file;Size=7;Modify=20200102030405.25; a b.csv"
THEN = nanoseconds(at("2020-01-02T03:04:05"))


@pytest.fixture
def server():
    folders = {"/": ["type=dir; in"], "/in": ["type=cdir; /in", FILE, "type=dir; sub"], "/in/sub": [FILE]}
    with FakeFtp(folders) as server:
        yield server


def listing(store):
    return dict(store.walk(lambda name: False))


def test_mlsd_gives_the_stamps_of_the_first_release_in_one_request_a_folder(server):
    stamp = make_stamp(7, THEN + 250_000_000)
    assert listing(open_store(f"{server.url}/in", None)) == {"a b.csv": stamp, "sub/a b.csv": stamp}
    assert "MDTM" not in server.commands


@pytest.mark.parametrize(
    ("command", "reply"),
    [
        ("MLSD", "425 No data connection"),
        ("MLSD", "550 Denied"),
        ("transfer", "426 Cut"),
        ("CWD", "451 Disk"),
    ],
)
def test_one_bad_reply_is_a_failed_look_and_deletes_nothing(server, command, reply):
    world = World(FileArrival(f"{server.url}/in", events=["created", "deleted"], poll_interval=30))
    world.wait(1)
    server.faults[command] = [reply]
    assert world.wait(30) == []
    assert reply in world.health["error"]
    assert world.wait(200) == []
    assert world.health["error"] is None


def test_session_that_the_server_ended_for_idling_is_replaced(server):
    store = open_store(f"{server.url}/in", None)
    first = listing(store)
    server.faults["CWD"] = ["421 Timeout"]
    assert listing(store) == first
    assert server.commands.count("USER") == 2


def test_windows_listing_asks_an_old_files_time_once(server):
    server.has_mlsd = False
    server.folders["/in"] = [
        "01-02-20  03:04AM       <DIR>          sub",
        "01-02-2020  15:04        12 a b.csv",
    ]
    server.folders["/in/sub"] = []
    store = open_store(f"{server.url}/in", None)
    for _ in range(2):
        assert listing(store) == {"a b.csv": make_stamp(12, THEN)}
    assert server.commands.count("MDTM") == 1


def test_listed_file_without_a_time_is_an_error_and_not_left_out(server):
    server.has_mlsd, server.folders["/in"] = False, ["-rw------- 1 0 0 7 Jan 02  2020 a.csv"]
    server.faults["MDTM"] = ["550 No"]
    with pytest.raises(SourceError, match=r"no time for a\.csv"):
        listing(open_store(f"{server.url}/in", None))


def test_active_mode_is_used_when_the_connection_asks(server, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_IT", json.dumps({"conn_type": "ftp", "extra": {"passive": "false"}}))
    with pytest.raises(SourceError, match=r'No active mode.*"passive"'):
        listing(open_store(f"{server.url}/in", "it"))


def test_refusal_that_repeats_the_password_is_not_quoted(server, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_IT", json.dumps({"conn_type": "ftp", "login": "u", "password": "ab1"}))
    server.faults["PASS"] = ["530 ab1 is wrong"]
    with pytest.raises(SourceError, match="authentication failed") as caught:
        listing(open_store(f"{server.url}/in", "it"))
    assert "ab1" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-rw-r--r--    1 0        0            4096 Jan 04 17:59  a", (" a", Kind.FILE, 4096)),
        ("-rw-r--r--+ 1 root 0 2020 Jan  4  2020 5 May 6 2021 x", ("5 May 6 2021 x", Kind.FILE, 2020)),
        ("drwxr-xr-x 2 jo Domain Users 0 Dec 31 1999 a -> b", ("a -> b", Kind.FOLDER, 0)),
        ("lrwxrwxrwx 1 owner 3 Dec 31 9:05 a -> b", ("a", Kind.LINK, 3)),
        ("prw-r--r-- 1 a b 0 Dec 31 1999 pipe", None),
        ("crw-rw-rw- 1 a b 1, 3 Dec 31 1999 null", None),
        ("total 8", None),
    ],
)
def test_unix_lines(text, expected):
    line = parse_line(text)
    assert (line and line[1:]) == expected


def test_line_in_an_unknown_form_is_an_error():
    with pytest.raises(SourceError, match="unknown form"):
        parse_line("REPORT.CSV;1  2/4  4-JAN-2027 17:59 [USER] (RWED,RWED,,)")
