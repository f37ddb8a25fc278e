"""The timetable of DAGs that data starts."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from airflow.timetables.simple import AssetTriggeredTimetable
from airflow.utils.types import DagRunType

from airflow_lakeflow_triggers.calendars.words import shorten
from airflow_lakeflow_triggers.internals.described_assets import DescribedAssets
from airflow_lakeflow_triggers.internals.schedules import dump_timetable, load_assets, load_timetable
from airflow_lakeflow_triggers.timetables import base
from airflow_lakeflow_triggers.timetables.clock import ClockTimetable
from airflow_lakeflow_triggers.watching.conditions import Condition

if TYPE_CHECKING:
    from airflow.models.asset import AssetEvent
    from airflow.models.dag import DagModel
    from airflow.models.dagrun import DagRun

_VERSION = 2
_LONGEST_SUMMARY = 80


class DataArrivalTimetable(AssetTriggeredTimetable):
    """
    Enters what comes in the DAG's ledger, and starts runs when its condition holds. ``LakeflowDag`` sets it up.

    :param assets: All the assets that it hears from, joined with ``|``. No other DAG may use its watchers'.
    :param description: What the UI says of the schedule.
    :param clock: Times at which to run as well: this package's timetable, or any of Airflow's.
    :param dag_id: The DAG. One that format 1 serialised has none, and takes no batch until it is parsed again.
    """

    def __init__(
        self,
        assets: Any,
        description: str = "When data arrives",
        clock: Timetable | None = None,
        dag_id: str | None = None,
        condition: Condition | None = None,
    ) -> None:
        # Without batching, the scheduler would start a run for each event without asking.
        super().__init__(assets, batch_asset_events=True)
        self.asset_condition = DescribedAssets.of(self.asset_condition)
        self.description = description
        self.clock = clock
        self.dag_id = dag_id
        self.condition = condition or Condition()
        self.periodic = clock is not None and clock.periodic

    @property
    def summary(self) -> str:
        return shorten(self.description, _LONGEST_SUMMARY)

    def serialize(self) -> dict[str, Any]:
        return {
            **super().serialize(),
            "version": _VERSION,
            "description": self.description,
            "clock": dump_timetable(self.clock) if self.clock else None,
            "dag_id": self.dag_id,
            "condition": self.condition.model_dump(mode="json"),
        }

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        if data.get("version") != _VERSION:
            base.check_version(data)
        # Format 1 could hold only this package's clocks, and so did not name the class.
        load = load_timetable if data["version"] == _VERSION else ClockTimetable.deserialize
        clock = load(data["clock"]) if data["clock"] else None
        condition = Condition.model_validate(data.get("condition", {}))
        return cls(
            load_assets(data["asset_condition"]),
            data["description"],
            clock,
            data.get("dag_id"),
            condition,
        )

    def group_asset_events(
        self, events: Sequence[AssetEvent], triggered_date: pendulum.DateTime
    ) -> Iterable[tuple[pendulum.DateTime, Sequence[AssetEvent]]]:
        from airflow_lakeflow_triggers.internals.intake import take_events

        runs = take_events(self.dag_id, self.condition, events) if events else []
        return [(pendulum.instance(run_after), its_events) for run_after, its_events in runs]

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        if self.clock is None:
            return super().infer_manual_data_interval(run_after=run_after)
        return self.clock.infer_manual_data_interval(run_after=run_after)

    def generate_run_id(self, *, run_type: DagRunType, **details: Any) -> str:
        if self.clock is None or run_type != DagRunType.SCHEDULED:
            return super().generate_run_id(run_type=run_type, **details)
        return self.clock.generate_run_id(run_type=run_type, **details)

    def run_info_from_dag_run(self, *, dag_run: DagRun) -> DagRunInfo:
        if self.clock is None:
            return super().run_info_from_dag_run(dag_run=dag_run)
        return self.clock.run_info_from_dag_run(dag_run=dag_run)

    def next_run_info_from_dag_model(self, *, dag_model: DagModel) -> DagRunInfo | None:
        if self.clock is None:
            return super().next_run_info_from_dag_model(dag_model=dag_model)
        return self.clock.next_run_info_from_dag_model(dag_model=dag_model)

    def next_dagrun_info_v2(
        self, *, last_dagrun_info: DagRunInfo | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        if self.clock is None:
            return None
        return self.clock.next_dagrun_info_v2(last_dagrun_info=last_dagrun_info, restriction=restriction)
