from datetime import UTC, timedelta

import pendulum
import pytest
from dateutil.relativedelta import relativedelta
from hypothesis import given
from hypothesis import strategies as st

from airflow_lakeflow_triggers import TumblingWindow, WindowDependency
from airflow_lakeflow_triggers.calendars.spans import Months, Window
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.specs.windows import find_cycle
from airflow_lakeflow_triggers.windows.grid import Grid
from tests.support import at, cases


def of_kind(kind):
    return pytest.mark.parametrize(
        "case", [c for c in cases("adf.jsonl") if c["kind"] == kind], ids=lambda c: c["id"]
    )


def spec_of(adf):
    depends_on = [
        WindowDependency(
            each.get("referenceTrigger", {}).get("referenceName"), each.get("offset"), each.get("size")
        )
        for each in adf.get("dependsOn", [])
    ]
    size = f"{adf['interval']} {adf['frequency']}"
    return TumblingWindow(
        adf["startTime"], size, adf.get("endTime"), adf.get("delay", 0), depends_on=depends_on
    )


@of_kind("tumbling")
def test_windows_are_as_the_adf_docs_say(case):
    spec = spec_of(case["window"])
    due = [spec.grid.window(index) for index in spec.due_by(at(case["now"]))]
    expected = [tuple(map(at, each.values())) for each in case["expected"]]
    assert [(*window, spec.due_at(window)) for window in due[: len(expected)]] == expected
    assert (len(due), due[-1].end) == (case["windows_due_by_now"], at(case["last_window_end"]))


@of_kind("dependency")
def test_dependencies_are_as_the_adf_docs_say(case):
    spec = spec_of(case["window"])
    upstream = spec_of(case["upstream"] or case["window"]).grid
    needed = spec.depends_on[0].range_for(Window(*map(at, case["for_window"])))
    assert needed == tuple(map(at, case["dependency_range"]))
    assert [upstream.window(n) for n in upstream.overlapping(needed)] == [
        tuple(map(at, w)) for w in case["expected"]
    ]


MOMENTS = st.datetimes(
    at("2000-01-01").replace(tzinfo=None), at("2040-01-01").replace(tzinfo=None), timezones=st.just(UTC)
)
SIZES = st.integers(1, 14).map(Months) | st.timedeltas(timedelta(seconds=1), timedelta(days=40))


@given(MOMENTS, SIZES, MOMENTS)
def test_windows_tile_time_with_no_gap_or_overlap(start, size, moment):
    grid = Grid(start, size)
    index = grid.index_at(moment)
    before, window, after = map(grid.window, (index - 1, index, index + 1))
    assert before.start < before.end == window.start <= moment < window.end == after.start
    assert list(grid.overlapping(window)) == ([index] if index >= 0 else [])


@pytest.mark.parametrize("size", ["1 month", "P1M", relativedelta(months=1), pendulum.duration(months=1)])
def test_months_from_the_31st_come_back_to_the_31st(size):
    grid = TumblingWindow("2027-01-31", size).grid
    assert [grid.window(n).end for n in range(2)] == [at("2027-02-28"), at("2027-03-31")]


@pytest.mark.parametrize(
    "size", [5400, "5400", "90m", "1.5 hours", "01:30:00", "PT1H30M", timedelta(minutes=90)]
)
def test_size_may_be_spelt_many_ways(size):
    assert TumblingWindow("2027-01-01", size).size == timedelta(minutes=90)


@pytest.mark.parametrize("start", [20270101, "01/02/2027", "yesterday"])
def test_ambiguous_start_is_refused(start):
    with pytest.raises(DefinitionError, match="is not a time"):
        TumblingWindow(start, 3600)


@pytest.mark.parametrize("size", ["1 hour", "1 month"])
def test_self_dependency_is_on_the_previous_window_by_default(size):
    spec = TumblingWindow("2027-01-31", size, depends_on=WindowDependency())
    for index in range(1, 14):
        assert list(spec.grid.overlapping(spec.depends_on[0].range_for(spec.grid.window(index)))) == [
            index - 1
        ]


@pytest.mark.parametrize(("offset", "size"), [(0, None), ("-30m", None), ("-1h", "2h"), ("1h", None)])
def test_self_range_that_reaches_its_own_window_is_refused(offset, size):
    with pytest.raises(DefinitionError, match="and so for itself"):
        TumblingWindow("2027-01-01", "1h", depends_on=WindowDependency(offset=offset, size=size))


@pytest.mark.parametrize("day", [28, 29, 30, 31])
def test_day_that_the_month_before_lacks_waits_for_that_months_last(day):
    start = at(f"2027-03-{day}")
    needed = WindowDependency("up", "-1 month").range_for(Window(start, start + timedelta(days=1)))
    assert needed == (at("2027-02-28"), at("2027-03-01"))


def test_months_from_a_local_midnight_are_refused_where_they_would_leave_the_1st():
    assert TumblingWindow("2027-01-01T00:00+01:00", "1 month").grid.window(3).start == at("2027-03-31T23:00")
    with pytest.raises(DefinitionError, match="end at 2027-03-29 00:00 local time, and not at 2027-04-01"):
        TumblingWindow("2027-03-01T00:00+01:00", "1 month")


def test_windows_before_the_cutover_count_as_done_and_keep_the_grid():
    grid = TumblingWindow("2020-01-01T00:07", "1h", cutover="2027-01-01").grid
    assert grid.window(grid.first) == (at("2026-12-31T23:07"), at("2027-01-01T00:07"))
    assert not grid.overlapping(Window(at("2026-12-31"), at("2026-12-31T23:07")))


def test_cycle_is_named():
    graph = {"a": ["b"], "b": ["c"], "c": ["a"], "d": []}
    assert "a -> b -> c -> a" in find_cycle("a", graph.get)
    assert find_cycle("d", graph.get) is None
