"""How a task's process asks Airflow's for its work and for values. Arguments would show secrets in ``ps``."""

import json
import os
import socket
import threading
from typing import Any

CHANNEL_VARIABLE = "LAKEFLOW_CHANNEL"


class Channel:
    """A socket that carries one line of JSON each way for each request."""

    def __init__(self) -> None:
        self._stream = socket.socket(fileno=int(os.environ.pop(CHANNEL_VARIABLE))).makefile("rwb")
        self._lock = threading.Lock()

    def ask(self, *request: Any) -> Any:
        """Send a request's name and arguments, and return the answer."""
        with self._lock:
            self._stream.write(json.dumps(request, allow_nan=False).encode() + b"\n")
            self._stream.flush()
            error, value = json.loads(self._stream.readline())
        if error:
            raise ValueError(error)
        return value
