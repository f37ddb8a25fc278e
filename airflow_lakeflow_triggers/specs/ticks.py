"""A clock as one part of a condition."""

import json
from collections.abc import Sequence
from typing import ClassVar

from airflow_lakeflow_triggers.specs.clock import ClockTrigger
from airflow_lakeflow_triggers.specs.data import DataTrigger, WatchedPlace
from airflow_lakeflow_triggers.specs.deadlines import Deadline


class Ticks(DataTrigger):
    """Watches a clock, so that each of its times is an entry in the ledger, as data is. It is stored by this path."""

    source: ClassVar[str] = "airflow_lakeflow_triggers.sources.ticks:open_source"
    has_changes: ClassVar[bool] = False

    clock: Deadline

    @property
    def identity(self) -> str:
        return json.dumps(self.to_json()["clock"], sort_keys=True)

    @property
    def places(self) -> Sequence[WatchedPlace]:
        return [WatchedPlace(None, "clock", "the clock")]

    def describe(self) -> str:
        assert isinstance(self.clock, ClockTrigger)
        return self.clock.describe()
