import json
from datetime import timedelta
from types import SimpleNamespace

import pytest
from airflow.sdk import RetryAction
from airflow.sdk.exceptions import AirflowFailException
from airflow.serialization.serialized_objects import DagSerialization

from airflow_lakeflow_triggers import load_jobs
from airflow_lakeflow_triggers.calendars.zones import utc_now
from airflow_lakeflow_triggers.errors import DefinitionError
from tests.e2e.test_jobs import task
from tests.support import ROOT, write


@pytest.fixture
def load(tmp_path):
    def load_job(settings=None, **job):
        file = write(
            tmp_path / "job.yml", json.dumps({"resources": {"jobs": {"job": {"tasks": [task("a")], **job}}}})
        )
        return load_jobs(file, **settings or {})["job"]

    return load_job


def test_ordinary_job_has_no_helper_task(load):
    tasks = [
        task("a"),
        task("b", "a"),
        task("if", "a", does="true"),
        task("c", "if=true"),
        task("d", "b", "c"),
    ]
    assert load(tasks=[*tasks, task("tidy", "a", run_if="ALL_DONE")]).task_ids == [
        "a",
        "b",
        "if",
        "c",
        "d",
        "tidy",
    ]


def test_job_fields_reach_the_dag(load):
    dag = load(
        name="Daily", description="What it does", tags={"team": "data", "x": ""}, max_concurrent_runs=3,
        parameters=[{"name": "n", "default": 5}], max_retries=-1, min_retry_interval_millis=1500,
    )  # fmt: skip
    assert (dag.dag_display_name, dag.description, dag.tags) == ("Daily", "What it does", {"team:data", "x"})
    assert (dag.max_active_runs, dag.params["n"]) == (3, "5")
    assert (dag.tasks[0].retries, dag.tasks[0].retry_delay) == (1_000_000, timedelta(seconds=1.5))
    assert dag.is_paused_upon_creation is None


def begun(dag, seconds_ago):
    """Return the part of a task's context that says when its run began."""
    began = utc_now() - timedelta(seconds=seconds_ago)
    return {
        "dag": dag,
        "dag_run": SimpleNamespace(start_date=began, run_id="r"),
        "ti": SimpleNamespace(start_date=utc_now()),
    }


def test_task_may_run_only_for_what_is_left_of_the_jobs_time_out(load):
    dag = load(timeout_seconds=600)
    dag.tasks[0].pre_execute(begun(dag, 400))
    assert timedelta(seconds=100) < dag.tasks[0].execution_timeout <= timedelta(seconds=200)
    assert dag.dagrun_timeout is None
    with pytest.raises(AirflowFailException, match="time-out of 600 s"):
        dag.tasks[0].execute(begun(dag, 601))


def test_no_retry_is_awaited_past_the_jobs_time_out(load):
    dag = load(timeout_seconds=600, max_retries=1, min_retry_interval_millis=300_000)
    decide = dag.tasks[0].retry_policy.evaluate
    assert decide(OSError(), 1, 1, begun(dag, 10)).action is RetryAction.RETRY
    assert decide(OSError(), 1, 1, begun(dag, 400)).action is RetryAction.FAIL


def test_own_runner_makes_a_pipeline_runnable(load):
    dag = load(
        {"runners": {"pipeline_task": print}},
        tasks=[{"task_key": "p", "pipeline_task": {"pipeline_id": "1"}}],
    )
    step = dag.tasks[0]._work.plan.steps["p"]
    assert (step.runner, step.problem) == (print, None)


def test_wrong_job_gives_file_line_and_remedy(load):
    with pytest.raises(
        DefinitionError, match=r'job.yml:1: job "job": quartz_cron_expression: .* write "0 0 6 \* \* \?"'
    ):
        load(schedule={"quartz_cron_expression": "0 6 * * *"})


def test_serialised_dag_is_the_same_at_each_parse(tmp_path):
    file = write(
        tmp_path / "databricks.yml", (ROOT / "tests" / "jobs" / "bundle" / "every_field.yml").read_text()
    )

    def parse():
        dags = load_jobs(file, user="a@example.com")
        return json.dumps([DagSerialization.to_dict(dag) for dag in dags.values()], sort_keys=True)

    assert parse() == parse()
    assert " at 0x" not in parse()
