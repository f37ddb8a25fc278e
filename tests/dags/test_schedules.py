"""Airflow's own schedules beside a data trigger. A plain DAG on the same schedule is the oracle."""

from datetime import timedelta

import pendulum
import pytest
from airflow.sdk import (
    DAG,
    Asset,
    AssetAlias,
    AssetAndTimeSchedule,
    AssetOrTimeSchedule,
    CronDataIntervalTimetable,
    CronPartitionTimetable,
    CronTriggerTimetable,
    EventsTimetable,
    MultipleCronTriggerTimetable,
)
from airflow.serialization.serialized_objects import DagSerialization
from airflow.timetables import assets as core
from airflow.timetables import trigger as core_trigger
from airflow.timetables.base import TimeRestriction
from dateutil.relativedelta import relativedelta

from airflow_lakeflow_triggers import Cron, FileArrival, LakeflowDag, TumblingWindow
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.timetables import QuartzTimetable

FILES, A, B = FileArrival("/in"), Asset("a", extra={"team": "sales"}), Asset("b")
START = pendulum.datetime(2026, 3, 27, tz="Europe/Berlin")
DAILY = CronTriggerTimetable("0 6 * * *", timezone="UTC")


def stored(dag):
    dag.validate()
    return DagSerialization.from_dict(DagSerialization.to_dict(dag)).timetable


def runs(dag):
    timetable, last, found = stored(dag), None, []
    restriction = TimeRestriction(earliest=START, latest=None, catchup=True)
    while len(found) < 4 and (
        last := timetable.next_dagrun_info_v2(last_dagrun_info=last, restriction=restriction)
    ):
        found.append(last)
    assert found
    return found, timetable.infer_manual_data_interval(run_after=START.add(days=9)), timetable.periodic


@pytest.mark.parametrize("intervals", ["True", "False"])
@pytest.mark.parametrize(
    "schedule",
    [
        "30 2 * * *",
        "@daily",
        "@once",
        timedelta(hours=6),
        relativedelta(months=1),
        CronDataIntervalTimetable("0 6 * * 1", "Asia/Tokyo"),
        core_trigger.CronTriggerTimetable("0 6 * * *", timezone="UTC"),
        EventsTimetable([START.add(days=1)]),
    ],
    ids=lambda each: type(each).__name__,
)
def test_schedule_beside_data_has_the_runs_of_a_plain_dag(schedule, intervals, monkeypatch):
    monkeypatch.setenv("AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS", intervals)
    expected = runs(DAG("dag", schedule=schedule, start_date=START))
    for dag in (
        LakeflowDag("dag", FILES, schedule=schedule, start_date=START),
        LakeflowDag("dag", [schedule, FILES], default_args={"start_date": START}),
        LakeflowDag("dag", FILES | schedule, start_date=START),
    ):
        assert runs(dag) == expected
        assert dag.task_ids == ["changes"]
    assert runs(LakeflowDag("dag", schedule, start_date=START)) == expected


def test_several_cron_expressions_all_run():
    both = MultipleCronTriggerTimetable("0 6 * * *", "@daily", timezone="Europe/Berlin")
    dag = LakeflowDag("dag", [FILES, "0 6 * * *"], schedule="@daily", start_date=START)
    assert runs(dag) == runs(DAG("dag", schedule=both))


@pytest.mark.parametrize(
    ("schedule", "same_as"),
    [
        (None, []),
        (A, [A]),
        ([A, B], [A & B]),
        (A | B, [A, B]),
        (AssetOrTimeSchedule(assets=[A, B], timetable=DAILY), [A & B, DAILY]),
        (
            core.AssetOrTimeSchedule(
                assets=(A & Asset.ref(name="c")) | AssetAlias("d") | Asset.ref(uri="s3://lake/e"),
                timetable=core_trigger.CronTriggerTimetable("0 6 * * *", timezone="UTC"),
            ),
            [A & Asset.ref(name="c"), AssetAlias("d"), Asset.ref(uri="s3://lake/e"), DAILY],
        ),
        (QuartzTimetable("0 0 6 * * ?"), [Cron("0 0 6 * * ?")]),
    ],
)
def test_schedule_is_one_more_way_to_start_and_its_list_of_assets_needs_them_all(schedule, same_as):
    given, spelt_out = LakeflowDag("dag", FILES, schedule=schedule), LakeflowDag("dag", [FILES, *same_as])
    assert stored(given).serialize() == stored(spelt_out).serialize()


@pytest.mark.parametrize(
    ("trigger", "schedule", "advice"),
    [
        ("/data/in", None, "not valid"),
        ([FILES, "0 0 6 * * ?"], None, "Write it like Cron"),
        (FILES, "61 * * * *", "not valid"),
        (None, FILES, "as trigger="),
        (None, [A, FILES], "as trigger="),
        ([FILES, timedelta(hours=1)], "@daily", "another kind of time"),
        ([FILES, Cron("0 0 6 * * ?")], "@daily", "another kind of time"),
        (FILES & "@daily", None, "cannot be joined with &"),
        (TumblingWindow("2027-01-01", "1h"), "@daily", "TumblingWindow cannot be mixed"),
        (FILES, "@continuous", "its own DAG"),
        (FILES, CronPartitionTimetable("@daily", timezone="UTC"), "its own DAG"),
        (FILES, AssetAndTimeSchedule(assets=A, timetable=DAILY), "& Cron"),
    ],
)
def test_schedule_that_cannot_be_kept_is_refused(trigger, schedule, advice):
    with pytest.raises(DefinitionError, match=advice):
        LakeflowDag("dag", trigger, schedule=schedule)
