"""Subclasses of specs. The classes here are local to their tests, so nothing could import them."""

import json

import pytest
from airflow.sdk import DAG, dag
from airflow.serialization.serialized_objects import DagSerialization
from pydantic import Field

from airflow_lakeflow_triggers import (
    Continuous,
    Cron,
    FileArrival,
    LakeflowDag,
    ModelUpdate,
    Periodic,
    Recurrence,
    SqlChange,
    Table,
    TableUpdate,
    TumblingWindow,
    WindowDependency,
)
from airflow_lakeflow_triggers.errors import DefinitionError

SIX = "0 0 6 * * ?"
SPECS = [
    (FileArrival, {"url": "/in", "pattern": "*.csv", "quiet_period": "1 minute"}),
    (TableUpdate, {"tables": "/orders", "condition": "ANY_UPDATED"}),
    (SqlChange, {"conn_id": "db", "query": "SELECT 1"}),
    (ModelUpdate, {"model": "churn"}),
    (Cron, {"expression": SIX, "timezone": "Europe/Berlin"}),
    (Periodic, {"interval": 2, "unit": "HOURS"}),
    (Recurrence, {"repeat_interval": "FREQ=DAILY", "start": "2027-01-01", "timezone": "Asia/Tokyo"}),
    (Continuous, {"max_back_off": 60}),
    (TumblingWindow, {"start": "2027-01-01", "size": "1 month", "depends_on": WindowDependency()}),
]


def stored(trigger):
    built = LakeflowDag("dag", trigger)
    built.validate()
    serialised = DagSerialization.to_dict(built)
    assert DagSerialization.from_dict(json.loads(json.dumps(serialised))).dag_id == "dag"
    return serialised


@pytest.mark.parametrize(("kind", "options"), SPECS)
def test_subclass_is_stored_just_as_its_base(kind, options):
    class Extended(kind):
        team: str = "sales"

    class Preset(kind):
        def __init__(self, team):
            super().__init__(**options)

    defaults = type(kind)("Defaults", (kind,), {"__module__": "dag_file", **options})
    expected = stored(kind(**options))
    assert [stored(each) for each in (Extended(**options), Preset("sales"), defaults())] == [expected] * 3


def test_subclass_within_another_spec_is_stored_as_its_base():
    class Daily(Cron):
        expression: str = SIX

    class Lake(Table):
        conn_id: str = "aws"
        owner: str = "sales"

    class Yesterday(WindowDependency):
        offset = "-1 day"

    assert stored(TableUpdate(Lake("s3://lake/t"), expect=Daily())) == stored(
        TableUpdate(Table("s3://lake/t", conn_id="aws"), expect=Cron(SIX))
    )
    assert stored(TumblingWindow("2027-01-01", "1h", depends_on=Yesterday("up"))) == stored(
        TumblingWindow("2027-01-01", "1h", depends_on=WindowDependency("up", "-1 day"))
    )


def test_subclass_default_is_read_and_checked_as_the_option_is():
    class Csv(FileArrival):
        pattern: str = "*.csv"
        quiet_period: int = Field(default=30)

    class Nested(Csv):
        cooldown = -1

    assert Csv("/in").to_json() == {"url": "/in", "pattern": ["*.csv"], "quiet_period": 30}
    assert Nested("/in", pattern=(), cooldown="1m").to_json() == {
        "url": "/in",
        "quiet_period": 30,
        "cooldown": 60,
    }
    with pytest.raises(DefinitionError, match="Nested: cooldown: -1 is negative"):
        Nested("/in")


def test_subclass_of_a_window_cannot_be_mixed_either():
    class Hourly(TumblingWindow):
        size = "1h"

    with pytest.raises(DefinitionError, match="Hourly cannot be mixed"):
        LakeflowDag("dag", [Hourly("2027-01-01"), Cron(SIX)])


def test_method_that_the_scheduler_would_never_call_is_refused():
    with pytest.raises(DefinitionError, match="Weekdays cannot override next_after"):

        class Weekdays(Cron):
            def next_after(self, moment):
                return None


@pytest.mark.parametrize("trigger", [FileArrival("/in"), Cron(SIX), TumblingWindow("2027-01-01", "1h")])
@pytest.mark.parametrize(
    "build", [lambda each: DAG("dag", schedule=each), lambda each: dag("dag", schedule=each)(lambda: None)()]
)
def test_trigger_as_the_schedule_of_a_plain_dag_says_what_to_write(trigger, build):
    with pytest.raises(DefinitionError, match=rf"Write LakeflowDag\(..., trigger={type(trigger).__name__}\("):
        build(trigger)
