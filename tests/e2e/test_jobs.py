import json
import sqlite3

import psutil

from demo.sandbox import path_of, wait_for
from tests.support import ROOT, at, write

SCRIPT = """
    import sys, time
    time.sleep(float(sys.argv[2]) if len(sys.argv) > 2 else 0)
    sys.exit(sys.argv[1] != "ok")
"""


def task(key, *parents, does="ok", **fields):
    """A task that does "ok" or "fail", after any seconds; or one that is a condition."""
    edges = [dict(zip(("task_key", "outcome"), each.split("="), strict=False)) for each in parents]
    if does in ("true", "false"):
        return {
            "task_key": key,
            "depends_on": edges,
            "condition_task": {"op": "EQUAL_TO", "left": does, "right": True},
        }
    script = {"python_file": "script.py", "parameters": does.split()}
    return {"task_key": key, "depends_on": edges, "spark_python_task": script, **fields}


def deploy(dag, settings="", **jobs):
    files = {
        "all.job.yml": json.dumps({"resources": {"jobs": jobs}}),
        "script.py": SCRIPT,
        "lakeflow.yml": settings,
    }
    dag.deploy_bundle(files, *jobs)


def run_once(dag, key="job", **body):
    dag.trigger(f"_{key}", **body)
    return dag.finished(suffix=f"_{key}")[0]


def test_run_if_table(dag):
    parents = {
        "ss": ["s", "s2"],
        "sf": ["s", "f"],
        "ff": ["f", "f2"],
        "sx": ["s", "x"],
        "xx": ["x", "x2"],
        "sd": ["s", "d"],
    }
    run, skip, stop = "success", "skipped", "upstream_failed"
    table = {
        "ALL_SUCCESS": [run, stop, stop, run, skip, skip],
        "AT_LEAST_ONE_SUCCESS": [run, run, stop, run, skip, run],
        "NONE_FAILED": [run, stop, stop, run, skip, run],
        "ALL_DONE": [run, run, run, run, skip, run],
        "AT_LEAST_ONE_FAILED": [skip, run, run, skip, skip, skip],
        "ALL_FAILED": [skip, skip, run, skip, skip, skip],
    }
    tasks = [task("s", does="true"), task("s2", does="true"), task("f", does="fail"), task("f2", does="fail")]
    tasks += [task("x", "s=false"), task("x2", "s=false"), task("d", disabled=True)]
    tasks += [
        task(f"{rule}-{name}", *edges, run_if=rule) for rule in table for name, edges in parents.items()
    ]
    deploy(dag, job={"tasks": tasks})
    states = dag.states(run_once(dag))
    assert {rule: [states[f"{rule}-{name}"] for name in parents] for rule in table} == table


def test_failure_handlers_wait_for_every_parent_and_the_leaves_decide_the_result(dag, airflow):
    tasks = [
        task("A", does="fail"),
        task("B", does="ok 10"),
        task("C", "A", "B", run_if="AT_LEAST_ONE_FAILED"),
    ]
    tasks += [task("join", "A", "B"), task("tidy", "join", run_if="ALL_DONE")]
    tasks += [
        task("no", does="false"),
        task("nor", does="false"),
        task("X", "no=true", "nor=true", run_if="NONE_FAILED"),
    ]
    tasks += [task("guarded", "A", "no=true")]
    deploy(dag, job={"tasks": tasks})
    run = run_once(dag)
    found, states = airflow.tasks(run), dag.states(run)
    assert run["state"] == "success"
    assert [states[key] for key in ("C", "join", "tidy", "X", "guarded")] == [
        "success",
        "upstream_failed",
        "success",
        "skipped",
        "skipped",
    ]
    assert all(at(found[key]["start_date"]) >= at(found["B"]["end_date"]) for key in ("C", "tidy"))


def test_disabled_last_tasks_do_not_hide_a_failure(dag):
    each = {"inputs": "[1]", "task": task("inner")}
    tasks = [task("A", does="fail"), task("off", "A", disabled=True)]
    tasks += [{"task_key": "each", "depends_on": [{"task_key": "off"}], "for_each_task": each}]
    deploy(dag, job={"tasks": tasks}, fine={"tasks": [task("A"), *tasks[1:]]})
    assert run_once(dag, "fine")["state"] == "success"
    run = run_once(dag)
    assert (run["state"], dag.states(run)["off"]) == ("failed", "skipped")


