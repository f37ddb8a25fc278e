"""Jobs against a fake Databricks, with a real SMTP server."""

import json
from email import message_from_bytes
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from databricks.sdk.service import jobs

from demo.sandbox import free_port, path_of, wait_for
from tests.fakes.databricks import FakeDatabricks
from tests.fakes.http import serve
from tests.support import write

NIGHTLY = """
    resources:
      pipelines:
        bronze: {name: bronze}
      jobs:
        nightly:
          name: Nightly <b>
          schedule:
            quartz_cron_expression: 0 30 1 5 1 ? 2026
            timezone_id: America/New_York
            backfill_from: 2026-01-01
          email_notifications: {on_failure: [team@example.com]}
          parameters:
            - {name: day, default: "{{job.trigger.time.iso_datetime}}"}
            - {name: run, default: "{{job.name}}"}
          job_clusters:
            - job_cluster_key: shared
              new_cluster: {num_workers: 1, spark_env_vars: {KEY: "{{secrets/scope/key}}"}}
          tasks:
            - task_key: refresh
              pipeline_task: {pipeline_id: "${resources.pipelines.bronze.id}"}
            - task_key: report
              depends_on: [{task_key: refresh}]
              job_cluster_key: shared
              max_retries: 1
              notebook_task: {notebook_path: src/report.py}
"""
SETTINGS = """
    connections: {{databricks: ID_databricks, smtp: ID_smtp}}
    user: someone@example.com
    ids: {{pipelines.bronze: abc}}
    runner: {}
"""


@pytest.fixture
def databricks(dag):
    live = jobs.CronSchedule("0 0 6 * * ?", "UTC", jobs.PauseStatus.UNPAUSED)
    fake = FakeDatabricks({7: jobs.JobSettings(name="Nightly <b>", schedule=live)})
    with serve(fake) as port:
        dag.connect(
            "databricks", "databricks", host="127.0.0.1", port=port, schema="http", password="dummy-token"
        )
        yield fake
    assert fake.faults == []


@pytest.fixture
def inbox(dag):
    received = []

    async def keep(server, session, envelope):
        received.append(message_from_bytes(envelope.content))
        return "250 OK"

    server = Controller(
        SimpleNamespace(handle_DATA=keep), hostname="127.0.0.1", port=free_port(), ready_timeout=30
    )
    server.start()
    extra = {"disable_ssl": True, "disable_tls": True, "from_email": "airflow@example.com"}
    dag.connect("smtp", "smtp", host="127.0.0.1", port=server.port, extra=extra)
    yield received
    server.stop()


def deploy(dag, runner):
    root = "bundle: {name: shop}\ninclude: ['*.job.yml']"
    dag.deploy_bundle(
        {"databricks.yml": root, "n.job.yml": NIGHTLY, "lakeflow.yml": SETTINGS.format(runner)}, "nightly"
    )


def test_nightly_job_is_submitted_task_by_task_and_mails_its_failure(dag, airflow, databricks, inbox):
    databricks.result_of = lambda request: "FAILED" if "notebook_task" in request["tasks"][0] else "SUCCESS"
    deploy(dag, "databricks-tasks")
    [run] = dag.finished(suffix="_nightly")
    assert dag.states(run) == {"refresh": "success", "report": "failed", "lakeflow.end": "success"}
    assert run["state"] == "failed"
    refresh, report, retry = (each["tasks"][0] for each in databricks.runs)
    assert refresh == {"task_key": "refresh", "pipeline_task": {"pipeline_id": "abc"}}
    assert report == retry
    assert report["new_cluster"]["spark_env_vars"] == {"KEY": "{{secrets/scope/key}}"}
    assert report["notebook_task"] == {
        "notebook_path": "/Workspace/Users/someone@example.com/.bundle/shop/default/files/src/report",
        "base_parameters": {"day": "2026-01-05T06:30:00Z", "run": "Nightly <b>"},
    }
    links = airflow.api(f"{path_of(run)}/taskInstances/refresh/links")
    assert links["extra_links"] == {"See the run": "https://workspace.invalid/run/1"}
    [mail] = wait_for(lambda: inbox, "the mail")
    assert (mail["To"], mail["Subject"]) == ("team@example.com", 'Job "Nightly <b>" failed')
    assert b"Nightly &lt;b&gt;" in mail.get_payload(0).get_payload(decode=True)


