"""Dagster's daemon with its default settings, and a sensor that looks at a folder every 5 s."""

import os
import signal
import subprocess
from contextlib import contextmanager

from benchmarks.measure import SCRATCH
from tests.support import ROOT, write

DEFINITIONS = f"""
from pathlib import Path
import dagster as dg

@dg.op
def work():
    Path({str(SCRATCH / "dagster.began")!r}).touch()

@dg.job
def load():
    work()

@dg.sensor(job=load, minimum_interval_seconds=5, default_status=dg.DefaultSensorStatus.RUNNING)
def files(context):
    names = sorted(file.name for file in Path({str(SCRATCH / "dagster")!r}).glob("*"))
    yield from (dg.RunRequest(run_key=name) for name in names)

definitions = dg.Definitions(jobs=[load], sensors=[files])
"""


@contextmanager
def dagster():
    home = write(SCRATCH / "dagster-home" / "dagster.yaml", "telemetry: {enabled: false}").parent
    command = [
        ROOT / ".servers/dagster/bin/dagster-daemon",
        "run",
        "-f",
        write(home / "definitions.py", DEFINITIONS),
    ]
    with (home / "daemon.log").open("w") as log:
        environment = {**os.environ, "DAGSTER_HOME": str(home)}
        daemon = subprocess.Popen(
            command, cwd=home, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield
    finally:
        os.killpg(daemon.pid, signal.SIGKILL)
