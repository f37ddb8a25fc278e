import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_lakeflow_triggers import TumblingWindow
from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.windows.readiness import Progress
from airflow_lakeflow_triggers.windows.record import Outcome, Stretch, WindowRecord

SPEC = TumblingWindow("2026-01-01", "1m")
WINDOWS = [SPEC.grid.window(index) for index in range(2000)]


def progress(runs, *recorded, spec=SPEC, requests=None):
    def count_runs(states, dates):
        if requests is not None:
            requests.append(len(dates))
        return sum(runs.get(date) in states for date in dates)

    return Progress("up", spec, WindowRecord().with_outcomes(recorded), count_runs)


@given(st.sets(st.integers(0, 1999), max_size=5))
def test_oldest_unfinished_of_2000_windows_is_found_in_a_few_small_requests(unfinished):
    done, requests = [each for index, each in enumerate(WINDOWS) if index not in unfinished], []
    upstream = progress({each.start: "success" for each in done}, requests=requests)
    found = upstream.blocker(Window(WINDOWS[0].start, WINDOWS[-1].end))
    assert found == (("up", WINDOWS[min(unfinished)]) if unfinished else None)
    assert len(requests) <= 18
    assert max(requests) <= 200
    assert upstream.succeeded(WINDOWS) == done


@pytest.mark.parametrize(
    ("run", "recorded", "why"),
    [
        ("success", None, None),
        ("success", Outcome.FAILED, None),
        (None, Outcome.SUCCESS, None),
        ("queued", Outcome.SUCCESS, "has not finished"),
        ("failed", Outcome.SUCCESS, "failed. Clear or rerun it"),
        (None, Outcome.FAILED, "failed. Clear or rerun it"),
        (None, Outcome.UNFINISHED, "has no run"),
        (None, None, "has no run"),
    ],
)
def test_run_decides_while_it_exists_and_the_record_afterwards(run, recorded, why):
    window = WINDOWS[0]
    upstream = progress({window.start: run}, *([Stretch(*window, recorded)] if recorded else []))
    blocker = upstream.blocker(window)
    assert (blocker and upstream.explain(blocker.window)) == why


def test_shorter_run_from_before_a_change_of_size_does_not_stand_for_a_whole_window():
    hourly = TumblingWindow("2026-01-01", "1h")
    hour, minute = hourly.grid.window(0), WINDOWS[0]
    upstream = progress({minute.start: "success"}, Stretch(*minute, Outcome.SUCCESS), spec=hourly)
    assert upstream.blocker(hour) == ("up", hour)
    assert upstream.explain(hour) == "has run only in part. Rerun it"
