"""A job's plan, as a DAG."""

from datetime import timedelta
from functools import partial
from typing import Any

from airflow.sdk import BaseOperator, Label

from airflow_lakeflow_triggers.dags.lakeflow_dag import LakeflowDag
from airflow_lakeflow_triggers.internals.assets import private_asset
from airflow_lakeflow_triggers.internals.dag_runs import START_TASK
from airflow_lakeflow_triggers.jobs.flow import Flow
from airflow_lakeflow_triggers.jobs.model import Task
from airflow_lakeflow_triggers.jobs.plan import Plan, Step
from airflow_lakeflow_triggers.jobs.runners.notifications import notify
from airflow_lakeflow_triggers.jobs.settings import EACH_TASK
from airflow_lakeflow_triggers.jobs.task_types import ADF
from airflow_lakeflow_triggers.jobs.tasks import helpers
from airflow_lakeflow_triggers.jobs.tasks.job import LakeflowJobOperator
from airflow_lakeflow_triggers.jobs.tasks.remote import RunLink
from airflow_lakeflow_triggers.jobs.tasks.task import LakeflowRetries, LakeflowTaskOperator
from airflow_lakeflow_triggers.specs.clock import ClockTrigger, Continuous
from airflow_lakeflow_triggers.specs.windows import TumblingWindow
from airflow_lakeflow_triggers.stored import asset_name

# Airflow has no way to say "without limit", and counts tries in 32 bits.
_UNLIMITED_RETRIES = 1_000_000
# Slots in which runs that are about to be skipped can find that out.
_SPARE_RUNS = 2


def build_dag(plan: Plan) -> LakeflowDag:
    """Return a job's DAG, complete and validated."""
    dag = LakeflowDag(plan.dag_id, [each.spec for each in plan.triggers], **_dag_arguments(plan))
    roots = _add_tasks(dag, plan) if plan.steps else [_add_whole_job(dag, plan)]
    if _reports_its_end(plan):
        # Not a DAG callback: Airflow drops those of an imported definition whenever it lists the DAGs folder.
        # As a teardown, this takes no part in the run's result.
        working = [each for each in dag.tasks if not each.is_teardown]
        leaves = [each for each in working if all(child.is_teardown for child in each.downstream_list)]
        helpers.EndOperator(task_id="lakeflow.end", plan=plan, dag=dag, retries=2).as_teardown().set_upstream(
            leaves
        )
    if plan.steps and helpers.duration_limits(plan):
        roots.append(helpers.DurationOperator(task_id="lakeflow.duration", plan=plan, dag=dag, retries=2))
    if _skips_when_busy(plan) or (plan.steps and plan.job.notifies("on_start")):
        admissions = asset_name(plan.dag_id, "admissions") if _skips_when_busy(plan) else None
        alone: dict[str, Any] = (
            {"max_active_tis_per_dag": 1, "inlets": [private_asset(admissions)]} if admissions else {}
        )
        helpers.StartOperator(
            task_id=START_TASK, plan=plan, admissions=admissions, dag=dag, **alone
        ).set_downstream(roots)
    dag.validate()
    return dag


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
            arguments["max_active_runs"] = job.max_concurrent_runs + _SPARE_RUNS * _skips_when_busy(plan)
    # Otherwise tasks keep the time-out themselves: Airflow's would count a wait at the gate, and skip the last task.
    is_gated = any(getattr(spec, "depends_on", None) for spec in specs)
    if job.timeout_seconds and plan.steps and not is_gated and not _reports_failure(plan):
        arguments["dagrun_timeout"] = timedelta(seconds=job.timeout_seconds)
    return {**arguments, **plan.settings.of_job(plan.key).dag}


def _reports_its_end(plan: Plan) -> bool:
    return bool(plan.steps) and (plan.job.notifies("on_success") or plan.job.notifies("on_failure"))


def _reports_failure(plan: Plan) -> bool:
    tasks = (each for task in plan.job.tasks for each in (task, task.work))
    return _reports_its_end(plan) or any(each.notifies("on_failure") for each in tasks)


