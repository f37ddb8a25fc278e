import os
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

names = sys.argv[1:] or [each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)])]
for name in names:
    if name not in ("__main__", "dagster_peer", "live", "measure"):
        with tempfile.TemporaryDirectory(prefix="lakeflow-bench-") as scratch:
            environment = {**os.environ, "AIRFLOW_HOME": scratch, "AIRFLOW__LOGGING__LOGGING_LEVEL": "ERROR"}
            environment.pop("PYTHONDONTWRITEBYTECODE", None)
            subprocess.run([sys.executable, "-m", f"benchmarks.{name}", scratch], env=environment, check=True)
