from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pendulum
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from airflow_lakeflow_triggers import TumblingWindow, WindowDependency
from airflow_lakeflow_triggers.calendars.spans import Months
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.windows.grid import Grid
from tests.support import at

BERLIN = ZoneInfo("Europe/Berlin")
# Clocks change at 02:00, at midnight (Santiago, Havana), and by half an hour (Lord Howe).
CHANGES = [
    (BERLIN, at("2027-03-28T01:00")),
    (BERLIN, at("2027-10-31T01:00")),
    (ZoneInfo("America/Santiago"), at("2025-09-07T04:00")),
    (ZoneInfo("America/Santiago"), at("2025-04-06T03:00")),
    (ZoneInfo("America/Havana"), at("2025-11-02T05:00")),
    (ZoneInfo("Australia/Lord_Howe"), at("2027-10-02T15:30")),
]
NEARBY = st.integers(-12, 12).map(lambda quarters: quarters * timedelta(minutes=15))
SIZES = st.sampled_from(
    [timedelta(days=1), timedelta(hours=36), timedelta(days=7), Months(1), timedelta(hours=1)]
)


@given(st.sampled_from(CHANGES), st.sampled_from([0, 1, 7, 21, 365]), NEARBY, SIZES, NEARBY)
def test_windows_tile_time_across_a_change_of_the_clocks(change, days_before, phase, size, nearby):
    zone, moment = change
    grid = Grid(moment - timedelta(days=days_before) + phase, size, zone=zone)
    index = grid.index_at(moment + nearby)
    before, window, after = map(grid.window, (index - 1, index, index + 1))
    assert (
        before.start < before.end == window.start <= moment + nearby < window.end == after.start < after.end
    )
    assert [grid.index_at(each.start) for each in (before, window, after)] == [index - 1, index, index + 1]
    assert grid.window(0).start == grid.start


@given(st.dates(date(2027, 1, 1), date(2036, 12, 31)))
@example(date(2027, 3, 28))
@example(date(2027, 10, 31))
def test_day_in_berlin_is_from_midnight_to_midnight_and_waits_for_23_24_or_25_hours(day):
    hourly = TumblingWindow("2026-01-01", "1 hour")
    daily = TumblingWindow(
        "2027-01-01", "1 day", timezone="Europe/Berlin", depends_on=WindowDependency("hourly")
    )
    window = daily.grid.window((day - date(2027, 1, 1)).days)
    assert window.start == datetime.combine(day, time.min, BERLIN)
    assert window.end == datetime.combine(day + timedelta(days=1), time.min, BERLIN)
    [(_, needed)] = daily.needs(window)
    is_last_sunday = day.weekday() == 6 and day.day >= 25
    hours = {3: 23, 10: 25}.get(day.month, 24) if is_last_sunday else 24
    assert len(hourly.grid.overlapping(needed)) == hours


@pytest.mark.parametrize("time_of_day", ["00:00", "02:30", "03:00"])
@pytest.mark.parametrize(
    ("dependency", "days_back"),
    [
        (WindowDependency(), [1]),
        (WindowDependency(offset="-1 day"), [1]),
        (WindowDependency(size="2 days"), [2, 1]),
        (WindowDependency(offset="-3 days", size="1 day"), [3]),
    ],
)
def test_offsets_follow_the_clock_too(time_of_day, dependency, days_back):
    spec = TumblingWindow(f"2027-01-01T{time_of_day}", "1 day", timezone=BERLIN, depends_on=dependency)
    for index in range(5, 365):
        [(_, needed)] = spec.needs(spec.grid.window(index))
        assert list(spec.grid.overlapping(needed)) == [index - each for each in days_back]


def test_times_without_a_zone_are_in_the_timezone_and_others_stay():
    spec = TumblingWindow(
        date(2027, 3, 1),
        "1 month",
        "2027-07-01",
        cutover="2027-04-01T00:00Z",
        timezone="W. Europe Standard Time",
    )
    assert (spec.start, spec.end) == (at("2027-02-28T23:00"), at("2027-06-30T22:00"))
    assert (spec.cutover, spec.due_by(at("2030-01-01"))) == (at("2027-04-01"), range(1, 4))
    assert spec.describe().startswith("Windows of 1 month from 2027-03-01 00:00:00 W. Europe Standard Time")
    assert TumblingWindow.model_validate(spec.to_json()).grid == spec.grid


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York"])
def test_end_of_the_calendar_is_as_good_as_no_end(zone):
    spec = TumblingWindow("2027-01-01", "1 month", "9999-12-31T23:59:59Z", timezone=zone)
    assert spec.grid.exists(1000)
    assert "until 9999-12-31" in spec.describe()


@pytest.mark.parametrize(
    "start", [datetime(2027, 7, 1, tzinfo=BERLIN), pendulum.datetime(2027, 7, 1, tz="Europe/Berlin")]
)
@pytest.mark.parametrize("size", ["1 day", "1 week", "1 month"])
def test_start_that_would_drift_is_refused_with_both_remedies(start, size):
    with pytest.raises(DefinitionError, match=r'timezone="Europe/Berlin".* as "2027-06-30T22:00:00Z"'):
        TumblingWindow(start, size)
    assert TumblingWindow(start, size, timezone="Europe/Berlin").start == start


def test_remedy_for_a_start_with_an_offset_works():
    with pytest.raises(DefinitionError, match='timezone="') as refusal:
        TumblingWindow("2027-03-01T00:00+01:00", "1 month")
    zone = str(refusal.value).split('"')[1]
    assert TumblingWindow("2027-03-01T00:00+01:00", "1 month", timezone=zone).grid.window(1).start == at(
        "2027-03-31T23:00"
    )


@pytest.mark.parametrize(
    "arguments",
    [
        (datetime(2027, 1, 1, tzinfo=BERLIN), "1 hour"),
        (datetime(2027, 1, 1, tzinfo=BERLIN), "1 day", "2027-03-01"),
        (datetime(2027, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")), "1 day"),
        (datetime.fromisoformat("2027-01-01T00:00+01:00"), "1 day"),
    ],
)
def test_start_that_would_not_drift_needs_no_timezone(arguments):
    assert TumblingWindow(*arguments).start == arguments[0].astimezone(UTC)


@pytest.mark.parametrize(
    ("start", "zone", "message"),
    [
        ("2027-01-01", "Europe/Berln", 'timezone: .*Did you mean "Europe/Berlin"'),
        ("2027-03-28T02:30", "Europe/Berlin", "skip the start"),
        (20270101, "Europe/Berlin", "start: 20270101 is not a time"),
        ("0001-01-01", "Europe/Berlin", "out of range"),
    ],
)
def test_bad_start_or_zone_is_named(start, zone, message):
    with pytest.raises(DefinitionError, match=message):
        TumblingWindow(start, "1 day", timezone=zone)
