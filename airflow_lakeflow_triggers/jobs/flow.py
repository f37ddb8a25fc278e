"""Which tasks of a job run: ``run_if``, outcomes, disabled tasks and conditions."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Literal

from airflow_lakeflow_triggers.errors import LakeflowError
from airflow_lakeflow_triggers.jobs.model import Job, Operator, RunIf, Task

Verdict = Literal["run", "excluded", "upstream_failed"]
Result = Literal["success", "failed", "excluded", "disabled"]

# Each rule: whether it lets a task run, given its parents' results, and what the task is otherwise.
# An excluded parent counts as a success, and a disabled one as neither success nor failure.
_RULES: dict[RunIf, tuple[Callable[[set[Result]], bool], Verdict]] = {
    "ALL_SUCCESS": (lambda seen: seen <= {"success", "excluded"}, "upstream_failed"),
    "AT_LEAST_ONE_SUCCESS": (lambda seen: bool(seen & {"success", "excluded"}), "upstream_failed"),
    "NONE_FAILED": (lambda seen: "failed" not in seen, "upstream_failed"),
    "ALL_DONE": (lambda seen: True, "excluded"),
    "AT_LEAST_ONE_FAILED": (lambda seen: "failed" in seen, "excluded"),
    "ALL_FAILED": (lambda seen: seen == {"failed"}, "excluded"),
}
_AFTER_FAILURE = frozenset({"ALL_DONE", "AT_LEAST_ONE_FAILED", "ALL_FAILED"})

_COMPARISONS = {
    "GREATER_THAN": operator.gt,
    "GREATER_THAN_OR_EQUAL": operator.ge,
    "LESS_THAN": operator.lt,
    "LESS_THAN_OR_EQUAL": operator.le,
}


def compare(left: str, op: Operator, right: str) -> bool:
    """Evaluate a condition: equality on text, and order on numbers."""
    if op in ("EQUAL_TO", "NOT_EQUAL"):
        return (left == right) == (op == "EQUAL_TO")
    try:
        return bool(_COMPARISONS[op](Decimal(left), Decimal(right)))
    except InvalidOperation:
        raise LakeflowError(f"{op} compares numbers, but was given {left!r} and {right!r}.") from None


def judge(task: Task, results: Mapping[str, Result], outcomes: Mapping[str, str | None]) -> Verdict:
    """Decide a task's fate once all its parents have ended. ``outcomes`` are those of condition tasks."""
    seen: set[Result] = set()
    for edge in task.depends_on:
        result = results[edge.task_key]
        if edge.outcome and result != "failed" and outcomes.get(edge.task_key) != edge.outcome:
            if task.run_if == "ALL_SUCCESS":
                return "excluded"
            result = "excluded"
        seen.add(result)
    if not seen:
        return "run"
    if "excluded" in seen and seen <= {"excluded", "disabled"}:
        return "excluded"
    passes, otherwise = _RULES[task.run_if]
    return "run" if passes(seen) else otherwise


@dataclass(frozen=True, slots=True)
class Wiring:
    """
    How a task's ``run_if`` is put to Airflow.

    :param rule: The trigger rule that joins its parents.
    :param judged: Whether that rule is too lenient, so that :func:`judge` must be asked as well.
    :param helper: Whether a task ahead of it must do the asking: a task can skip itself, but only
        another's failure makes it ``upstream_failed``.
    """

    rule: Literal["all_success", "none_failed_min_one_success", "all_done"]
    judged: bool = False
    helper: bool = False


_PLAIN = Wiring("all_success")


class JobGraph:
    """What follows from a job's graph."""

    def __init__(self, job: Job) -> None:
        self._tasks = job.by_key

    @cached_property
    def _order(self) -> list[Task]:
        graph = {key: [edge.task_key for edge in task.depends_on] for key, task in self._tasks.items()}
        return [self._tasks[key] for key in TopologicalSorter(graph).static_order()]

    @cached_property
    def disabled(self) -> set[str]:
        """The tasks that are disabled, or that can never run because of one."""
        found = {key for key, task in self._tasks.items() if task.disabled}
        for task in self._order if found else ():
            off = [edge.task_key in found for edge in task.depends_on]
            needs_all = task.run_if in ("ALL_SUCCESS", "ALL_FAILED")
            if any(off) and task.run_if != "ALL_DONE" and (needs_all or all(off)):
                found.add(task.task_key)
        return found

    @cached_property
    def trailing(self) -> set[str]:
        """The disabled tasks that lead to no enabled one. Their parents give the job's result in their place."""
        found = {key for key in self.disabled if self._tasks[key].depends_on}
        for task in reversed(self._order) if found else ():
            if task.task_key not in found:
                found.difference_update(edge.task_key for edge in task.depends_on)
        return found

    @cached_property
    def _awaited(self) -> set[str]:
        """The tasks that have a descendant which may run after they fail, and so must not fail early."""
        found: set[str] = set()
        for task in reversed(self._order):
            if (
                task.task_key in found
                or task.run_if in _AFTER_FAILURE
                or task.run_if == "AT_LEAST_ONE_SUCCESS"
            ):
                found.update(edge.task_key for edge in task.depends_on)
        return found

    def wiring(self, task: Task) -> Wiring:
        """Return the plainest wiring that gives a task Lakeflow's behaviour."""
        edges = task.depends_on
        if not edges:
            return _PLAIN
        if task.task_key in self.disabled or task.run_if in _AFTER_FAILURE:
            return Wiring("all_done", judged=True)
        guarded = any(edge.outcome for edge in edges)
        if len(edges) == 1 and not self._tasks[edges[0].task_key].for_each_task:
            return Wiring("all_success", judged=True) if guarded else _PLAIN
        # Airflow's rules fail a task as soon as one parent fails. Lakeflow waits for them all.
        if (
            (task.run_if == "AT_LEAST_ONE_SUCCESS" and len(edges) > 1)
            or (task.run_if == "ALL_SUCCESS" and guarded)
            or task.task_key in self._awaited
        ):
            return Wiring("all_done", judged=True, helper=True)
        return Wiring("none_failed_min_one_success", judged=guarded)
