"""The script that a local task's process runs."""

import importlib.util
import sys
from pathlib import Path


def main() -> None:
    """Import this package alone, and not what is installed beside it, and run the task."""
    package = Path(__file__).parents[2]
    del sys.path[0]
    spec = importlib.util.spec_from_file_location(package.name, package / "__init__.py")
    assert spec is not None
    assert spec.loader is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])

    from airflow_lakeflow_triggers.jobs.runtime.launch import launch

    launch()


if __name__ == "__main__":
    main()
