"""Journals in memory, and a fake workspace whose replies are written by the vendor SDK's models."""

import json
from datetime import UTC, datetime, timedelta
from inspect import signature
from random import Random

import pytest
from databricks.sdk.service import jobs

from airflow_lakeflow_triggers import JobCompletion, LakeflowDag
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.sources import completions, journal
from airflow_lakeflow_triggers.sources.journal import Ending, Journal
from airflow_lakeflow_triggers.stored import completions_asset
from tests.fakes.http import serve
from tests.watching.world import World


def fired(world, seconds=70):
    return [[change["run_id"] for change in run] for run in world.wait(seconds)]


def end(world, dag_id, run_id, state="success", age=0):
    store = world.connections.asset_state(completions_asset(dag_id))
    Journal(store).add([Ending(run_id, state, world.now() - timedelta(seconds=age))])


def test_every_dag_needs_a_fresh_completion_and_the_run_gets_them_all():
    world = World(JobCompletion(["a", "b"]))
    end(world, "b", "history", age=3600)
    end(world, "a", "a1")
    end(world, "a", "a2")
    end(world, "b", "b1", "failed")
    assert fired(world) == []
    assert world.health["waiting_for"] == "a run of b"
    world.restart()
    end(world, "b", "b2")
    assert fired(world) == [["a1", "a2", "b2"]]
    end(world, "b", "b3")
    world.restart()
    assert fired(world) == []


@pytest.mark.parametrize(
    ("status", "runs"), [("SUCCESS", ["good"]), ("FAILED", ["bad"]), ("DONE", ["good", "bad"])]
)
def test_status_chooses_the_completions(status, runs):
    world = World(JobCompletion("a", status))
    end(world, "a", "good")
    end(world, "a", "bad", "failed")
    assert fired(world) == [runs]


def test_journal_is_bounded_and_says_so_to_a_reader_that_fell_behind_it(monkeypatch):
    monkeypatch.setattr(journal, "PAGE_SIZE", 2)
    monkeypatch.setattr(journal, "KEPT_PAGES", 1)
    world = World(JobCompletion("a"))
    end(world, "a", "0")
    assert fired(world) == [["0"]]
    for number in range(1, 9):
        end(world, "a", str(number))
    assert fired(world) + fired(world) == [[None, "6", "7", "8"]]
    assert "left out" in world.runs[-1][0]["note"]
    assert world.connections.asset_state(completions_asset("a")).keys("page") == ["page/3", "page/4"]


def test_journal_that_is_begun_again_repeats_nothing():
    world = World(JobCompletion("a"))
    end(world, "a", "1", age=5)
    assert fired(world) == [["1"]]
    world.connections.asset_state(completions_asset("a")).values.clear()
    end(world, "a", "1", age=75)
    end(world, "a", "2")
    assert fired(world) == [["2"]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: JobCompletion([]), "waits for nothing"),
        (lambda: JobCompletion(["a", "a"]), "listed twice"),
        (lambda: JobCompletion("a b"), "not the id of a DAG"),
        (lambda: JobCompletion("a", "SUCCEEDED"), "status"),
        (lambda: JobCompletion(job_ids=7), "needs a Databricks conn_id"),
        (lambda: JobCompletion("7", conn_id="databricks"), "Give their job_ids"),
        (lambda: LakeflowDag("a", JobCompletion("a")), "waits for the DAG itself"),
    ],
)
def test_what_could_never_hold_is_refused(make, message):
    with pytest.raises(DefinitionError, match=message):
        make()


