import re
from datetime import datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from dateutil.rrule import rrulestr
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_lakeflow_triggers import Periodic, Recurrence
from airflow_lakeflow_triggers.calendars.recurrence import Rule
from airflow_lakeflow_triggers.errors import DefinitionError
from tests.support import at, cases, times_after

TICK = timedelta(microseconds=1)


@pytest.mark.parametrize(
    "case", [c for c in cases("adf.jsonl") if c["kind"] == "schedule"], ids=lambda c: c["id"]
)
def test_fires_when_the_adf_docs_say(case):
    whole = case.get("note", "").startswith("Whole series")
    found = times_after(
        Recurrence.from_adf(case["recurrence"]), at(case["now"]) - TICK, len(case["expected"]) + whole
    )
    assert found == list(map(at, case["expected"]))


@pytest.mark.parametrize(
    ("repeat_interval", "expected"),
    [
        ("FREQ=MONTHLY; BYDAY=MON,TUE,WED,THU,FRI; BYSETPOS=-1", ["2027-01-29", "2027-02-26", "2027-03-31"]),
        ("freq=monthly; byday=2WED", ["2027-01-13", "2027-02-10", "2027-03-10"]),
        ("FREQ=YEARLY; BYMONTH=MAR; BYMONTHDAY=-1;", ["2027-03-31", "2028-03-31"]),
        ("FREQ=YEARLY; BYDAY=-1 FRI", ["2027-12-31", "2028-12-29"]),
        ("FREQ=YEARLY; BYWEEKNO=5; BYDAY=MON", ["2027-02-01", "2028-01-31"]),
        ("FREQ=YEARLY; BYDATE=0310,20270401", ["2027-03-10", "2027-04-01", "2028-03-10", "2029-03-10"]),
        ("FREQ=YEARLY; BYDATE=0110+SPAN:3D", ["2027-01-10", "2027-01-11", "2027-01-12", "2028-01-10"]),
        ("FREQ=YEARLY; BYDATE=0301-1D", ["2027-02-28", "2028-02-29"]),
        ("FREQ=WEEKLY; INTERVAL=2; BYDAY=FRI", ["2027-01-15", "2027-01-29"]),
        (
            "FREQ=MINUTELY; INTERVAL=30; BYHOUR=9",
            ["2027-01-01T09:00", "2027-01-01T09:30", "2027-01-02T09:00"],
        ),
    ],
)
def test_reads_oracle_repeat_intervals(repeat_interval, expected):
    recurrence = Recurrence.from_oracle(repeat_interval, "2027-01-01")
    assert times_after(recurrence, at("2027-01-01"), len(expected)) == list(map(at, expected))


@pytest.mark.parametrize(
    ("repeat_interval", "message"),
    [
        ("FREQ=DAILY; EXCLUDE=holidays", "EXCLUDE refers to a named schedule"),
        ("FREQ=DAILY; INTERSECT=last_sat", "INTERSECT refers to a named schedule"),
        ("FREQ=fiscal_year", "FREQ is FISCAL_YEAR"),
        ("SYSDATE + 1", "PL/SQL"),
        ("FREQ=DAILY; BYHOUR=24", "Use 0 to 23"),
        ("FREQ=DAILY; BYSETPOS=1", "needs FREQ=MONTHLY or YEARLY"),
        ("FREQ=YEARLY; BYMONTH=FEB; BYMONTHDAY=30", "never fires"),
        ("FREQ=SECONDLY; INTERVAL=2; BYSECOND=1", "never fires"),
    ],
)
def test_refuses_by_name(repeat_interval, message):
    with pytest.raises(DefinitionError, match=message):
        Recurrence(repeat_interval, "2027-01-01")


def test_days_keep_clock_time_and_hours_keep_elapsed_time():
    start = datetime(2027, 3, 13, 6, tzinfo=ZoneInfo("America/New_York"))
    daily, hourly = Recurrence("FREQ=DAILY", start), Recurrence("FREQ=HOURLY; INTERVAL=24", start)
    assert daily.next_after(at("2027-03-14")) == at("2027-03-14T10:00")
    assert hourly.next_after(at("2027-03-14")) == at("2027-03-14T11:00")


def test_start_without_an_offset_is_local_to_the_zone():
    recurrence = Recurrence("FREQ=DAILY", "2027-01-01T06:00", timezone="Asia/Tokyo")
    assert recurrence.next_after(at("2027-01-05")) == at("2027-01-05T21:00")
    assert Recurrence.model_validate(recurrence.to_json()) == recurrence


@pytest.mark.parametrize("frequency", ["SECONDLY", "MINUTELY", "DAILY", "WEEKLY", "MONTHLY"])
def test_an_old_start_costs_no_more_than_a_recent_one(frequency, monkeypatch):
    def days_examined(start):
        recurrence, seen, passes = Recurrence(f"FREQ={frequency}", start), [], Rule._passes
        with monkeypatch.context() as patch:
            patch.setattr(Rule, "_passes", lambda rule, day: seen.append(day) or passes(rule, day))
            recurrence.next_after(at("2027-01-10T12:00"))
        return len(seen)

    assert days_examined("2016-01-02") == days_examined("2027-01-02")


