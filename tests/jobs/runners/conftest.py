import json
import logging
from types import SimpleNamespace

import pytest

from airflow_lakeflow_triggers.jobs.project import read_project
from airflow_lakeflow_triggers.jobs.runners.call import TaskCall
from airflow_lakeflow_triggers.jobs.runners.local.tasks import LOCAL_RUNNERS
from tests.support import at, write


@pytest.fixture
def run(tmp_path, caplog):
    """Run one task for real, in a stand-in for Airflow's context. Return its output and its log."""

    def run_task(task, files, conf=None, job=None, **settings):
        job = {
            "parameters": [{"name": "day", "default": "{{job.start_time.iso_date}}"}],
            "tasks": [{"task_key": "t", **task}],
            **(job or {}),
        }
        for name, text in {"job.yml": json.dumps({"resources": {"jobs": {"j": job}}}), **files}.items():
            write(tmp_path / name, text).chmod(0o755)
        plan = read_project(tmp_path / "job.yml", settings).entries[0].plan
        dag_run = SimpleNamespace(
            conf=conf,
            consumed_asset_events=[],
            run_type="manual",
            run_id="r",
            clear_number=0,
            start_date=at("2027-01-05"),
        )
        call = TaskCall(
            plan, plan.steps["t"], {"ti": SimpleNamespace(id="i", try_number=1), "dag_run": dag_run}
        )
        call.log = logging.getLogger("runner")
        with caplog.at_level(logging.INFO, "runner"):
            return LOCAL_RUNNERS[call.task.type](call), caplog.messages

    return run_task
