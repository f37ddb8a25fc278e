import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_lakeflow_triggers import Cron
from airflow_lakeflow_triggers.calendars import quartz
from airflow_lakeflow_triggers.calendars.quartz import parse_quartz
from airflow_lakeflow_triggers.calendars.zones import exists, find_zone
from airflow_lakeflow_triggers.errors import DefinitionError
from tests.support import at, cases, times_after

CASES = cases("quartz.jsonl")


def name(case):
    return f"{case['tag']}: {case['expr']} {case.get('tz', '')}"


@pytest.mark.parametrize("case", [case for case in CASES if "next" in case], ids=name)
def test_fires_when_quartz_does(case):
    try:
        cron = Cron(case["expr"], case["tz"])
    except DefinitionError:
        assert case["tag"] == "quirk"
        return
    assert times_after(cron, at(case["after"]), len(case["next"]) or 1) == list(map(at, case["next"]))


@pytest.mark.parametrize("case", [case for case in CASES if "invalid" in case], ids=name)
def test_refuses_what_quartz_does(case):
    with pytest.raises(DefinitionError):
        Cron(case["expr"])


@pytest.mark.parametrize(
    ("unix", "quartz"), [("0 6 * * *", "0 0 6 * * ?"), ("*/5 9-17 * * 1-5", "0 */5 9-17 ? * MON-FRI")]
)
def test_unix_cron_is_refused_with_its_translation(unix, quartz):
    with pytest.raises(DefinitionError, match="has 5 fields") as error:
        Cron(unix)
    assert f'write "{quartz}"' in str(error.value)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("0 0 6 * * ?", "At 06:00, every day"),
        ("0 0/5 9-17 ? * MON-FRI", "Every 5 minutes, in hours 9 to 17, on Monday to Friday"),
        ("0 15 * * * ?", "At minute 15, every hour, every day"),
        (
            "0 30 18 LW 2,8 ?",
            "At 18:30, on the weekday nearest the last day of the month, in February and August",
        ),
        ("30 0 9 ? * 6#3 2027", "At 09:00:30, on the 3rd Friday of the month, in 2027"),
        ("0 0 0 1,15 * ?", "At 00:00, on the 1st and 15th"),
    ],
)
def test_is_described_in_words(expression, words):
    assert Cron(expression).describe() == f"{words} (UTC)"


def test_finds_the_run_that_a_clock_change_skips():
    zone, now = find_zone("America/New_York"), at("2027-01-01")
    assert str(parse_quartz("0 30 2 * * ?").first_skipped(now, zone)) == "2027-03-14 02:30:00"
    assert parse_quartz("0 30 3 * * ?").first_skipped(now, zone) is None


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "asia/kolkata", "India Standard Time", "IST", "GMT+05:30"])
def test_reads_iana_windows_and_java_zones(zone):
    assert Cron("0 0 12 * * ?", zone).next_after(at("2027-01-01")) == at("2027-01-01T06:30")


def test_misspelt_zone_gets_a_suggestion():
    with pytest.raises(DefinitionError, match='Did you mean "America/New_York"'):
        Cron("0 0 6 * * ?", "America/NewYork")


FIELD = st.sampled_from(["*", "?", "0", "1", "L", "2-5", "MON"]) | st.text(
    "0123*?/-,LW#MON²", min_size=1, max_size=5
)


@settings(max_examples=300)
@given(st.lists(FIELD, min_size=5, max_size=7))
def test_any_text_is_refused_or_moves_forward(fields):
    try:
        cron = Cron(" ".join(fields), "Europe/London")
    except DefinitionError:
        return
    found = times_after(cron, at("2027-03-27"), 3)
    assert found == sorted(set(found))
    assert cron.describe()


def test_hour_that_clocks_always_skip_is_not_searched_second_by_second(monkeypatch):
    tried = []
    monkeypatch.setattr(quartz, "exists", lambda wall, zone: tried.append(wall) or exists(wall, zone))
    assert Cron("* * 2 ? 3 1#2", "America/New_York").next_after(at("2027-01-01")) is None
    assert len(tried) == len(range(2027, 2200))
    assert Cron("* * 2,3 ? 3 1#2", "America/New_York").next_after(at("2027-01-01")) == at("2027-03-14T07:00")