def test_broken_job_shows_its_error_while_its_siblings_run_and_fires_what_it_missed(dag, airflow):
    job = """
        resources:
          jobs:
            {}:
              trigger: {{file_arrival: {{url: DATA, poll_interval: 1}}}}
              tasks: [{{task_key: work, condition_task: {{op: EQUAL_TO, left: a, right: a}}}}]
    """
    native = (ROOT / "tests" / "e2e" / "native_dag.yml").read_text()
    dag.deploy_bundle(
        {"native.yml": native, **{f"{key}.job.yml": job.format(key) for key in "abc"}}, *"abc", "native"
    )
    airflow.watching(f"{dag.id}_c")
    mended = (dag.folder / "c.job.yml").read_text()
    (dag.folder / "c.job.yml").write_text(mended.replace("tasks: [", "tasks: ]"))
    (dag.folder / "databricks.yml").touch()
    [error] = wait_for(dag.import_errors, "the import error")
    assert "c.job.yml:6: this is not valid YAML" in error
    assert airflow.cli("lakeflow", "check", dag.folder, check=False).returncode == 1
    wait_for(lambda: airflow.api(f"dags/{dag.id}_c")["is_stale"], "the broken job to stop")
    write(dag.data / "file", age=3600)
    assert dag.batches(suffix="_a") == dag.batches(suffix="_b") == [["file"]]
    assert dag.runs(suffix="_c") == []
    assert "file_arrival" in airflow.api(f"dagSources/{dag.id}_a")["content"]

    (dag.folder / "c.job.yml").write_text(mended)
    (dag.folder / "databricks.yml").touch()
    assert dag.batches(suffix="_c") == [["file"]]
    wait_for(lambda: not dag.import_errors(), "the error to go")


def test_example_with_a_notebook_a_condition_a_for_each_and_sql(dag):
    dag.connect("sql", "sqlite", host=str(dag.data / "db"))
    example = ROOT / "dags_examples" / "report"
    files = {
        str(file.relative_to(example)): file.read_text()
        for file in example.rglob("*.*")
        if file.suffix != ".pyc"
    }
    dag.deploy_bundle({**files, "lakeflow.yml": "connections: {sql: ID_sql}"}, "regional_report")
    regions = ["'); DROP TABLE reports; --", "{{job.id}} {{ 6 * 7 }}"]
    run = run_once(dag, "regional_report", conf={"regions": ",".join(regions)})
    assert (run["state"], dag.states(run)["nothing_to_do"]) == ("success", "skipped")
    assert (
        sorted(region for (region,) in sqlite3.connect(dag.data / "db").execute("SELECT region FROM reports"))
        == regions
    )


def test_parameters_references_and_secrets_reach_a_notebook(dag, airflow):
    airflow.api("variables", "POST", {"key": f"{dag.id}__word", "value": "hunter2-and-more"})
    notebook = {
        "notebook_path": "book",
        "base_parameters": {
            "beaten": "task",
            "own": "{{task.name}} {{tasks.each.values.twice}} {{unknown}}",
            "secret": "{{secrets/ID/word}}",
        },
    }
    each = {
        "inputs": '[{"n": 1}, {"n": 2}]',
        "concurrency": 2,
        "task": {
            "task_key": "one",
            "notebook_task": {"notebook_path": "twice.py", "base_parameters": {"n": "{{input.n}}"}},
        },
    }
    job = {
        "parameters": [
            {"name": "beaten", "default": "job"},
            {"name": "when", "default": "{{job.trigger.type}}"},
        ],
        "trigger": {"file_arrival": {"url": "DATA"}},
        "tasks": [
            {"task_key": "none", "for_each_task": {"inputs": "[]", "task": task("never", does="fail")}},
            {"task_key": "each", "depends_on": [{"task_key": "none"}], "for_each_task": each},
            {"task_key": "book", "depends_on": [{"task_key": "each"}], "notebook_task": notebook},
        ],
    }
    files = {
        "all.job.yml": json.dumps({"resources": {"jobs": {"job": job}}}),
        "twice.py": "dbutils.jobs.taskValues.set('twice', 2 * int(dbutils.widgets.get('n')))",
        "book.py": "import json\nprint(dbutils.widgets.get('secret'))\ndbutils.notebook.exit(json.dumps(dbutils.widgets.getAll()))",
    }
    dag.deploy_bundle(files, "job")
    airflow.watching(f"{dag.id}_job")
    write(dag.data / "file")
    [run] = dag.finished(suffix="_job")
    seen = json.loads(airflow.xcom(run, "book"))
    assert seen == {
        "beaten": "job",
        "when": "file_arrival",
        "own": "book [2, 4] {{unknown}}",
        "secret": "[secret withheld]",
    }
    assert "hunter2" not in airflow.log(run, "book")


def test_retries_and_time_outs(dag, airflow):
    tasks = [
        task("inherits", does="fail"),
        task("own", does="fail", max_retries=0),
        task("slow", does="ok 100", timeout_seconds=2),
        task("slow_again", does="ok 100", timeout_seconds=2, retry_on_timeout=True),
        {"task_key": "pipeline", "pipeline_task": {"pipeline_id": "1"}},
    ]
    deploy(dag, job={"max_retries": 1, "tasks": tasks})
    run = run_once(dag)
    tries = {key: (each["state"], each["try_number"]) for key, each in airflow.tasks(run).items()}
    assert tries == {
        key: ("failed", n)
        for key, n in {"inherits": 2, "own": 1, "slow": 1, "slow_again": 2, "pipeline": 1}.items()
    }
    assert "cannot run locally" in airflow.log(run, "pipeline")
    assert not [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(dag.folder)]


