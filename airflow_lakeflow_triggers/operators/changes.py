"""The first task of a DAG that data starts."""

from typing import Any, NamedTuple

from airflow.sdk import BaseOperator, Context

from airflow_lakeflow_triggers.sources.base import Details


class Firing(NamedTuple):
    """The watcher's asset that started a run, and its changes."""

    asset: str | None = None
    changes: tuple[Details, ...] = ()


def firing(context: Context) -> Firing:
    """Return what fired this run. A manual run, a scheduled one and an event made by hand have no changes."""
    run: Any = context["dag_run"]
    for event in run.consumed_asset_events:
        if event.extra.get("from_trigger") is True:
            return Firing(event.asset.name, tuple(event.extra["payload"]["changes"]))
    return Firing()


class ChangesOperator(BaseOperator):
    """Returns the run's changes. It runs on a worker because only a worker's result can be mapped over."""

    ui_color = "#d6ecff"

    def execute(self, context: Context) -> list[dict[str, Any]]:
        changes = list(firing(context).changes)
        self.log.info("This run has %d changes.", len(changes))
        return changes