def _add_whole_job(dag: LakeflowDag, plan: Plan) -> BaseOperator:
    return LakeflowJobOperator(task_id="job", plan=plan, conn_id=plan.databricks_conn_id, dag=dag)


def _add_tasks(dag: LakeflowDag, plan: Plan) -> list[BaseOperator]:
    """Add the job's tasks, and return those that its graph begins with."""
    flow = Flow(plan.job)
    ends = {key: _add_task(dag, plan, step, flow) for key, step in plan.steps.items()}
    for task in plan.job.tasks:
        for edge in task.depends_on:
            ends[task.task_key][0].set_upstream(
                ends[edge.task_key][1], Label(edge.outcome) if edge.outcome else None
            )
    for key in flow.trailing:
        for operator in ends[key]:
            operator.as_teardown()
    return [ends[task.task_key][0] for task in plan.job.tasks if not task.depends_on]


def _add_task(dag: LakeflowDag, plan: Plan, step: Step, flow: Flow) -> tuple[Any, Any]:
    """Add one task. Return the operator that its parents lead to, and the one that its children follow."""
    task, wiring = step.task, flow.wiring(step.task)
    key = task.task_key
    own: dict[str, Any] = {
        "task_id": key,
        "plan": plan,
        "task_key": key,
        "dag": dag,
        **_task_arguments(dag, plan, task),
    }
    joining: dict[str, Any] = {} if wiring.rule == "all_success" else {"trigger_rule": wiring.rule}
    if task.for_each_task:
        inputs = helpers.InputsOperator(task_id=f"{key}.inputs", plan=plan, dag=dag, **joining)
        mapped = LakeflowTaskOperator.partial(max_active_tis_per_dagrun=task.for_each_task.concurrency, **own)
        return inputs, mapped.expand(item=inputs.output)
    operator = LakeflowTaskOperator(
        **own,
        **({} if wiring.helper or not (wiring.judged or joining) else {**joining, "judged": wiring.judged}),
    )
    if step.runner in (EACH_TASK, ADF):
        operator.operator_extra_links = (RunLink(),)
    if not wiring.helper:
        return operator, operator
    helper = helpers.RunIfOperator(task_id=f"{key}.run_if", plan=plan, dag=dag, **joining)
    helper.set_downstream(operator)
    return helper, operator


def _task_arguments(dag: LakeflowDag, plan: Plan, task: Task) -> dict[str, Any]:
    work, arguments = task.work, dict[str, Any]()

    def inherited(name: str) -> Any:
        return next(
            (value for owner in (work, task, plan.job) if (value := getattr(owner, name)) is not None), None
        )

    if (retries := 0 if work.condition_task else inherited("max_retries")) is not None:
        interval = timedelta(milliseconds=inherited("min_retry_interval_millis") or 0)
        arguments["retries"] = _UNLIMITED_RETRIES if retries < 0 else retries
        arguments["retry_delay"] = interval
        arguments["retry_policy"] = LakeflowRetries(interval, on_timeout=bool(inherited("retry_on_timeout")))
    elif "retries" not in dag.default_args:
        arguments["retries"] = 0
    if seconds := work.timeout_seconds or task.timeout_seconds:
        arguments["execution_timeout"] = timedelta(seconds=seconds)
    if task.description:
        # Airflow reads a text that ends in ".md" as the name of a file.
        arguments["doc_md"] = f"{task.description}\n"
    for owner in (work,) if work is task else (work, task):
        if owner.notifies("on_failure"):
            failed = partial(notify, plan, owner, "on_failure")
            arguments.setdefault("on_failure_callback", []).append(failed)
            if not (owner.notification_settings and owner.notification_settings.alert_on_last_attempt):
                arguments.setdefault("on_retry_callback", []).append(failed)
    if work.notifies("on_success"):
        arguments["on_success_callback"] = partial(notify, plan, work, "on_success")
    return arguments