def test_whole_job_defers_warns_of_a_live_trigger_and_is_cancelled_with_its_task(dag, airflow, databricks):
    databricks.result_of = lambda request: None
    deploy(dag, "databricks")
    [run] = wait_for(lambda: dag.runs(suffix="_nightly"), "the run")
    wait_for(lambda: "RUNNING" in airflow.log(run, "job"), "the trigger to be waiting")
    assert dag.states(run) == {"job": "deferred"}
    assert "still has a live trigger" in airflow.log(run, "job")
    assert (databricks.runs[0]["job_id"], databricks.runs[0]["job_parameters"]) == (
        7,
        {"day": "2026-01-05T06:30:00Z"},
    )
    airflow.api(f"{path_of(run)}/taskInstances/job", "PATCH", {"new_state": "failed"})
    wait_for(lambda: databricks.cancelled == [1], "the run to be cancelled")

    databricks.result_of = lambda request: "SUCCESS"
    dag.clear(run)
    wait_for(lambda: dag.state_of(run) == "success", "the cleared run")
    assert len(databricks.runs) == 2


def test_retry_after_a_lost_worker_submits_nothing_twice_and_a_time_out_cancels(dag, airflow, databricks):
    databricks.result_of = lambda request: None if request.get("job_parameters") else "SUCCESS"
    dag.deploy("""
        import os
        from airflow_lakeflow_triggers.hooks.databricks import DatabricksRuns
        from airflow_lakeflow_triggers.operators import LakeflowJobOperator

        def die_after_submitting(context):
            if context["ti"].try_number == 1:
                submit = DatabricksRuns.submit
                DatabricksRuns.submit = lambda *arguments: (submit(*arguments), os.kill(os.getpid(), 9))

        with DAG(ID, default_args={"conn_id": ID + "_databricks", "job_id": 7}):
            lost = LakeflowJobOperator(task_id="lost", retries=1, retry_delay=0, pre_execute=die_after_submitting)
            lost >> LakeflowJobOperator(task_id="slow", job_parameters={"a": "b"}, execution_timeout=timedelta(seconds=15))
    """)
    dag.trigger()
    [run] = dag.finished()
    assert dag.states(run) == {"lost": "success", "slow": "failed"}
    assert airflow.tasks(run)["lost"]["try_number"] == 2
    assert (len(databricks.runs), set(databricks.cancelled)) == (2, {2})


def test_burst_of_files_reaches_databricks_in_batches_that_fit_its_parameters(dag, databricks):
    job = """
        resources:
          jobs:
            job:
              trigger: {file_arrival: {url: DATA, poll_interval: 1}}
              parameters: [{name: files, default: "{{job.trigger.changes}}"}]
              tasks: [{task_key: t, notebook_task: {notebook_path: /nb}}]
    """
    names = [f"orders é {number:03}.csv" for number in range(75)]
    for name in names:
        write(dag.data / name, age=3600)
    settings = "connections: {databricks: ID_databricks}\nrunner: databricks\nids: {jobs.job: 7}\ncutover: 2020-01-01"
    dag.deploy_bundle({"a.job.yml": job, "lakeflow.yml": settings}, "job")

    def sent():
        lists = [json.loads(run["job_parameters"]["files"]) for run in databricks.runs]
        return sorted(Path(change["path"]).name for each in lists for change in each)

    wait_for(lambda: len(sent()) >= len(names), "every file to be sent")
    assert sent() == names
    assert max(len(json.dumps(run["job_parameters"])) for run in databricks.runs) <= 10_000


def test_start_success_and_duration_notifications_and_one_that_fails(dag, inbox):
    called = []
    job = """
        resources:
          jobs:
            job:
              email_notifications: &mail
                on_start: [a@example.com]
                on_success: [a@example.com]
                on_duration_warning_threshold_exceeded: [a@example.com]
              webhook_notifications: {on_start: [{id: dead}, {id: chat}]}
              health: &health {rules: [{metric: RUN_DURATION_SECONDS, op: GREATER_THAN, value: 2}]}
              tasks:
                - {task_key: work, spark_python_task: {python_file: wait.py}, email_notifications: *mail, health: *health}
    """
    wait = "import os, time\nwhile not os.path.exists('DATA/go'): time.sleep(0.2)"
    settings = "connections: {smtp: ID_smtp}\nwebhooks: {chat: ID_chat, dead: ID_missing}"
    with serve(lambda method, path, body: called.append(body)) as port:
        dag.connect("chat", "http", host=f"http://127.0.0.1:{port}/hook")
        dag.deploy_bundle({"a.job.yml": job, "wait.py": wait, "lakeflow.yml": settings}, "job")
        dag.trigger("_job")
        wait_for(lambda: len(inbox) == 4, "the start and duration mails")
        (dag.data / "go").touch()
        assert dag.finished(suffix="_job")[0]["state"] == "success"
    wait_for(lambda: len(inbox) == 6, "the success mails")
    endings = ("started", "is running longer than expected", "succeeded")
    assert {mail["Subject"] for mail in inbox} == {
        f'Job "job"{task} {end}' for task in ("", ', task "work"') for end in endings
    }
    assert [body["event_type"] for body in called] == ["jobs.on_start"]