def some(name, values):
    chosen = st.lists(st.sampled_from(list(values)), min_size=1, max_size=3, unique=True)
    return st.just("") | chosen.map(lambda each: f";{name}={','.join(map(str, each))}")


@settings(max_examples=150)
@given(
    frequency=st.sampled_from(["YEARLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY", "MINUTELY"]),
    interval=st.sampled_from([1, 11, 13]),
    days=some("BYMONTHDAY", [1, 15, 28, -1, -3]) | some("BYDAY", ["MON", "WED", "SUN"]),
    rest=st.tuples(some("BYMONTH", range(1, 13)), some("BYHOUR", range(24)), some("BYMINUTE", range(60))),
    start=st.datetimes(at("2020-01-01").replace(tzinfo=None), at("2027-01-01").replace(tzinfo=None)),
)
def test_agrees_with_dateutil(frequency, interval, days, rest, start):
    text = f"FREQ={frequency};INTERVAL={interval}{days}{''.join(rest)}"
    start = at(start.replace(microsecond=0).isoformat())
    oracle = rrulestr(re.sub(r"\b(MO|WE|SU)[ND]\b", r"\1", text), dtstart=start)
    assert times_after(Recurrence(text, start), start - TICK, 5) == list(islice(oracle, 5))


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["BYDAY", "BYDATE", "BYMONTH", "BYSETPOS", "INTERVAL", "X"]),
            st.text("0129-+,^DWMON", max_size=9),
        )
    )
)
def test_any_oracle_text_is_refused_or_moves_forward(clauses):
    try:
        recurrence = Recurrence("FREQ=MONTHLY;" + ";".join(map("=".join, clauses)), "2027-01-01")
    except DefinitionError:
        return
    found = times_after(recurrence, at("2026-01-01"), 3)
    assert found == sorted(set(found))
    assert recurrence.describe()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"frequency": "Fortnight"}, "Use Minute, Hour"),
        ({"startTime": "01/02/2027"}, "is not a time"),
        ({"schedule": {"hours": [25]}}, "from 0 to 23"),
        ({"schedule": {"weekDays": ["Monday"]}}, "needs the frequency Week"),
        ({"timeZone": "Pacific Time"}, "not a time zone"),
    ],
)
def test_wrong_adf_recurrence_says_why(change, message):
    with pytest.raises(DefinitionError, match=message):
        Recurrence.from_adf({"frequency": "Day", "startTime": "2027-01-01T00:00:00Z", **change})


@pytest.mark.parametrize("offset", ["+05:30", "+0530"])
def test_offset_of_the_start_is_the_zone(offset):
    daily = Recurrence("FREQ=DAILY;BYHOUR=6", f"2027-01-01T00:00:00{offset}")
    assert daily.next_after(at("2027-01-01")) == at("2027-01-01T00:30")


def test_zone_or_end_that_would_be_ignored_is_refused():
    with pytest.raises(DefinitionError, match="holds its own zone"):
        Recurrence.from_adf({"frequency": "Day", "startTime": "2027-01-01"}, timezone="Europe/Paris")
    with pytest.raises(DefinitionError, match="end is not after start"):
        Recurrence("FREQ=DAILY", "2027-01-01", end="2026-01-01")


def test_periodic_jobs_are_spread_and_keep_their_phase():
    firsts = [Periodic(1, "HOURS", key=f"job_{n}").next_after(at("2027-01-01")) for n in range(100)]
    assert len({first.minute // 10 for first in firsts}) == 6
    assert times_after(Periodic(3600, key="job_0"), at("2027-01-01"), 2) == [
        firsts[0],
        firsts[0] + timedelta(hours=1),
    ]


@pytest.mark.parametrize("frequency", ["SECONDLY", "HOURLY", "DAILY", "MONTHLY"])
def test_expired_rule_is_not_searched_for_decades(frequency, monkeypatch):
    recurrence = Recurrence(f"FREQ={frequency};BYDATE=20260601", "2026-01-01", timezone="Asia/Tokyo")
    assert recurrence.next_after(at("2026-01-01")) == at("2026-05-31T15:00")
    days_tried = []
    monkeypatch.setattr(Rule, "_passes", lambda _, day: days_tried.append(day))
    assert (recurrence.next_after(at("2027-01-01")), days_tried) == (None, [])


def test_hourly_rule_finds_midnight_of_a_day_beyond_a_change_of_the_clocks():
    recurrence = Recurrence("FREQ=HOURLY;BYDATE=0601", "2026-01-01", timezone="Europe/Berlin")
    assert recurrence.next_after(at("2027-01-01")) == at("2027-05-31T22:00")


def test_rule_that_never_fires_is_refused_whatever_its_end():
    with pytest.raises(DefinitionError, match="never fires"):
        Recurrence("FREQ=YEARLY;BYMONTH=FEB;BYMONTHDAY=30", "2026-01-01", end="2099-01-01")