def test_stopped_task_may_tidy_up_and_sql_that_times_out_is_not_retried(dag, airflow):
    dag.connect("db", "sqlite", host=str(dag.data / "db"))
    query = {"task_key": "sql", "sql_task": {"file": {"path": "endless.sql"}}, "timeout_seconds": 2}
    job = {"tasks": [task("script"), {**query, "max_retries": 1}]}
    files = {
        "all.job.yml": json.dumps({"resources": {"jobs": {"job": job}}}),
        "lakeflow.yml": "connections: {sql: ID_db}",
        "endless.sql": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n",
        "script.py": """
            import os, signal, sys
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(os.mkdir("DATA/tidied")))
            os.mkdir("DATA/started")
            signal.pause()
        """,
    }
    dag.deploy_bundle(files, "job")
    run = dag.trigger("_job")
    wait_for(lambda: dag.states(run)["sql"] == "failed" and (dag.data / "started").exists(), "the time-out")
    assert airflow.tasks(run)["sql"]["try_number"] == 1
    airflow.api(path_of(run), "PATCH", {"state": "failed"})
    wait_for((dag.data / "tidied").exists, "the script to hear that it must stop", 60)


def test_job_time_out_does_not_count_the_wait_at_a_gate(dag, airflow):
    window = {"start": "2026-01-01", "size": "1h", "end": "2026-01-01T01:00", "timezone": "Asia/Tokyo"}
    up = {"trigger": {"tumbling_window": window}, "tasks": [task("work", does="ok 25")]}
    down = {
        "trigger": {"tumbling_window": {**window, "depends_on": [{"job": "up"}]}},
        "timeout_seconds": 20,
        "tasks": [task("slow", does="ok 100")],
    }
    down["tasks"].append(
        {
            "task_key": "quick",
            "condition_task": {
                "op": "EQUAL_TO",
                "left": "{{job.trigger.tumbling_window.end.hour}}",
                "right": 1,
            },
        }
    )
    deploy(dag, up=up, down=down)
    [run] = dag.finished(suffix="_down")
    assert dag.states(run) == {"gate": "success", "quick": "success", "slow": "failed"}
    assert airflow.xcom(run, "quick") == "true"


def test_job_runs_another_without_a_worker_and_a_busy_one_skips_visibly(dag, airflow):
    call = {"job_id": "${resources.jobs.child.id}", "job_parameters": {"seconds": "12"}}
    child = {
        "queue": {"enabled": False},
        "parameters": [{"name": "seconds", "default": "0"}],
        "tasks": [task("work", does="ok {{job.parameters.seconds}}")],
    }
    deploy(dag, parent={"tasks": [{"task_key": "call", "run_job_task": call}]}, child=child)
    parent = dag.trigger("_parent")
    [called] = wait_for(lambda: dag.runs("running", suffix="_child"), "the child")
    wait_for(lambda: dag.states(called)["lakeflow.start"] == "success", "the child to be admitted")
    extra = dag.trigger("_child")
    assert dag.states(parent)["call"] in ("running", "deferred")
    assert dag.finished(suffix="_parent")[0]["state"] == "success"
    dag.finished(2, suffix="_child")
    assert called["conf"] == {"seconds": "12"}
    assert dag.states(extra)["work"] == "skipped"
    assert "max_concurrent_runs of 1" in airflow.api(path_of(extra))["note"]


def test_killed_run_job_task_stops_the_other_job_and_the_one_that_that_runs(dag, airflow):
    def call(key):
        return {"task_key": "call", "run_job_task": {"job_id": f"${{resources.jobs.{key}.id}}"}}

    work = [task("work", does="ok 600", max_retries=1), task("tidy", "work", run_if="ALL_DONE")]
    deploy(dag, parent={"tasks": [call("child")]}, child={"tasks": [call("leaf")]}, leaf={"tasks": work})
    parent = dag.trigger("_parent")
    [leaf] = wait_for(lambda: dag.runs("running", suffix="_leaf"), "the last job")
    wait_for(lambda: dag.states(leaf)["work"] == "running", "its task")
    wait_for(lambda: "running" in airflow.log(parent, "call").partition("Run run_job")[2], "the trigger")
    airflow.api(f"{path_of(parent)}/taskInstances/call", "PATCH", {"new_state": "failed"})
    assert [dag.finished(suffix=each)[0]["state"] for each in ("_leaf", "_child")] == ["failed", "failed"]
    assert dag.states(leaf) == {"work": "failed", "tidy": "failed"}
    assert airflow.tasks(leaf)["work"]["try_number"] == 1
