"""SFTP, FTP, FTPS and SMB, on OpenSSH, vsftpd and Samba."""

import gc
import os
import signal
import time

import psutil
import pytest

from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.hooks.storage import open_store
from airflow_lakeflow_triggers.sources.stores.base import make_stamp, modified_ns, size_of
from airflow_lakeflow_triggers.sources.stores.local import LocalStore
from demo.sandbox import free_port, wait_for
from tests.contract import places
from tests.file_servers import PASSWORD, USER, Vsftpd, make_key
from tests.support import write
from tests.watching.world import World

pytestmark = pytest.mark.servers


def on(*kinds):
    return pytest.mark.parametrize("place", kinds, indirect=True)


everywhere = on("Sftp", "Ftp", "Ftps", "Smb")


@pytest.fixture
def place(request, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    place = getattr(places, request.param)(request)
    place.put("in/first.csv")
    return place


def listing(store):
    return dict(store.walk(lambda name: name == "skipped"))


def names(place, url=None):
    return sorted(listing(open_store(url or f"{place.url}/in", "it")))


def refusal(place, url=None):
    with pytest.raises(SourceError) as caught:
        names(place, url)
    text = str(caught.value)
    assert 'the connection "it"' in text
    assert "hunter2" not in text
    return text


def sessions(place):
    """The ports from which this process is connected to the server."""
    return {
        each.laddr.port
        for each in psutil.Process().net_connections()
        if each.raddr and each.raddr.port == place.server.port
    }


@everywhere
def test_listing_is_that_of_a_local_folder(place):
    for name in (
        "a b.csv",
        " lead",
        "é/漢.csv",
        "[x]{y}/a#b%20.csv",
        "-l",
        ".dot",
        "20270101000000 x",
        "skipped/a",
    ):
        place.put(f"in/{name}", name.encode())
    write(place.folder / "in/old.csv", age=400 * 86400)
    (place.folder / "in/empty").mkdir()
    store = open_store(f"{place.url}/in", "it")
    found, local = listing(store), listing(LocalStore(f"{place.folder}/in"))

    def coarse(stamps):
        return {path: (size_of(stamp), modified_ns(stamp) // 10**9) for path, stamp in stamps.items()}

    assert coarse(found) == coarse(local)
    assert {path: store.stamp(path) for path in found} == found
    assert store.read("é/漢.csv") == "é/漢.csv".encode()
    assert store.stamp("absent") is None
    assert not store.atomic


@on("Sftp", "Ftp")
def test_name_that_is_not_utf8_is_listed(place):
    name = os.fsdecode(b"caf\xe9/caf\xe9.csv")
    place.put(f"in/{name}")
    assert names(place) == [name, "first.csv"]


@everywhere
def test_links_are_followed_but_not_in_circles(place):
    place.put("elsewhere/a.csv")
    for name, target in {
        "folder": "../elsewhere",
        "file": "first.csv",
        "broken": "absent",
        "loop": ".",
        "folder/up": "../in",
    }.items():
        (place.folder / "in" / name).symlink_to(target)
    assert names(place) == ["file", "first.csv", "folder/a.csv"]


@on("Sftp", "Ftp")
def test_link_whose_folder_has_gone_is_an_error_and_no_deletion(place):
    place.put("elsewhere/a.csv")
    (place.folder / "in/link").symlink_to("../elsewhere")
    world = World(place.spec(events=["deleted"], poll_interval=30))
    world.wait(61)
    (place.folder / "elsewhere").rename(place.folder / "moved")
    assert world.wait(61) == []
    assert "link leads nowhere" in world.health["error"]


@everywhere
def test_one_session_serves_every_look_is_replaced_when_lost_and_ends_with_its_store(place):
    gc.collect()
    store = open_store(f"{place.url}/in", "it")
    first = listing(store)
    [session] = sessions(place)
    assert listing(store) == first
    assert sessions(place) == {session}
    place.restart_server()
    assert listing(store) == first
    del store
    gc.collect()
    wait_for(lambda: not sessions(place), "the session to end", 20, 0.05)


@everywhere
def test_outage_is_shown_deletes_nothing_and_heals(place):
    world = World(place.spec(events=["created", "deleted"], poll_interval=30))
    world.wait(61)
    place.server.stop()
    try:
        path = place.change()
        assert world.wait(31) == []
        assert f'the connection "it" cannot reach 127.0.0.1:{place.server.port}' in world.health["error"]
    finally:
        place.server.start()
    assert [change["path"] for run in world.wait(150) for change in run] == [path]


@everywhere
def test_upload_that_pauses_fires_once_and_whole(place):
    world = World(FileArrival(f"{place.url}/in", conn_id="it", pattern="slow", poll_interval=10))
    for size in (1, 2, 3):
        place.put("in/slow", b"x" * size)
        assert world.wait(20) == []
    assert [change["size"] for run in world.wait(60) for change in run] == [3]


@everywhere
def test_server_that_goes_silent_is_given_up_after_the_timeout(place, connect):
    connect(place.connection(timeout=2))
    store = open_store(f"{place.url}/in", "it")
    listing(store)
    place.server.signal(signal.SIGSTOP)
    try:
        with pytest.raises(SourceError, match='the connection "it" cannot reach'):
            listing(store)
    finally:
        place.server.signal(signal.SIGCONT)
    assert list(listing(store)) == ["first.csv"]


@everywhere
@pytest.mark.parametrize("folder", ["in", "in/sub"])
@pytest.mark.parametrize("mode", [0o000, 0o111])
def test_barred_folder_is_an_error_and_not_an_empty_one(place, folder, mode):
    place.put("in/sub/a.csv")
    (place.folder / folder).chmod(mode)
    try:
        text = refusal(place)
    finally:
        (place.folder / folder).chmod(0o755)
    assert f"{place.name}/{folder}" in text
    assert "right" in text


@on("Sftp")
def test_failed_look_leaves_no_session_open(place):
    gc.collect()
    store = open_store(f"{place.url}/in/first.csv", "it")
    with pytest.raises(SourceError):
        listing(store)
    wait_for(lambda: not sessions(place), "the session to end", 20, 0.05)


@everywhere
def test_missing_folder_is_told_from_a_file(place):
    with pytest.raises(FileNotFoundError):
        names(place, f"{place.url}/not/yet")
    with pytest.raises(SourceError, match="is not a folder"):
        names(place, f"{place.url}/in/first.csv")


@everywhere
def test_wrong_password_is_named_even_beside_a_session_that_has_the_right_one(place, connect):
    store = open_store(f"{place.url}/in", "it")
    listing(store)
    connect(place.bad)
    assert "authentication failed. Check its login" in refusal(place)


@on("Sftp", "Ftp", "Smb")
def test_host_and_port_come_from_the_url_or_the_connection(place, connect):
    assert names(place, f"{place.scheme}://{place.path()}/in") == ["first.csv"]
    connect({**place.good, "host": "localhost"})
    assert names(place) == ["first.csv"]
    connect({**place.good, "host": None, "login": None, "port": free_port()})
    assert "Check the host and the port" in refusal(place)
    whole = f"{place.scheme}://{place.user}@127.0.0.1:{place.server.port}{place.path()}/in"
    assert names(place, whole) == ["first.csv"]


@on("Sftp")
@pytest.mark.parametrize(
    "extra",
    [
        lambda server: {"private_key": (server.home / "key").read_text()},
        lambda server: {"key_file": str(server.home / "key")},
        lambda server: {
            "private_key": (server.home / "locked-key").read_text(),
            "private_key_passphrase": PASSWORD,
        },
        lambda server: {"key_file": str(server.home / "locked-key"), "private_key_passphrase": PASSWORD},
    ],
    ids=["text", "file", "locked text", "locked file"],
)
def test_private_key_logs_in(place, connect, extra):
    connect({**place.connection(**extra(place.server)), "password": None})
    assert names(place) == ["first.csv"]


@on("Sftp")
def test_bad_private_key_is_named_and_never_quoted(place, connect, tmp_path, caplog):
    make_key(tmp_path / "stranger")
    stranger, locked = (tmp_path / "stranger").read_text(), (place.server.home / "locked-key").read_text()
    for extra, cause in [
        ({"private_key": stranger}, "authentication failed"),
        ({"key_file": str(tmp_path / "stranger")}, "authentication failed"),
        ({"key_file": str(tmp_path / "absent")}, "key_file that cannot be read"),
        ({"private_key": stranger.replace("\n", " ")}, "Check private_key"),
        ({"private_key": locked, "private_key_passphrase": "wrong-hunter2"}, "private_key_passphrase"),
    ]:
        connect({**place.connection(**extra), "password": None})
        text = refusal(place)
        assert cause in text
        assert not [line for line in (stranger + locked).splitlines() if line[:20] in text + caplog.text]


@on("Sftp")
def test_host_key_is_checked(place, connect, tmp_path):
    wrong = make_key(tmp_path / "wrong")
    connect(place.connection(host_key=place.server.other_host_key))
    assert names(place) == ["first.csv"]
    connect(place.connection(host_key=wrong))
    assert "expects another host key" in refusal(place)
    connect(place.connection(host_key=None))
    assert "does not know the host key" in refusal(place)
    connect(place.connection(host_key=None, no_host_key_check="true"))
    assert names(place) == ["first.csv"]

    line = f"[127.0.0.1]:{place.server.port} {place.server.host_key}\n"
    connect(place.connection(host_key=None, known_hosts=str(write(tmp_path / "hosts", line))))
    assert names(place) == ["first.csv"]
    write(tmp_path / ".ssh/known_hosts", line)
    connect(place.connection(host_key=None))
    assert names(place) == ["first.csv"]
    connect(place.connection(host_key=wrong))
    assert "expects another host key" in refusal(place)


@on("Sftp")
def test_ciphers_are_kept_to(place, connect):
    connect(place.connection(ciphers=["aes256-ctr"]))
    assert names(place) == ["first.csv"]
    for extra in (
        {"ciphers": ["aes192-ctr"]},
        {"disabled_algorithms": {"ciphers": ["aes128-ctr", "aes256-ctr"]}},
    ):
        connect(place.connection(**extra))
        assert "no algorithm in common" in refusal(place)


@on("Ftps")
def test_certificate_is_checked(place, connect):
    connect(place.connection(verify=None))
    assert "does not trust the certificate" in refusal(place)
    connect(place.connection(verify=False))
    assert names(place) == ["first.csv"]


@on("Ftps")
def test_tls_is_chosen_by_the_url_or_the_connection(place, connect):
    plain = f"ftp://{place.path()}/in"
    connect(place.connection(verify=None))
    assert "ftps://" in refusal(place, plain)
    for fields in (place.connection(tls=True), {**place.good, "conn_type": "ftps"}):
        connect(fields)
        assert names(place, plain) == ["first.csv"]


@on("Ftp")
def test_server_without_tls_is_not_used_in_plain_text(place):
    assert "that it has TLS" in refusal(place, f"ftps://{place.path()}/in")


@on("Ftp")
def test_implicit_tls(place, connect):
    with Vsftpd.running(tls="implicit") as server:
        write(server.files / "a.csv")
        connect({**place.connection(tls="implicit", verify=str(server.certificate)), "port": server.port})
        assert names(place, f"ftps://{server.files}") == ["a.csv"]


@on("Ftp")
def test_encoding_of_names(place, connect):
    place.put(os.fsdecode("in/счёт/я.csv".encode("cp1251")))
    connect(place.connection(encoding="cp1251"))
    assert names(place, f"{place.url}/in/счёт") == ["я.csv"]


@on("Ftp")
def test_overwrite_of_the_same_size_within_a_listed_minute_is_seen(place):
    store, minute = open_store(f"{place.url}/in", "it"), time.time() // 60 * 60
    for second in (1, 2):
        os.utime(place.folder / "in/first.csv", (minute + second, minute + second))
        assert listing(store) == {"first.csv": make_stamp(1, int(minute + second) * 10**9)}


@on("Smb")
def test_share_comes_from_the_url_or_the_connection(place, connect):
    connect({**place.connection(encrypt=True, auth_protocol="ntlm"), "schema": "drop"})
    for url in (f"smb:///{place.name}/in", f"smb:///drop/{place.name}/in", f"{place.url}/in"):
        assert names(place, url) == ["first.csv"]
    assert 'no share "absent"' in refusal(place, "smb://127.0.0.1/absent/in")
    assert 'may not read the share "barred"' in refusal(place, "smb://127.0.0.1/barred/in")


@on("Smb")
def test_stamps_that_fsspec_gave_are_the_same_versions(place, request):
    import fsspec
    import smbclient

    from airflow_lakeflow_triggers.sources.stores.fsspec import FsspecSession

    for n in range(10):
        place.put(f"in/{n}")
        os.utime(place.folder / f"in/{n}", ns=(0, 1_800_000_000 * 10**9 + 123_456_000 + n * 100))
    request.addfinalizer(smbclient.reset_connection_cache)
    fs = fsspec.filesystem("smb", host="127.0.0.1", port=place.server.port, username=USER, password=PASSWORD)
    store = open_store(f"{place.url}/in", "it")
    new = listing(store)
    for entry in FsspecSession(fs).entries(f"{place.path()}/in"):
        assert store.same_version(entry.stamp, new[entry.name])
    assert not store.same_version(new["0"], new["0"] + 10**6)
