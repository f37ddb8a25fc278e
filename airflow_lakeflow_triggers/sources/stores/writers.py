"""
Whether a local file is still being written.

Linux refuses a read lease on a file that any process has open for writing, in any container. That says
nothing of a writer on another machine, so it is trusted only on a disk of this one.
"""

import fcntl
import os
import signal
import sys
import time

import psutil

from airflow_lakeflow_triggers.sources.stores.base import Stamp, Writing, make_stamp

_LOCAL_DISKS = frozenset(
    {
        "apfs",
        "bcachefs",
        "btrfs",
        "ext2",
        "ext3",
        "ext4",
        "f2fs",
        "hfs",
        "jfs",
        "overlay",
        "tmpfs",
        "xfs",
        "zfs",
    }
)

_is_local_by_device: dict[int, bool] = {}


def inspect_writing(path: str, stamp: Stamp) -> Writing:
    """Return what this machine knows of the writing of a file that was listed with this stamp."""
    try:
        if not is_on_a_local_disk(path):
            return Writing()
        is_open = _is_open_for_writing(path)
        stat = os.stat(path)
    except FileNotFoundError:
        return Writing()
    if make_stamp(stat.st_size, stat.st_mtime_ns) != stamp:
        return Writing(is_open)
    return Writing(is_open, time.time() - stat.st_ctime)


def is_on_a_local_disk(path: str) -> bool:
    """Return whether only this machine can write to a path, or to the nearest folder above it that exists."""
    while not os.path.exists(path):
        path = os.path.dirname(path.rstrip("/")) or "/"
    device = os.stat(path).st_dev
    if device not in _is_local_by_device:
        real = os.path.realpath(path) + "/"
        kinds = {each.mountpoint.rstrip("/") + "/": each.fstype for each in psutil.disk_partitions(all=True)}
        nearest = max((mount for mount in kinds if real.startswith(mount)), key=len, default="")
        _is_local_by_device[device] = kinds.get(nearest) in _LOCAL_DISKS
    return _is_local_by_device[device]


def _is_open_for_writing(path: str) -> bool | None:
    if sys.platform != "linux":
        return None
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        # A writer that comes during the lease has its holder signalled. SIGIO, the default, would kill it.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        # Not left to close(): a process forked meanwhile would keep the lease.
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None  # Only the file's owner, or a process with CAP_LEASE, may ask.
    finally:
        os.close(descriptor)
    return False
