import pytest

from airflow_lakeflow_triggers import Recurrence
from airflow_lakeflow_triggers.errors import DefinitionError
from tests.support import at, times_after


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("FREQ=DAILY;BYTIME=173000,090000,123000", ["01 09:00", "01 12:30", "01 17:30", "02 09:00"]),
        ("FREQ=MONTHLY;BYDAY=MON;BYTIME=090000,123000;BYSETPOS=2,3", ["04 12:30", "11 09:00"]),
        ("FREQ=DAILY;BYTIME=150000", ["01 15:00", "02 15:00"]),
        ("FREQ=HOURLY;BYTIME=1500", ["01 00:15", "01 01:15"]),
    ],
)
def test_bytime_gives_those_times_and_no_mixture_of_them(expression, expected):
    times = times_after(Recurrence(expression, "2027-01-01"), at("2026-12-31"), len(expected))
    assert [f"{time:%d %H:%M}" for time in times] == expected


@pytest.mark.parametrize(
    "expression",
    ["FREQ=DAILY;BYTIME=250000", "FREQ=DAILY;BYTIME=090000;BYHOUR=3", "FREQ=HOURLY;BYTIME=1500,3000"],
)
def test_unclear_bytime_is_refused(expression):
    with pytest.raises(DefinitionError, match="BYTIME"):
        Recurrence(expression, "2027-01-01")
