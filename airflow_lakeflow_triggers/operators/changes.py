"""The first task of a DAG that data starts, and how any task finds its run's changes."""

from typing import Any, NamedTuple

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

from airflow_lakeflow_triggers.calendars.zones import plain
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.supervisor import AssetStore
from airflow_lakeflow_triggers.operators.chosen import chosen_changes, has_chosen_changes
from airflow_lakeflow_triggers.sources.base import Details
from airflow_lakeflow_triggers.stored import asset_name, ledger_asset
from airflow_lakeflow_triggers.watching.batches import format1_changes
from airflow_lakeflow_triggers.watching.ledger import RunRecord


class RunCause(NamedTuple):
    """
    What started a run.

    :param asset: The asset of its first entry.
    :param trigger: The key of that entry's trigger.
    :param alarm: If the run can only fail, why.
    """

    asset: str | None = None
    trigger: str | None = None
    changes: tuple[Details, ...] = ()
    alarm: str | None = None


def firing(context: Context) -> RunCause:
    """Return what fired this run. One that data did not start has only the changes that were chosen for it."""
    run: Any = context["dag_run"]
    if run.run_type != "asset_triggered":
        return _by_hand(context)
    ledger = AssetStore(ledger_asset(run.dag_id))
    record = RunRecord.read(ledger, plain(run.run_after))
    if record is None:
        return _before_the_ledger(run)
    first = record.entries[0]
    return RunCause(
        first.asset, next(iter(first.triggers), None), tuple(record.changes(ledger)), record.alarm
    )


def _by_hand(context: Context) -> RunCause:
    try:
        return RunCause(changes=tuple(chosen_changes(context))) if has_chosen_changes(context) else RunCause()
    except DefinitionError as error:
        # Not raised, so that the tasks that report a failed run can still ask what started it.
        return RunCause(alarm=str(error))


def _before_the_ledger(run: Any) -> RunCause:
    """Read a run of format 1, whose event held its changes, or one from when only assets started the DAG."""
    ours = f"{asset_name(run.dag_id)}/"
    events = run.consumed_asset_events
    proposals = [
        each for each in events if each.asset.name.startswith(ours) and each.extra.get("from_trigger")
    ]
    if events and not proposals:
        return RunCause()
    if proposals and (changes := format1_changes(proposals[0].extra)) is not None:
        return RunCause(proposals[0].asset.name, None, tuple(changes))
    raise AirflowFailException(
        f"Data started this run, but its changes are not in the state of the asset {ledger_asset(run.dag_id)}. "
        "That was cleared, or the DAG was without its triggers for a while. Run them with airflow lakeflow replay."
    )


class ChangesOperator(BaseOperator):
    """Returns the run's changes. It runs on a worker because only a worker's result can be mapped over."""

    ui_color = "#d6ecff"

    def execute(self, context: Context) -> list[dict[str, Any]]:
        found = firing(context)
        if found.alarm:
            raise AirflowFailException(found.alarm)
        self.log.info("This run has %d changes.", len(found.changes))
        return list(found.changes)
