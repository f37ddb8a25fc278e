"""Which runner each task gets, whether that runner can run it, and where its code is."""

import os

from airflow_lakeflow_triggers.jobs.bundle.checkout import find_checkout
from airflow_lakeflow_triggers.jobs.bundle.checks import References
from airflow_lakeflow_triggers.jobs.bundle.draft import Draft
from airflow_lakeflow_triggers.jobs.bundle.one_time_runs import OneTimeRuns, submitted_code
from airflow_lakeflow_triggers.jobs.bundle.pipelines import pipeline_for_local_run, pipeline_for_own_runner
from airflow_lakeflow_triggers.jobs.findings import FindingError
from airflow_lakeflow_triggers.jobs.model import TASK_TYPES, Job, Task
from airflow_lakeflow_triggers.jobs.plan import Step
from airflow_lakeflow_triggers.jobs.reading.settings import absolute, local_folder
from airflow_lakeflow_triggers.jobs.reading.tree import Keys
from airflow_lakeflow_triggers.jobs.settings import EACH_TASK, LOCAL, Runner
from airflow_lakeflow_triggers.jobs.task_types import BY_AIRFLOW, CODE_FIELDS, DAG, LOCAL_TYPES, find_code

_UNUSED_LOCALLY = {
    "description",
    "webhook_notifications",
    "job_id",
    "warehouse_id",
    "pipeline_id",
    "libraries",
    "existing_cluster_id",
    "new_cluster",
    "job_cluster_key",
    "environment_key",
    "compute",
}


def plan_steps(job: Job, draft: Draft, references: References) -> dict[str, Step]:
    """Return how each task is run. One that cannot be run is a finding, and a step that fails with it."""
    steps, runs = {}, OneTimeRuns(job, draft)
    for index, task in enumerate(job.tasks):
        runner = _runner_of(task, draft)
        at = _keys_of_work(task, index)
        try:
            steps[task.task_key] = _step(job, task, runner, at, draft, runs)
        except FindingError as error:
            if not task.disabled:
                draft.report.add(error.finding)
            steps[task.task_key] = Step(task, runner, problem=str(error.finding))
    if any(step.runner == EACH_TASK for step in steps.values()):
        _check_task_values(job, steps, references, draft)
    if any(step.runner == LOCAL for step in steps.values()):
        _check_identity(draft)
    return steps


def _keys_of_work(task: Task, index: int) -> Keys:
    return ("tasks", index, "for_each_task", "task") if task.for_each_task else ("tasks", index)


def _runner_of(task: Task, draft: Draft) -> Runner:
    work = task.work
    chosen = draft.settings.own_runner_of(draft.entry.key, task.task_key, work.type)
    return chosen or (BY_AIRFLOW if work.condition_task else draft.runner)


def _check_gaps(job: Job, index: int, draft: Draft) -> None:
    """Refuse a task that needs a reference which has no value."""
    needed = []
    for gap in draft.gaps:
        if gap.keys[:2] == ("tasks", index):
            matters = _field(gap.keys[2:]) not in _UNUSED_LOCALLY or "spark_env_vars" in gap.keys
        elif gap.keys[0] == "environment_variables":
            matters = _uses_variables(job, job.tasks[index].work, gap.keys)
        else:
            matters = gap.keys[0] != "tasks" and "spark_env_vars" in gap.keys
        if matters:
            needed.append(gap)
    draft.report.raise_all([gap.error for gap in needed])


def _field(keys: Keys) -> str | int | None:
    """Return the field of a task, or of its type, that some keys lead into. Deeper names are the user's own."""
    keys = keys[2:] if keys[:2] == ("for_each_task", "task") else keys
    return next((key for key in keys if key not in TASK_TYPES), None)


def _uses_variables(job: Job, work: Task, keys: Keys) -> bool:
    """Return whether a task names the set of serverless variables that some keys lead into."""
    wanted, sets = work.extra("environment_variables_key"), job.extra("environment_variables")
    holder = sets[keys[1]] if keys[1:] else None
    return holder.get("environment_variables_key") == wanted if isinstance(holder, dict) else bool(wanted)


def _step(job: Job, task: Task, runner: Runner, at: Keys, draft: Draft, runs: OneTimeRuns) -> Step:
    work = task.work
    called = _called_dag(work, runner, at, draft) if runner in (LOCAL, EACH_TASK) else None
    if runner == EACH_TASK and not called:
        request = runs.request(work, at)
        for gap in draft.gaps:
            if task.for_each_task and gap.keys == (*at[:-1], "inputs"):
                raise gap.error
        return Step(task, EACH_TASK, submitted_code(request, work), request=request)
    _check_gaps(job, int(at[1]), draft)
    if called:
        return Step(task, DAG, called)
    if runner == LOCAL:
        _check_local(task, at, draft)
    if work.pipeline_task and runner == LOCAL:
        return Step(task, LOCAL, pipeline=pipeline_for_local_run(work.pipeline_task, at, draft))
    if work.pipeline_task:
        return Step(task, runner, pipeline=pipeline_for_own_runner(work.pipeline_task, draft))
    return Step(task, runner, _code(job, work, runner, at, draft) if work.type in CODE_FIELDS else None)


