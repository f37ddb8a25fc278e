"""Python files and the entry points of wheels."""

import importlib
import importlib.metadata
import runpy
import sys
from typing import Any

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.runtime.runtime import Runtime


def run_file(runtime: Runtime) -> None:
    """Run a ``spark_python_task``."""
    runpy.run_path(sys.argv[0], run_name="__main__")


def run_wheel(runtime: Runtime) -> None:
    """Run a ``python_wheel_task``."""
    _entry_point(runtime.work["package"], sys.argv[0])()


def _entry_point(package: str, name: str) -> Any:
    try:
        declared = list(importlib.metadata.distribution(package).entry_points.select(name=name))
    except importlib.metadata.PackageNotFoundError:
        declared = []
    try:
        return declared[0].load() if declared else getattr(importlib.import_module(package), name)
    except (ModuleNotFoundError, AttributeError) as error:
        raise LakeflowError(
            f'The entry point "{name}" of {package} cannot be loaded: {error}. '
            "Install the wheel on the worker, or set install_libraries in lakeflow.yml."
        ) from None
