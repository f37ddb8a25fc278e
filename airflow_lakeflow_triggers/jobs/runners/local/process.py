"""Runs a command with its output in the task's log, and sees that it dies with the task."""

import json
import os
import selectors
import signal
import socket
import subprocess
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from logging import Logger
from typing import Any

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.channel import CHANNEL_VARIABLE

_GRACE_SECONDS = 5
_LONGEST_LINE = 65_536


class ProcessError(LakeflowError):
    """A task's process has failed."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(f"The task's process exited with {status}. {reason}")
        self.status = status


def run_process(
    command: Sequence[str],
    folder: str,
    environment: Mapping[str, str],
    log: Logger,
    answer: Callable[[Any], Any] | None = None,
) -> None:
    """
    Run a command to its end, and raise if it fails.

    :param answer: Replies to each line of JSON that the command writes to the socket in ``LAKEFLOW_CHANNEL``.
    """
    with ExitStack() as stack:
        # This leads the command's process group, and kills the group when its input closes. That happens
        # however this process ends, SIGKILL included.
        guard = stack.enter_context(
            subprocess.Popen(
                ["sh", "-c", "trap '' TERM; read _; kill -9 0"], stdin=subprocess.PIPE, process_group=0
            )
        )
        ours, theirs = map(stack.enter_context, socket.socketpair())
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env={
                    **os.environ,
                    **environment,
                    "PYTHONUNBUFFERED": "1",
                    CHANNEL_VARIABLE: str(theirs.fileno()),
                },
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                process_group=guard.pid,
            )
        except OSError as error:
            raise LakeflowError(
                f"{command[0]} cannot be started: {error.strerror}. Install it on the worker."
            ) from None
        assert process.stdout is not None
        stack.enter_context(process.stdout)
        stack.callback(_stop, process, guard.pid)
        last: deque[str] = deque(maxlen=1)

        def show(line: bytes) -> None:
            log.info("%s", text := line.decode(errors="replace").rstrip())
            last.extend(filter(None, [text]))

        def reply(line: bytes) -> None:
            ours.sendall(json.dumps(answer and answer(json.loads(line))).encode() + b"\n")

        _pump(process, {process.stdout.fileno(): (show, _LONGEST_LINE), ours.fileno(): (reply, None)})
    if process.returncode:
        raise ProcessError(process.returncode, "".join(last)[:500])


def _pump(
    process: subprocess.Popen[bytes], readers: dict[int, tuple[Callable[[bytes], None], int | None]]
) -> None:
    """Pass on each line until the process has ended. Its children may hold the pipes open for longer."""
    pending = dict.fromkeys(readers, b"")
    with selectors.DefaultSelector() as selector:
        for descriptor in readers:
            selector.register(descriptor, selectors.EVENT_READ)
        reads_after_exit = 32
        while reads_after_exit:
            ended = process.poll() is not None
            events = selector.select(0 if ended else 0.05)
            reads_after_exit = (reads_after_exit - 1 if events else 0) if ended else reads_after_exit
            for key, _ in events:
                handle, limit = readers[key.fd]
                if not (chunk := os.read(key.fd, _LONGEST_LINE)):
                    selector.unregister(key.fd)
                *lines, pending[key.fd] = (pending[key.fd] + chunk).split(b"\n")
                if pending[key.fd] and limit and (not chunk or len(pending[key.fd]) > limit):
                    lines, pending[key.fd] = [*lines, pending[key.fd]], b""
                for line in lines:
                    handle(line)


def _stop(process: subprocess.Popen[bytes], group: int) -> None:
    if process.poll() is None:
        os.killpg(group, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
        process.kill()
        process.wait()