def _called_dag(work: Task, runner: Runner, at: Keys, draft: Draft) -> str | None:
    """Return the DAG that a ``run_job_task`` runs, unless its job is one that only Databricks has."""
    call, settings = work.run_job_task, draft.settings
    if call is None:
        return None
    place = draft.node.at(*at, "run_job_task", "job_id")
    if key := settings.key_of(call.job_id):
        legacy = [name for name in call.model_extra or () if name in call.passed]
        if legacy:
            raise FindingError(
                place, f"{legacy[0]} cannot be passed to a DAG. Use job_parameters.", "setting"
            )
        return settings.dag_id(key)
    if runner == LOCAL or "${" in call.job_id:
        message = f'which job has the id {call.job_id} is not known. Give it under ids in lakeflow.yml, as "jobs.KEY".'
        raise FindingError(place, message, "setting", ("ids", f"jobs.KEY_OF_{call.job_id}", call.job_id))
    return None


def _check_identity(draft: Draft) -> None:
    """Say what a job's local tasks cannot honour."""
    instead = {
        "run_as": "They run as the worker's user, with its connections.",
        "permissions": "Airflow's roles decide who may see and run them.",
    }
    for name, effect in instead.items():
        message = f"{name} does not apply to local tasks. {effect}"
        shared = [] if draft.exported else [layer for layer in draft.config.layers if layer.get(name)]
        if draft.node.get(name):
            draft.report.note("warning", draft.node.at(name), message)
        elif shared:
            draft.config.report.note("warning", shared[-1].at(name), message)


def _check_local(task: Task, at: Keys, draft: Draft) -> None:
    work = task.work
    saved_query = work.sql_task and not work.sql_task.file
    if work.type not in LOCAL_TYPES or saved_query:
        what = "a saved query, alert or dashboard" if saved_query else f"a {work.type}"
        message = f'the task "{task.task_key}" is {what}, which cannot run locally. Give it a runner in lakeflow.yml.'
        needs = ("jobs", draft.entry.key, "tasks", task.task_key) if saved_query else ("runners", work.type)
        raise FindingError(draft.node.at(*at, work.type), message, "setting", (*needs, EACH_TASK))
    if work.sql_task and not draft.settings.connections.sql:
        message = f'the task "{task.task_key}" needs a database. Set connections.sql in lakeflow.yml.'
        raise FindingError(
            draft.node.at(*at, "sql_task"), message, "setting", ("connections", "sql", "postgres_default")
        )


def _code(job: Job, work: Task, runner: Runner, at: Keys, draft: Draft) -> str | None:
    """Return the path of a task's code, as a runner on the worker reaches it."""
    holder = getattr(work, work.type)
    *parents, field = CODE_FIELDS[work.type]
    for parent in parents:
        holder = getattr(holder, parent)
    if holder is None:
        return None
    path, root = getattr(holder, field), draft.config.root
    place = draft.node.at(*at, work.type, *parents, field)
    from_git = job.takes_from_git(holder.source)
    is_relative = not path.startswith("/") and ":" not in path
    if is_relative:
        folder = _git_root(draft) if from_git else place.file.parent
        return os.path.normpath(os.path.join(folder, path))
    if mapped := local_folder(path, draft.settings, root):
        return mapped
    if (
        runner != LOCAL
        or path.startswith(f"{draft.config.sync_root}/")
        or find_code(path.removeprefix("file:"), work.type)
    ):
        return str(path.removeprefix("file:"))
    message = f"{path} is not on this machine. Map its folder under workspace_paths in lakeflow.yml."
    raise FindingError(place, message, "setting", ("workspace_paths", path.rpartition("/")[0], "./src"))


def _git_root(draft: Draft) -> str:
    root = draft.config.root
    if draft.settings.git_root:
        return absolute(draft.settings.git_root, root)
    return str(find_checkout(root) or root)


def _check_task_values(job: Job, steps: dict[str, Step], references: References, draft: Draft) -> None:
    """Refuse to submit tasks one by one where a value would not get from one to the next."""
    lost = []
    for found in references.values():
        for keys, names in found:
            if names[0] == "tasks" and names[2] in ("values", "output"):
                setter = next(
                    step
                    for step in steps.values()
                    if names[1] in (step.task.task_key, step.task.work.task_key)
                )
                if setter.runner == EACH_TASK:
                    lost.append((draft.node.at(*keys), names[1]))
    for index, task in enumerate(job.tasks):
        if steps[task.task_key].runner == EACH_TASK and task.work.type in (
            "notebook_task",
            "spark_python_task",
        ):
            at = _keys_of_work(task, index)
            code = find_code(_code(job, task.work, "", at, draft) or "", task.work.type)
            if code and b"taskValues" in code.read_bytes():
                lost.append((draft.node.at(*at), task.task_key))
    for place, key in lost:
        message = (
            f'task values of "{key}" would be lost between runs that are submitted one by one. '
            "Use the databricks runner."
        )
        draft.report.note("setting", place, message, "jobs", draft.entry.key, "runner", "databricks")
        draft.report.blocked = True
