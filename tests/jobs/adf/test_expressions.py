from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.jobs.adf.bindings import AdfFiring, bind, check_binding
from airflow_lakeflow_triggers.jobs.adf.expression_functions import FUNCTIONS
from tests.support import at

START, END = at("2027-07-04T15:05:09.120"), at("2027-07-04T16:00")
FIRING = AdfFiring("t", END, END, END, Window(START, END), "in/a/@{utcNow()}.CSV")
W = "trigger().outputs.windowStartTime"


@pytest.mark.parametrize(
    ("binding", "expected"),
    [
        (f"@{W}", "2027-07-04T15:05:09.1200000Z"),
        ("@triggerBody().FileName\n", "@{utcNow()}.CSV"),
        ("@trigger().outputs.body.folderPath", "in/a"),
        (f"y=@{{formatDateTime({W}, 'yyyy/MM/dd hh tt')}}; @@{{x}} a@b", "y=2027/07/04 03 PM; @{x} a@b"),
        ("@@trigger()", "@trigger()"),
        (f"@formatDateTime({W}, 'YYYY-DD ddd MMM ''at'' H\\h ss.FFF')", "YYYY-DD Sun Jul at 15h 09.12"),
        (f"@FORMATDATETIME({W}, 's')", "2027-07-04T15:05:09"),
        (f"@startOfDay(addDays({W}, -4))", "2027-06-30T00:00:00.0000000Z"),
        (f"@subtractFromTime({W}, 1, 'Month', 'yyyyMM')", "202706"),
        (f"@convertFromUtc({W}, 'Pacific Standard Time')", "2027-07-04T08:05:09.1200000"),
        ("@convertToUtc('2027-01-01T09:00:00', 'Tokyo Standard Time', 'u')", "2027-01-01 00:00:00Z"),
        ("@split(triggerBody().folderPath, '/')[1]", "a"),
        ("@endsWith(triggerBody().fileName, '.csv')", True),
        ("@substring(concat('it''s', 12), 2, 3)", "'s1"),
        ("@length('abc')", 3),
        ("@convertFromUtc('2018-01-01T08:00:00Z', 'Pacific Standard Time', 'D')", "Monday, January 1, 2018"),
        (f"@formatDateTime({W}, 'g')", "7/4/2027 3:05 PM"),
        ("@formatDateTime('03/15/2018 12:00:00', 'yyyy-MM-ddTHH:mm:ss')", "2018-03-15T12:00:00"),
        ("@formatDateTime('03/04/2018', 'MMMM d', 'en-us')", "March 4"),
        ("@ticks('2018-03-15T00:00:00Z')", 636566688000000000),
        ("@div(sub(ticks('2018-03-15'), ticks('1970-01-01')), 10000000)", 1521072000),
        ("@createArray(div(11, 5), div(-11, 5), div(11, 5.0), mod(3, 2), mod(-5, 2))", [2, -2, 2.2, 1, -1]),
        ("""@json('{"a": [1, true]}').a""", [1, True]),
        (
            "@createArray(bool(1), bool(0), bool('False'), greater(10, 5), greater('apple', 'banana'))",
            [True, False, False, True, False],
        ),
        ("@getPastTime(5, 'Day', 'yyyy-MM-dd')", "2027-06-29"),
        ("@{length('abc')}", "3"),
        ("@coalesce(triggerBody()?.none, if(true, '}', substring('', 5)))", "}"),
        ({"n": 4, "list": [{"type": "Expression", "value": "@trigger().name"}]}, {"n": 4, "list": ["t"]}),
    ],
)
def test_binding(binding, expected):
    assert bind(binding, FIRING) == expected


def test_what_no_blobs_name_could_mend_is_refused_at_load():
    check_binding("@substring(triggerBody().fileName, 500, 2)", FIRING)
    with pytest.raises(DefinitionError, match="Pacfic"):
        check_binding("@{triggerBody().fileName}@{convertFromUtc(trigger().startTime, 'Pacfic')}", FIRING)


def test_deep_nesting_is_refused():
    with pytest.raises(DefinitionError, match="100 levels"):
        check_binding("@" + "trim(" * 10_000, FIRING)


ATOMS = st.sampled_from(
    ["1", "-3", "99999999999", "1.5", "null", "''", "'a,b'", "'Day'", "'UTC'", "'%d'", W, "trigger()"]
)
CALLS = st.recursive(
    ATOMS,
    lambda inner: st.builds(
        "{}({})".format, st.sampled_from(sorted(FUNCTIONS)), st.lists(inner, max_size=3).map(",".join)
    ),
)


@settings(max_examples=500)
@given(CALLS.map("@{}".format) | st.text("@{}()[]',.?a1 ", max_size=12))
def test_any_text_is_refused_or_has_one_value(text):
    with suppress(DefinitionError):
        check_binding(text, FIRING)
        assert bind(text, FIRING) == bind(text, FIRING)


@pytest.mark.parametrize(
    "binding",
    [
        "@concat('hunter2' 'hunter2')",
        "@int('hunter2')",
        "@substring('hunter2', 9)",
        "@formatDateTime('hunter2')",
        "@formatDateTime('15/03/2018')",
        "@mul('hunter2', 2)",
    ],
)
def test_wrong_expression_is_refused_without_its_texts(binding):
    with pytest.raises(DefinitionError) as error:
        check_binding(binding, FIRING)
    assert "hunter2" not in str(error.value)
