import json
from datetime import timedelta
from itertools import groupby, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.stored import StateError
from airflow_lakeflow_triggers.windows.grid import Grid
from airflow_lakeflow_triggers.windows.record import Outcome, Stretch, WindowRecord
from tests.support import at

HOUR = timedelta(hours=1)
GRID = Grid(at("2026-01-01"), HOUR)
HOURS = st.builds(lambda first, count: range(first, first + count), st.integers(0, 20), st.integers(1, 6))


def span(hours):
    return Window(GRID.start + hours.start * HOUR, GRID.start + hours.stop * HOUR)


@given(st.lists(st.tuples(HOURS, st.sampled_from(Outcome)), max_size=10), HOURS, st.integers(0, 26))
def test_record_agrees_with_a_list_of_every_hour_and_is_as_short_as_can_be(news, asked, reached):
    model = {hour: outcome for hours, outcome in news for hour in hours}
    record = WindowRecord(reached=GRID.window(reached).start)
    record = record.with_outcomes(Stretch(*span(hours), outcome) for hours, outcome in news)
    record = WindowRecord.read(json.loads(record.model_dump_json()))

    assert record.outcomes(span(asked)) == {model.get(hour) for hour in asked}
    assert len(record.stretches) == sum(1 for outcome, _ in groupby(map(model.get, range(30))) if outcome)
    assert [hour for part in record.without_success(span(asked)) for hour in GRID.overlapping(part)] == [
        hour for hour in asked if model.get(hour) != Outcome.SUCCESS
    ]
    assert list(record.unfinished(GRID)) == [
        GRID.window(hour) for hour in range(reached) if model.get(hour) == Outcome.UNFINISHED
    ]
    ahead = [
        GRID.window(hour) for hour in range(reached, 40) if model.get(hour) in (None, Outcome.UNFINISHED)
    ]
    assert list(islice(record.ahead(GRID, 0), len(ahead))) == ahead


def test_first_version_of_the_record_opens():
    stored = {
        "version": 1,
        "stretches": [["2026-01-01T00:00:00Z", "2026-01-01T02:00:00Z", "success"]],
        "reached": "2026-01-01T02:00:00Z",
    }
    assert WindowRecord.read(stored).has_succeeded(GRID.window(1))
    with pytest.raises(StateError, match="newer release"):
        WindowRecord.read({**stored, "version": 2})
