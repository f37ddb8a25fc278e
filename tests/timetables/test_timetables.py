import json
from datetime import timedelta
from itertools import takewhile
from types import SimpleNamespace

import pendulum
import pytest
from airflow.serialization.decoders import decode_timetable
from airflow.serialization.encoders import encode_timetable
from airflow.timetables.base import DataInterval, TimeRestriction
from hypothesis import given
from hypothesis import strategies as st

from airflow_lakeflow_triggers import (
    Continuous,
    Cron,
    FileArrival,
    LakeflowDag,
    Periodic,
    Recurrence,
    TumblingWindow,
    WindowDependency,
)
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.timetables import (
    QuartzTimetable,
    RecurrenceTimetable,
    TumblingWindowTimetable,
    base,
)
from airflow_lakeflow_triggers.timetables.clock import timetable_for
from tests.support import at

NOW = at("2027-01-10T12:00:00")
NO_CATCH_UP = TimeRestriction(None, None, catchup=False)


@pytest.fixture(autouse=True, scope="module")
def frozen():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(base, "now", lambda: NOW)
        yield


def runs(timetable, restriction=NO_CATCH_UP, last=None, count=3):
    found = []
    while len(found) < count and (
        info := timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)
    ):
        found.append(info)
        last = info.data_interval
    return found


def times(*arguments, **options):
    return [info.run_after.isoformat()[5:19] for info in runs(*arguments, **options)]


def test_missed_times_are_not_caught_up_unless_asked():
    timetable, last = QuartzTimetable("0 0 6 * * ?"), DataInterval.exact(pendulum.datetime(2027, 1, 1, 6))
    assert times(timetable, last=last, count=1) == ["01-11T06:00:00"]
    assert times(timetable, TimeRestriction(last.start, None, True), last, 1) == ["01-02T06:00:00"]
    assert times(QuartzTimetable("0 0 6 * * ?", backfill_from="2027-01-08T06:00"), count=1) == [
        "01-08T06:00:00"
    ]


@pytest.mark.parametrize(
    "clock",
    [
        Cron("0 0 1 * * ?", "America/New_York"),
        Cron("0 0/15 * * * ?", "America/New_York"),
        Recurrence("FREQ=DAILY;BYHOUR=1", "2027-01-01", timezone="America/New_York"),
    ],
)
def test_no_time_is_lost_to_parses_during_the_hour_that_clocks_repeat(clock, monkeypatch):
    start, end = at("2027-11-07T04:00:30"), at("2027-11-07T08:00:30")
    timetable, last, ran = timetable_for(clock), None, []
    for minute in range(1, 241):
        monkeypatch.setattr(base, "now", lambda minute=minute: start + timedelta(minutes=minute))
        [info] = runs(timetable, last=last, count=1)
        if info.run_after <= base.now():
            last = info.data_interval
            ran.append(info.run_after)
    assert ran == list(takewhile(end.__ge__, clock.times_after(start))) != []


def test_time_that_has_just_passed_survives_a_parse():
    assert times(QuartzTimetable("40 59 11 * * ?"), count=2) == ["01-10T11:59:40", "01-11T11:59:40"]


@pytest.mark.parametrize(("planned", "expected"), [(at("2027-01-07T06:00"), "01-10T06"), (None, "01-11T06")])
def test_live_dag_that_was_busy_is_owed_its_latest_time_and_a_paused_one_is_not(planned, expected):
    history = SimpleNamespace(planned=lambda: planned, first_free=next)
    last = at("2027-01-06T06:00")
    info = QuartzTimetable("0 0 6 * * ?").answer(base.Question((last, last), None, None, False, history))
    assert expected in info.run_after.isoformat()


def test_runs_are_at_least_ten_seconds_apart():
    assert times(QuartzTimetable("*/3 * * * * ?")) == ["01-10T12:00:00", "01-10T12:00:12", "01-10T12:00:24"]


def test_start_and_end_dates_are_inclusive():
    restriction = TimeRestriction(
        pendulum.datetime(2027, 2, 1, 6), pendulum.datetime(2027, 2, 2, 6), catchup=False
    )
    timetable = RecurrenceTimetable.from_oracle("FREQ=DAILY", "2020-01-01T06:00")
    assert times(timetable, restriction) == ["02-01T06:00:00", "02-02T06:00:00"]


def test_delayed_windows_from_an_hour_ago_run_back_to_back_and_then_on_time():
    infos = runs(TumblingWindowTimetable(NOW - timedelta(hours=1), "5m", delay="10m"), count=12)
    assert sum(info.run_after <= NOW for info in infos) == 10
    assert all(info.run_after == info.data_interval.end + timedelta(minutes=10) for info in infos)


def test_partial_last_window_does_not_run():
    infos = runs(TumblingWindowTimetable("2026-01-01", "1d", "2026-01-03T23:59"), count=5)
    assert [info.data_interval.end.day for info in infos] == [2, 3]


SPANS = st.sampled_from(["90s", "1h", "7d", "1 month", "3 months", 1.5])
MOMENTS = st.datetimes(at("2015-01-01").replace(tzinfo=None), at("2030-01-01").replace(tzinfo=None))
ZONES = st.sampled_from(["UTC", "Europe/London", "Tokyo Standard Time", "GMT-03:30"])
CLOCKS = st.one_of(
    st.builds(
        Cron, st.sampled_from(["0 0 6 * * ?", "0 30 1 LW * ?"]), ZONES, backfill_from=st.none() | MOMENTS
    ),
    st.builds(Periodic, st.integers(1, 99), st.sampled_from(["MINUTES", "WEEKS"])),
    st.builds(Recurrence, st.just("FREQ=MONTHLY; BYDAY=-1FRI"), MOMENTS, timezone=ZONES),
    MOMENTS.map(lambda start: Recurrence.from_adf({"frequency": "Week", "startTime": start})),
)
NEEDS = st.lists(st.builds(WindowDependency, st.just("up"), st.none() | SPANS, st.none() | SPANS), max_size=2)
TRIGGERS = st.one_of(
    st.builds(TumblingWindow, MOMENTS, SPANS, delay=st.integers(0, 999), depends_on=NEEDS),
    st.builds(TumblingWindow, MOMENTS.map(lambda each: each.replace(hour=12)), SPANS, timezone=ZONES),
    st.just(Continuous(max_back_off=60)),
    st.lists(CLOCKS | st.just(FileArrival("/in", pattern="*.csv")), min_size=1, max_size=3),
)


@given(TRIGGERS)
def test_timetables_survive_serialisation(trigger):
    timetable = LakeflowDag("dag", trigger).timetable
    stored = json.dumps(encode_timetable(timetable))
    restored = decode_timetable(json.loads(stored))
    assert json.dumps(encode_timetable(restored)) == stored
    assert restored.description == timetable.description
    ask = {"last_dagrun_info": None, "restriction": NO_CATCH_UP}
    assert restored.next_dagrun_info_v2(**ask) == timetable.next_dagrun_info_v2(**ask)


def test_timetable_from_a_newer_release_is_refused():
    with pytest.raises(DefinitionError, match="newer"):
        QuartzTimetable.deserialize({"version": 2})
