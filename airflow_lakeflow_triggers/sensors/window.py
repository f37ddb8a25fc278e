"""A sensor for another DAG's windows."""

from typing import Unpack

from airflow.sdk import Context, PokeReturnValue
from airflow.sdk.exceptions import AirflowFailException

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.calendars.zones import plain
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.internals.assets import private_asset
from airflow_lakeflow_triggers.internals.supervisor import is_paused
from airflow_lakeflow_triggers.sensors.arguments import SensorArguments
from airflow_lakeflow_triggers.sensors.base import DeferrableSensor
from airflow_lakeflow_triggers.specs.lengths import SpanLike
from airflow_lakeflow_triggers.specs.windows import WindowDependency
from airflow_lakeflow_triggers.stored import windows_asset
from airflow_lakeflow_triggers.timetables.tumbling import TumblingWindowTimetable
from airflow_lakeflow_triggers.triggers.upstreams import read_upstream
from airflow_lakeflow_triggers.triggers.window import TumblingWindowTrigger


class TumblingWindowSensor(DeferrableSensor):
    """
    Waits, at any point in any DAG, until a window DAG has succeeded for this run's data interval.

    :param external_dag_id: The window DAG.
    :param offset: Moves the range from the start of this run's data interval.
    :param size: The length of the range. By default, that of the data interval.
    """

    def __init__(
        self,
        *,
        external_dag_id: str,
        offset: SpanLike | None = None,
        size: SpanLike | None = None,
        **kwargs: Unpack[SensorArguments],
    ) -> None:
        super().__init__(**kwargs)
        self.external_dag_id = external_dag_id
        self._dependency = WindowDependency(external_dag_id, offset, size)
        self.add_inlets([private_asset(windows_asset(external_dag_id))])

    def _needed(self, context: Context) -> Window:
        run = context["dag_run"]
        start, end = run.data_interval_start or run.run_after, run.data_interval_end or run.run_after
        interval, timetable = Window(plain(start), plain(end)), context["dag"].timetable
        if isinstance(timetable, TumblingWindowTimetable) and timetable.spec.grid.follows_clock:
            needed = timetable.spec.range_for(self._dependency, interval)
        else:
            needed = self._dependency.range_for(interval)
        if needed.start >= needed.end:
            raise AirflowFailException(
                'This run covers no stretch of time. Give the sensor a range, like offset="-1 day", size="1 day".'
            )
        return needed

    def poke(self, context: Context) -> PokeReturnValue:
        needed = self._needed(context)
        if is_paused(self.external_dag_id) is None:
            raise AirflowFailException(f'There is no DAG "{self.external_dag_id}". Correct the name.')
        try:
            upstream = read_upstream(self.external_dag_id)
        except DefinitionError as error:
            raise AirflowFailException(str(error)) from None
        if upstream is None:
            self.log.info('"%s" has not run as a window DAG yet.', self.external_dag_id)
            return PokeReturnValue(False)
        if blocker := upstream.progress.blocker(needed):
            self.log.info("Waiting for %s, which %s.", blocker, upstream.explain(blocker.window))
        return PokeReturnValue(blocker is None)

    def wake_up_trigger(self, context: Context) -> TumblingWindowTrigger:
        start, end = self._needed(context)
        return TumblingWindowTrigger(self.external_dag_id, start.isoformat(), end.isoformat())
