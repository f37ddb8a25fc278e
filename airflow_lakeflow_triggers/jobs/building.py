"""A job's plan, as a DAG."""

from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from airflow.sdk import BaseOperator, Label

from airflow_lakeflow_triggers.dags.lakeflow_dag import LakeflowDag
from airflow_lakeflow_triggers.internals.assets import private_asset
from airflow_lakeflow_triggers.internals.dag_runs import START_TASK, stops_asset
from airflow_lakeflow_triggers.jobs.flow import JobGraph
from airflow_lakeflow_triggers.jobs.model import Task
from airflow_lakeflow_triggers.jobs.plan import JobTrigger, Plan, Step
from airflow_lakeflow_triggers.jobs.runners.notifications import notify
from airflow_lakeflow_triggers.jobs.runners.timing import LakeflowRetries
from airflow_lakeflow_triggers.jobs.settings import EACH_TASK
from airflow_lakeflow_triggers.jobs.task_types import ADF, DAG
from airflow_lakeflow_triggers.jobs.tasks.condition import CONDITION_TASK, ConditionOperator
from airflow_lakeflow_triggers.jobs.tasks.job import LakeflowJobOperator
from airflow_lakeflow_triggers.jobs.tasks.lifecycle import (
    DurationOperator,
    EndOperator,
    StartOperator,
    duration_limits,
)
from airflow_lakeflow_triggers.jobs.tasks.preludes import InputsOperator, RunIfOperator
from airflow_lakeflow_triggers.jobs.tasks.remote import RunLink
from airflow_lakeflow_triggers.jobs.tasks.task import LakeflowTaskOperator
from airflow_lakeflow_triggers.specs.clock import ClockTrigger, Continuous
from airflow_lakeflow_triggers.specs.conditions import Combinable
from airflow_lakeflow_triggers.specs.windows import TumblingWindow
from airflow_lakeflow_triggers.stored import asset_name

# Airflow has no way to say "without limit", and counts tries in 32 bits.
_UNLIMITED_RETRIES = 1_000_000
# Slots in which runs that are about to be skipped can find that out.
_SPARE_RUNS = 2


class JobDag(LakeflowDag):
    """An imported job. Until its triggers first run here, the product that it came from is handling its data."""

    looks_back = False


def build_dag(plan: Plan) -> LakeflowDag:
    """Return a job's DAG, complete and validated."""
    dag = JobDag(plan.dag_id, list(map(_joined, plan.triggers)), **_dag_arguments(plan))
    roots = _add_tasks(dag, plan) if plan.steps else [_add_whole_job(dag, plan)]
    if plan.steps and (plan.job.notifies("on_success") or plan.job.notifies("on_failure")):
        _add_end(dag, plan)
    if plan.steps and duration_limits(plan):
        roots.append(DurationOperator(task_id="lakeflow.duration", plan=plan, dag=dag, retries=2))
    has_condition = any(each.condition and isinstance(each.spec, ClockTrigger) for each in plan.triggers)
    if has_condition or _skips_when_busy(plan) or (plan.steps and plan.job.notifies("on_start")):
        start = _add_start(dag, plan)
        start.set_downstream(roots)
        if has_condition:
            start.set_upstream(ConditionOperator(task_id=CONDITION_TASK, plan=plan, dag=dag, retries=2))
    dag.validate()
    return dag


def _joined(trigger: JobTrigger) -> Combinable:
    """Join a data trigger to its condition, for which its changes wait. A time does not wait, and is skipped."""
    is_clock = isinstance(trigger.spec, ClockTrigger)
    return trigger.spec & trigger.condition if trigger.condition and not is_clock else trigger.spec


def _add_start(dag: LakeflowDag, plan: Plan) -> BaseOperator:
    if not _skips_when_busy(plan):
        return StartOperator(task_id=START_TASK, plan=plan, dag=dag, admissions=None)
    admissions = asset_name(plan.dag_id, "admissions")
    return StartOperator(
        task_id=START_TASK,
        plan=plan,
        dag=dag,
        admissions=admissions,
        inlets=[private_asset(admissions)],
        max_active_tis_per_dag=1,
    )


def _add_end(dag: LakeflowDag, plan: Plan) -> None:
    # Not a DAG callback: Airflow drops those of an imported definition whenever it lists the DAGs folder.
    # As a teardown, this takes no part in the run's result.
    working = [each for each in dag.tasks if not each.is_teardown]
    leaves = [each for each in working if all(child.is_teardown for child in each.downstream_list)]
    end = EndOperator(task_id="lakeflow.end", plan=plan, dag=dag, retries=2)
    end.as_teardown().set_upstream(leaves)


def _skips_when_busy(plan: Plan) -> bool:
    # A skipped window would be a gap, and a skipped batch a lost change.
    by_clock = all(isinstance(each.spec, ClockTrigger) for each in plan.triggers)
    return not plan.job.max_concurrent_runs or (by_clock and not plan.job.queue.enabled)


