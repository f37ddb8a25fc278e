"""An idle look at a folder on OpenSSH, vsftpd and Samba, beside fsspec's listing. Both keep their sessions."""

import json
import os
import time
from functools import partial

import fsspec

from airflow_lakeflow_triggers import FileArrival
from benchmarks.measure import race, report
from benchmarks.polls import idle_step, make_files
from tests import file_servers
from tests.file_servers import PASSWORD, USER

WEEK = 7 * 24 * 3600
PROTOCOLS = {
    "sftp": (file_servers.openssh, "sftp", USER),
    "ftp": (file_servers.vsftpd, "ftp", "anonymous"),
    "smb": (file_servers.samba, "samba", USER),
}


def compare(scheme, server, conn_type, user):
    keys = {"look_for_keys": False} if scheme == "sftp" else {}
    extra = {"host_key": server.host_key, **keys} if keys else {}
    place = {"host": "127.0.0.1", "port": server.port, "password": PASSWORD}
    os.environ["AIRFLOW_CONN_IT"] = json.dumps(
        {"conn_type": conn_type, "login": user, "extra": extra, **place}
    )
    peer = fsspec.filesystem(scheme, username=user, **place, **keys)
    peer.dircache.use_listings_cache = False
    cases = [(100, 100, WEEK), (20_000, 200, WEEK)]
    if scheme == "ftp":
        cases.append((20_000, 200, 0))  # Without MLSD, a new file's time takes a request of its own.
    for count, per_folder, age in cases:
        folder = make_files(server.files / f"{count}-{age}", count, per_folder)
        for file in folder.glob("*/*"):
            os.utime(file, (time.time() - age,) * 2)
        path = f"/drop/{folder.name}" if scheme == "smb" else str(folder)
        spec = FileArrival(f"{scheme}://127.0.0.1{path}", conn_id="it", poll_interval=60, settle=0)
        assert len(peer.find(path)) == count
        contestants = {"watcher": idle_step(spec), "fsspec find": partial(peer.find, path, detail=True)}
        title = f"Idle look at {count:,} {'old' if age else 'new'} files over {scheme.upper()}"
        report(title, race(contestants, 3))


if __name__ == "__main__":
    for scheme, (start, *login) in PROTOCOLS.items():
        with start() as server:
            compare(scheme, server, *login)
