"""An idle look at a folder on OpenSSH, vsftpd and Samba, beside fsspec's listing. Both keep their sessions."""

import json
import os
from functools import partial

import fsspec

from airflow_lakeflow_triggers import FileArrival
from benchmarks.measure import race, report
from benchmarks.polls import idle_step, make_files
from tests import file_servers
from tests.file_servers import PASSWORD, USER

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
    for count, per_folder in ((100, 100), (20_000, 200)):
        folder = make_files(server.files / str(count), count, per_folder)
        path = f"/drop/{count}" if scheme == "smb" else str(folder)
        spec = FileArrival(f"{scheme}://127.0.0.1{path}", conn_id="it", poll_interval=60, settle=0)
        assert len(peer.find(path)) == count
        contestants = {"watcher": idle_step(spec), "fsspec find": partial(peer.find, path, detail=True)}
        report(f"Idle look at {count:,} files over {scheme.upper()}", race(contestants, 3))


if __name__ == "__main__":
    for scheme, (start, *login) in PROTOCOLS.items():
        with start() as server:
            compare(scheme, server, *login)
