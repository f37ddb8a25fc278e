"""A task's session on a real Sail. The tests share one process, as PySpark's classes are changed in it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

CHECKS = Path(__file__).with_name("session_checks.py")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    command = [sys.executable, CHECKS, tmp_path_factory.mktemp("session")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    return done.stdout.splitlines(), done.stderr


@pytest.mark.parametrize("name", re.findall(r"^def check_(\w+)", CHECKS.read_text(), re.MULTILINE))
def test_session(outcomes, name):
    passed, errors = outcomes
    assert f"check_{name}" in passed, errors