def _dag_arguments(plan: Plan) -> dict[str, Any]:
    job, specs = plan.job, [each.spec for each in plan.triggers]
    tags = [f"{key}:{value}" if value and "${" not in value else key for key, value in job.tags.items()]
    arguments: dict[str, Any] = {
        "tags": [tag[:100] for tag in tags],
        "params": job.defaults,
        "auto_register": False,
    }
    if job.name and "${" not in job.name:
        arguments["dag_display_name"] = job.name[:2000]
    if job.description:
        arguments["description"] = job.description
    if plan.paused:
        arguments["is_paused_upon_creation"] = True
    if not any(isinstance(spec, TumblingWindow | Continuous) for spec in specs):
        one_per_file = any(getattr(spec, "per_file", False) for spec in specs)
        if "max_concurrent_runs" in job.model_fields_set or not one_per_file:
            spare = _SPARE_RUNS if _skips_when_busy(plan) else 0
            arguments["max_active_runs"] = job.max_concurrent_runs + spare
    return {**arguments, **plan.settings.of_job(plan.key).dag}


def _add_whole_job(dag: LakeflowDag, plan: Plan) -> BaseOperator:
    return LakeflowJobOperator(task_id="job", plan=plan, conn_id=plan.databricks_conn_id, dag=dag)


def _add_tasks(dag: LakeflowDag, plan: Plan) -> list[BaseOperator]:
    """Add the job's tasks, and return those that its graph begins with."""
    flow = JobGraph(plan.job)
    added = {key: _add_task(dag, plan, step, flow) for key, step in plan.steps.items()}
    for task in plan.job.tasks:
        for edge in task.depends_on:
            label = Label(edge.outcome) if edge.outcome else None
            added[task.task_key].first.set_upstream(added[edge.task_key].last, label)
    for key in flow.trailing:
        for operator in added[key]:
            operator.as_teardown()
    return [added[task.task_key].first for task in plan.job.tasks if not task.depends_on]


class _Operators(NamedTuple):
    """What one task became: the operator that its parents lead to, and the one that its children follow."""

    first: Any
    last: Any


def _add_task(dag: LakeflowDag, plan: Plan, step: Step, flow: JobGraph) -> _Operators:
    task, wiring = step.task, flow.wiring(step.task)
    key = task.task_key
    shared: dict[str, Any] = {"plan": plan, "task_key": key, "dag": dag}
    own = {"task_id": key, **shared, **_task_arguments(dag, plan, task)}
    if step.runner == DAG:
        own["inlets"] = [stops_asset()]
    # The default rule is left unsaid, as each argument of an operator is slow.
    joining: dict[str, Any] = {} if wiring.rule == "all_success" else {"trigger_rule": wiring.rule}
    if task.for_each_task:
        inputs = InputsOperator(task_id=f"{key}.inputs", **shared, **joining)
        mapped = LakeflowTaskOperator.partial(max_active_tis_per_dagrun=task.for_each_task.concurrency, **own)
        return _Operators(inputs, mapped.expand(item=inputs.output))
    if not wiring.helper:
        own.update(joining, judged=wiring.judged)
    operator = LakeflowTaskOperator(**own)
    if step.runner in (EACH_TASK, ADF):
        operator.operator_extra_links = (RunLink(),)
    if not wiring.helper:
        return _Operators(operator, operator)
    helper = RunIfOperator(task_id=f"{key}.run_if", **shared, **joining)
    helper.set_downstream(operator)
    return _Operators(helper, operator)


def _task_arguments(dag: LakeflowDag, plan: Plan, task: Task) -> dict[str, Any]:
    work = task.work
    arguments: dict[str, Any] = {}

    def inherited(name: str) -> Any:
        values = (getattr(owner, name) for owner in (work, task, plan.job))
        return next((value for value in values if value is not None), None)

    retries = 0 if work.condition_task else inherited("max_retries")
    if retries is not None:
        interval = timedelta(milliseconds=inherited("min_retry_interval_millis") or 0)
        arguments["retries"] = _UNLIMITED_RETRIES if retries < 0 else retries
        arguments["retry_delay"] = interval
        arguments["retry_policy"] = LakeflowRetries(
            interval, on_timeout=bool(inherited("retry_on_timeout")), job_timeout=plan.job.timeout_seconds
        )
    elif "retries" not in dag.default_args:
        arguments["retries"] = 0
    if seconds := work.timeout_seconds or task.timeout_seconds:
        arguments["execution_timeout"] = timedelta(seconds=seconds)
    if task.description:
        # Airflow reads a text that ends in ".md" as the name of a file.
        arguments["doc_md"] = f"{task.description}\n"
    owners = [work, task] if task.for_each_task else [task]
    for owner in owners:
        if owner.notifies("on_failure"):
            failed = partial(notify, plan, owner, "on_failure")
            arguments.setdefault("on_failure_callback", []).append(failed)
            if not (owner.notification_settings and owner.notification_settings.alert_on_last_attempt):
                arguments.setdefault("on_retry_callback", []).append(failed)
    if work.notifies("on_success"):
        arguments["on_success_callback"] = partial(notify, plan, work, "on_success")
    return arguments
