import subprocess
import sys

LOADED = """
import sys
from airflow_lakeflow_triggers.plugin import LakeflowPlugin
print(*{name.split(".")[1] for name in sys.modules if name.startswith("airflow_lakeflow_triggers.")})
print(len(LakeflowPlugin().timetables))
"""


def test_plugin_loads_nothing_but_its_listeners_and_middleware_until_it_is_asked_for_timetables():
    printed = subprocess.run(
        [sys.executable, "-c", LOADED], capture_output=True, text=True, check=True
    ).stdout
    *_, packages, timetables = printed.splitlines()
    assert (set(packages.split()), int(timetables) > 5) == (
        {"_lazy", "plugin", "provider", "timetables", "ui"},
        True,
    )