class FakeJob:
    """The job 7."""

    def __init__(self):
        self.runs, self.time = {}, int(datetime.now(UTC).timestamp() * 1000)

    def tick(self):
        self.time += 1
        return self.time

    def start(self, run_id=None):
        """Start a run, or repair one."""
        run_id = run_id or len(self.runs) + 1
        run = self.runs.setdefault(run_id, jobs.BaseRun(run_id=run_id, start_time=self.tick()))
        run.end_time, run.state = 0, jobs.RunState(life_cycle_state=jobs.RunLifeCycleState.RUNNING)
        return run_id

    def finish(self, run_id, result="SUCCESS"):
        run = self.runs[run_id]
        run.end_time = self.tick()
        run.state = jobs.RunState(jobs.RunLifeCycleState.TERMINATED, result_state=jobs.RunResultState(result))
        return run_id

    def __call__(self, method, path, fields):
        if fields["job_id"] != "7":
            return 404, {"error_code": "RESOURCE_DOES_NOT_EXIST"}
        if path == "/api/2.2/jobs/get":
            return jobs.Job(job_id=7).as_dict()
        assert fields.keys() <= signature(jobs.JobsAPI.list_runs).parameters.keys()
        runs = [
            run
            for run in reversed(self.runs.values())
            if run.start_time >= int(fields.get("start_time_from", 0))
            and not (fields.get("active_only") == "true" and run.end_time)
        ]
        first = int(fields.get("page_token", 0))
        last = first + int(fields["limit"])
        token = str(last) if last < len(runs) else None
        return jobs.ListRunsResponse(runs=runs[first:last], next_page_token=token).as_dict()


@pytest.fixture
def job(monkeypatch):
    monkeypatch.setattr(completions, "_FOLLOWED_RUNS", 3)
    with serve(fake := FakeJob()) as port:
        fields = {"host": "127.0.0.1", "port": port, "schema": "http", "password": "dummy"}
        monkeypatch.setenv("AIRFLOW_CONN_IT", json.dumps({"conn_type": "databricks", **fields}))
        yield fake


def in_databricks(**options):
    return JobCompletion(**{"job_ids": 7, "conn_id": "it", "poll_interval": 60, **options})


def test_history_never_fires_and_a_long_run_does_when_it_ends(job):
    job.time -= 3_600_000
    long = job.start()
    for _ in range(8):
        job.finish(job.start())
    job.time += 3_600_000
    world = World(in_databricks())
    assert fired(world) == []
    job.finish(long, "SUCCESS_WITH_FAILURES")
    world.restart()
    assert fired(world) + fired(world) == [[long]]
    assert world.runs[0][0]["termination_code"] == "SUCCESS_WITH_FAILURES"


def test_repair_that_succeeds_fires(job):
    world = World(in_databricks())
    job.finish(job.start(), "TIMEDOUT")
    assert fired(world) == []
    job.finish(job.start(1))
    assert fired(world) == [[1]]


def test_held_completion_outlives_a_restart_and_any_number_of_newer_runs(job):
    world = World(in_databricks(dag_ids="a"))
    world.wait()
    job.finish(job.start())
    for _ in range(4):
        for _ in range(3):
            job.finish(job.start(), "FAILED")
        world.wait(130)
        world.restart()
    end(world, "a", "a1")
    assert fired(world) == [["a1", 1]]


@pytest.mark.parametrize("seed", range(3))
def test_each_completion_fires_once_in_any_order_of_ends_pauses_and_restarts(job, seed):
    random, world, active, succeeded = Random(seed), World(in_databricks(max_changes=2)), [], []
    world.wait()
    for _ in range(15):
        active += [job.start() for _ in range(random.randrange(5))]
        for run_id in [each for each in active if random.random() < 0.6]:
            active.remove(run_id)
            job.finish(run_id, result := random.choice(["SUCCESS", "FAILED"]))
            succeeded += [run_id] if result == "SUCCESS" else []
        world.paused = random.random() < 0.3
        world.wait(61)
        if world.paused or random.random() < 0.3:
            world.paused = False
            world.restart()
    world.wait(130)
    assert sorted(change["run_id"] for run in world.runs for change in run) == sorted(succeeded)


def test_job_that_the_workspace_lacks_is_explained(job):
    world = World(in_databricks(job_ids=8))
    world.wait(1)
    assert "the job 8: the connection's workspace has no such job" in world.health["error"]
